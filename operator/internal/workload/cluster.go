// Package workload says which Kubernetes objects a resource needs. It does no I/O.
package workload

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
)

const (
	agentPort      = 7400
	controllerPort = 7399
	dashboardPort  = 7480
	metricsPort    = 7490
)

// The values of the label app.kubernetes.io/component. The first four also name the certificates' Secrets.
const (
	Agent      = "agent"
	Controller = "controller"
	Etcd       = "etcd"
	Admin      = "admin"
	backup     = "backup"
	client     = "client"
)

// NameLabel has the value kaiso on all that the operator makes.
const NameLabel = "app.kubernetes.io/name"

// Cluster makes the objects of one KaisoCluster.
type Cluster struct{ *v1alpha1.KaisoCluster }

// Select returns the labels of one component's objects.
func (c Cluster) Select(component string) map[string]string {
	return map[string]string{NameLabel: "kaiso", "app.kubernetes.io/instance": c.Name, "app.kubernetes.io/component": component}
}

// Meta is that of an object which goes with the cluster.
func (c Cluster) Meta(name, component string) metav1.ObjectMeta {
	owner := metav1.NewControllerRef(c.KaisoCluster, v1alpha1.GroupVersion.WithKind("KaisoCluster"))
	owner.BlockOwnerDeletion = nil // That would need a right to the cluster's finalizers.
	return metav1.ObjectMeta{Name: name, Namespace: c.Namespace, Labels: c.Select(component), OwnerReferences: []metav1.OwnerReference{*owner}}
}

// KeptMeta is that of an object which outlives the cluster, unless its deletion policy is Delete.
func (c Cluster) KeptMeta(name, component string) metav1.ObjectMeta {
	meta := c.Meta(name, component)
	if c.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete {
		meta.OwnerReferences = nil
	}
	return meta
}

// Secure tells whether the cluster has TLS and access control.
func (c Cluster) Secure() bool { return c.Spec.TLS != v1alpha1.TLSDisabled }

// Secret names the Secret with a component's certificate.
func (c Cluster) Secret(component string) string { return c.Name + "-" + component + "-tls" }

// Host is the DNS name of a Service.
func (c Cluster) Host(service string) string { return service + "." + c.Namespace + ".svc" }

// AgentService names the headless Service that gives each agent its DNS name.
func (c Cluster) AgentService() string { return c.Name + "-agents" }

// ControllerService names the controllers' StatefulSet and their headless Service.
func (c Cluster) ControllerService() string { return c.Name + "-controller" }

// Endpoint is where clients connect.
func (c Cluster) Endpoint() string { return address(c.Host(c.Name), agentPort) }

// ControllerEndpoints are those of every controller, of which one leads.
func (c Cluster) ControllerEndpoints() (endpoints []string) {
	for i := range c.Spec.Controller.Replicas {
		endpoints = append(endpoints, c.controllerEndpoint(fmt.Sprintf("%s-%d", c.ControllerService(), i)))
	}
	return endpoints
}

func (c Cluster) controllerEndpoint(pod string) string {
	return address(pod+"."+c.Host(c.ControllerService()), controllerPort)
}

func address(host string, port int) string { return fmt.Sprintf("%s:%d", host, port) }

// everywhere is a port on all of a pod's addresses. In Go, that includes those of IPv6.
func everywhere(port int) string { return address("0.0.0.0", port) }

var (
	agentPorts      = []corev1.ContainerPort{{Name: "grpc", ContainerPort: agentPort}, {Name: "metrics", ContainerPort: metricsPort}}
	controllerPorts = []corev1.ContainerPort{
		{Name: "grpc", ContainerPort: controllerPort}, {Name: "metrics", ContainerPort: metricsPort}, {Name: "dashboard", ContainerPort: dashboardPort},
	}
)

// Services returns the one for clients, and the two that give pods their names.
func (c Cluster) Services() []*corev1.Service {
	service := func(name, component string, ports []corev1.ContainerPort) *corev1.Service {
		service := &corev1.Service{ObjectMeta: c.Meta(name, component), Spec: corev1.ServiceSpec{Selector: c.Select(component)}}
		for _, port := range ports {
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
				Name: port.Name, Protocol: corev1.ProtocolTCP, Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
			})
		}
		return service
	}
	front := service(c.Name, Agent, agentPorts[:1])
	front.Labels = c.Select(client)
	services := []*corev1.Service{front, service(c.AgentService(), Agent, agentPorts), service(c.ControllerService(), Controller, controllerPorts)}
	for _, headless := range services[1:] {
		headless.Spec.ClusterIP, headless.Spec.PublishNotReadyAddresses = corev1.ClusterIPNone, true
	}
	return services
}

// AgentBudget lets evictions leave no fewer than so many agents.
func (c Cluster) AgentBudget(minAvailable int32) *policyv1.PodDisruptionBudget {
	budget := c.budget(c.AgentService(), Agent)
	budget.Spec.MinAvailable = new(intstr.FromInt32(minAvailable))
	return budget
}

// ControllerBudget lets one controller be evicted at a time.
func (c Cluster) ControllerBudget() *policyv1.PodDisruptionBudget {
	budget := c.budget(c.ControllerService(), Controller)
	budget.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	return budget
}

func (c Cluster) budget(name, component string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: c.Meta(name, component), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: c.selector(component), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}

func (c Cluster) selector(component string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: c.Select(component)}
}

func with[M ~map[string]V, V any](labels M, name string, value V) M {
	joined := M{}
	maps.Copy(joined, labels)
	joined[name] = value
	return joined
}
