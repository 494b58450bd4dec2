package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/agentconfig"
)

const (
	user      = 65532
	tlsFolder = "/etc/kaiso/tls"
	// CAKey is the key of a certificate's Secret that holds its issuer, as in cert-manager's.
	CAKey = "ca.crt"
)

var serverFiles = agentconfig.TLS{
	CA: tlsFolder + "/ca.crt", ClientCA: tlsFolder + "/client-ca.crt", Cert: tlsFolder + "/tls.crt", Key: tlsFolder + "/tls.key",
}

// pod is what all pods share. It meets the Pod Security Standard "restricted".
func (c Cluster) pod(scheduling v1alpha1.Scheduling) corev1.PodSpec {
	return corev1.PodSpec{
		ImagePullSecrets: c.Spec.ImagePullSecrets,
		NodeSelector:     scheduling.NodeSelector, Tolerations: scheduling.Tolerations, PriorityClassName: scheduling.PriorityClassName,
		AutomountServiceAccountToken: new(false),
		// A Service named kaiso would set variables that begin with KAISO_.
		EnableServiceLinks: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(user)), RunAsGroup: new(int64(user)),
			FSGroup: new(int64(user)), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func (c Cluster) container(name string, resources corev1.ResourceRequirements, command ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: c.Spec.Image, ImagePullPolicy: c.Spec.ImagePullPolicy, Command: command, Resources: resources,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// server is the container of an agent or a controller.
func (c Cluster) server(name string, resources corev1.ResourceRequirements, ports []corev1.ContainerPort, command ...string) corev1.Container {
	container := c.container(name, resources, command...)
	for _, port := range ports {
		port.Protocol = corev1.ProtocolTCP
		container.Ports = append(container.Ports, port)
	}
	for _, variable := range c.Spec.Env {
		container.Env = append(container.Env, corev1.EnvVar{Name: variable.Name, Value: variable.Value})
	}
	probe := func(path string, periodSeconds, failures int32) *corev1.Probe {
		get := &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(metricsPort), Scheme: corev1.URISchemeHTTP}
		if c.Secure() {
			get.Scheme = corev1.URISchemeHTTPS
		}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, PeriodSeconds: periodSeconds, TimeoutSeconds: 5, FailureThreshold: failures}
	}
	container.ReadinessProbe, container.LivenessProbe = probe("/readyz", 2, 3), probe("/healthz", 10, 12)
	return container
}

// spread prefers zones, and then machines, with fewer of a component's pods.
func (c Cluster) spread(component string) (constraints []corev1.TopologySpreadConstraint) {
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
		constraints = append(constraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: c.selector(component),
		})
	}
	return constraints
}

func (c Cluster) project(component string, keysAndPaths ...string) corev1.VolumeProjection {
	secret := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: c.Secret(component)}}
	for i := 0; i < len(keysAndPaths); i += 2 {
		secret.Items = append(secret.Items, corev1.KeyToPath{Key: keysAndPaths[i], Path: keysAndPaths[i+1]})
	}
	return corev1.VolumeProjection{Secret: secret}
}

// serverSecrets gives a component the serverFiles.
func (c Cluster) serverSecrets(component string) []corev1.VolumeProjection {
	return []corev1.VolumeProjection{
		c.project(component, CAKey, "ca.crt", corev1.TLSCertKey, "tls.crt", corev1.TLSPrivateKeyKey, "tls.key"),
		c.project(Admin, CAKey, "client-ca.crt"),
	}
}

// logIn lets `kaiso` in a container call the cluster as an admin. It returns the files that this needs beside the CA's.
func (c Cluster) logIn(container *corev1.Container) corev1.VolumeProjection {
	container.Env = append(container.Env, corev1.EnvVar{Name: "KAISO_ENDPOINT", Value: c.Endpoint()})
	if c.Secure() {
		container.Env = append(container.Env, corev1.EnvVar{Name: "KAISO_CA", Value: serverFiles.CA},
			corev1.EnvVar{Name: "KAISO_CERT", Value: tlsFolder + "/admin.crt"}, corev1.EnvVar{Name: "KAISO_KEY_FILE", Value: tlsFolder + "/admin.key"})
	}
	return c.project(Admin, corev1.TLSCertKey, "admin.crt", corev1.TLSPrivateKeyKey, "admin.key")
}

func (c Cluster) mountSecrets(pod *corev1.PodSpec, container *corev1.Container, sources ...corev1.VolumeProjection) {
	if c.Secure() {
		projected := &corev1.ProjectedVolumeSource{Sources: sources, DefaultMode: new(int32(0o440))}
		mount(pod, "tls", tlsFolder, corev1.VolumeSource{Projected: projected}, container)
	}
}

func mount(pod *corev1.PodSpec, name, path string, source corev1.VolumeSource, containers ...*corev1.Container) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	for _, container := range containers {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
}
