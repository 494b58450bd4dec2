package workload

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Controllers have no volumes. They are a StatefulSet for its DNS names, which a certificate can hold.
func (c Cluster) Controllers() *appsv1.StatefulSet {
	settings := c.Spec.Controller
	pod, container := c.pod(settings.Scheduling), c.server(Controller, settings.Resources, controllerPorts, "kaiso-controller")
	container.Args = c.controllerFlags()
	container.Env = append(container.Env, corev1.EnvVar{
		Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}},
	})
	admin := c.logIn(&container)
	c.mountSecrets(&pod, &container, append(c.serverSecrets(Controller), admin)...)
	pod.Containers, pod.TopologySpreadConstraints = []corev1.Container{container}, c.spread(Controller)
	return &appsv1.StatefulSet{ObjectMeta: c.Meta(c.ControllerService(), Controller), Spec: appsv1.StatefulSetSpec{
		ServiceName: c.ControllerService(), Replicas: &settings.Replicas, Selector: c.selector(Controller),
		PodManagementPolicy: appsv1.ParallelPodManagement,
		Template:            corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: c.Select(Controller)}, Spec: pod},
	}}
}

func (c Cluster) controllerFlags() []string {
	flags := []string{
		"--etcd=" + strings.Join(c.Spec.Etcd.Endpoints, ","),
		"--listen=" + everywhere(controllerPort),
		"--advertise=" + c.controllerEndpoint("$(POD_NAME)"),
		"--metrics-listen=" + everywhere(metricsPort),
		"--dashboard-listen=" + everywhere(dashboardPort),
	}
	if c.Secure() {
		flags = append(flags, "--ca="+serverFiles.CA, "--client-ca="+serverFiles.ClientCA, "--cert="+serverFiles.Cert, "--key-file="+serverFiles.Key)
	} else {
		flags = append(flags, "--allow-insecure-network")
	}
	if replicas := c.Spec.DefaultKeyspaceReplicas; replicas != nil && *replicas > 0 {
		flags = append(flags, "--create-default-keyspace", fmt.Sprint("--default-replicas=", *replicas))
	}
	if after := c.Spec.Controller.RepairAfter; after != "" {
		flags = append(flags, "--repair-after="+string(after))
	}
	if trial := c.Spec.Controller.SchemeTrial; trial != "" {
		flags = append(flags, "--scheme-trial="+string(trial))
	}
	if every := c.Spec.Controller.ScrubEvery; every != "" {
		flags = append(flags, "--scrub-every="+string(every))
	}
	return flags
}

// Updating tells whether some of the controllers are not yet ready in their latest form.
func Updating(controllers *appsv1.StatefulSet) bool {
	status := controllers.Status
	return status.ObservedGeneration < controllers.Generation || min(status.UpdatedReplicas, status.ReadyReplicas) < *controllers.Spec.Replicas
}
