package chart_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
)

// podsByComponent has one running pod of each of the release's parts.
func podsByComponent(t *testing.T, k *kube.Cluster) map[string]corev1.Pod {
	t.Helper()
	var all corev1.PodList
	rig.Must(t, k.Client.List(t.Context(), &all, client.InNamespace(namespace), client.MatchingFields{"status.phase": "Running"}))
	pods := map[string]corev1.Pod{}
	for _, pod := range all.Items {
		pods[pod.Labels["app.kubernetes.io/component"]] = pod
	}
	if found := slices.Sorted(maps.Keys(pods)); !slices.Equal(found, []string{"agent", "controller", "etcd", "operator"}) {
		t.Fatalf("the parts are %v", found)
	}
	return pods
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	rig.Must(t, err)
	return parsed.Matches(set)
}

type monitor struct {
	Selector  metav1.LabelSelector
	Endpoints []struct {
		Port, Scheme string
		TLSConfig    struct {
			ServerName string
			CA         struct{ Secret corev1.SecretKeySelector }
		}
	}
}

// scrape follows each ServiceMonitor to a pod, as Prometheus would.
func scrape(t *testing.T, k *kube.Cluster) {
	var services corev1.ServiceList
	rig.Must(t, k.Client.List(t.Context(), &services, client.InNamespace(namespace)))
	monitors := list[monitor](t, k, "servicemonitors")
	for component, pod := range podsByComponent(t, k) {
		scrapes := 0
		for _, m := range monitors {
			for _, service := range services.Items {
				port := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == m.Endpoints[0].Port })
				if port >= 0 && selects(t, &m.Selector, service.Labels) && selects(t, &metav1.LabelSelector{MatchLabels: service.Spec.Selector}, pod.Labels) {
					mustContain(t, readMetrics(t, k, m, fmt.Sprintf("%s:%d", pod.Status.PodIP, service.Spec.Ports[port].Port)), "# TYPE ")
					scrapes++
				}
			}
		}
		if scrapes != 1 {
			t.Errorf("the %s is scraped %d times", component, scrapes)
		}
	}
	mustContain(t, kubectl(t, k, "get", "servicemonitors", "--selector=release=prometheus", "--output=name"), "shop-agent")

	var rules any
	text, err := os.ReadFile(filepath.Join(kube.Chart(), "alerts/kaiso.rules.yaml"))
	rig.Must(t, err)
	rig.Must(t, yaml.Unmarshal(text, &rules))
	if installed := list[any](t, k, "prometheusrules"); !reflect.DeepEqual(installed, []any{rules}) {
		t.Errorf("the rules differ from their file: %v", installed)
	}
	var dashboards corev1.ConfigMapList
	rig.Must(t, k.Client.List(t.Context(), &dashboards, client.MatchingLabels{"grafana_dashboard": "1"}))
	files, _ := filepath.Glob(filepath.Join(kube.Chart(), "dashboards/*.json")) // The pattern is good.
	if len(dashboards.Items) != 1 || len(files) == 0 || len(dashboards.Items[0].Data) != len(files) {
		t.Fatalf("%d ConfigMaps do not hold %v", len(dashboards.Items), files)
	}
	for name, dashboard := range dashboards.Items[0].Data {
		if !json.Valid([]byte(dashboard)) {
			t.Errorf("%s is not JSON", name)
		}
	}
}

func readMetrics(t *testing.T, k *kube.Cluster, m monitor, address string) (text string) {
	t.Helper()
	endpoint, transport, scheme := m.Endpoints[0], &http.Transport{DisableKeepAlives: true}, "http"
	if endpoint.Scheme == "https" {
		var secret corev1.Secret
		ca, roots := endpoint.TLSConfig.CA.Secret, x509.NewCertPool()
		rig.Must(t, k.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: ca.Name}, &secret))
		roots.AppendCertsFromPEM(secret.Data[ca.Key])
		transport.TLSClientConfig, scheme = &tls.Config{RootCAs: roots, ServerName: endpoint.TLSConfig.ServerName}, "https"
	}
	rig.Eventually(t, "the metrics at "+address, func() error {
		response, err := (&http.Client{Transport: transport, Timeout: rig.Patience}).Get(scheme + "://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		text = string(body)
		return err
	})
	return text
}

// checkNetworkPolicies reads the policies as a network plug-in would, since nothing here enforces them.
func checkNetworkPolicies(t *testing.T, k *kube.Cluster) {
	policies, pods := list[networkingv1.NetworkPolicySpec](t, k, "networkpolicies"), podsByComponent(t, k)
	callers := maps.Clone(pods)
	for name, where := range map[string]string{"neighbor": namespace, "stranger": "elsewhere", "scraper": "monitoring"} {
		callers[name] = corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: where}}
	}
	admits := func(from, to corev1.Pod, port corev1.ContainerPort) bool {
		isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
			if peer.NamespaceSelector != nil {
				return selects(t, peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: from.Namespace})
			}
			return from.Namespace == namespace && selects(t, peer.PodSelector, from.Labels)
		}
		isPort := func(p networkingv1.NetworkPolicyPort) bool {
			return p.Port.IntVal == port.ContainerPort || p.Port.StrVal == port.Name
		}
		isolated := false
		for _, policy := range policies {
			if selects(t, &policy.PodSelector, to.Labels) {
				isolated = true
				for _, rule := range policy.Ingress {
					if (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)) && (len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer)) {
						return true
					}
				}
			}
		}
		return !isolated
	}

	const inNamespace = "agent controller etcd neighbor operator"
	wanted := map[string]string{
		"agent grpc": inNamespace, "agent metrics": "scraper",
		"controller grpc": inNamespace, "controller dashboard": inNamespace, "controller metrics": "scraper",
		"etcd client": "agent controller etcd", "etcd peer": "etcd", "etcd metrics": "scraper",
		"operator health": "", "operator metrics": "scraper",
	}
	got := map[string]string{}
	for component, pod := range pods {
		for _, port := range pod.Spec.Containers[0].Ports {
			admitted := slices.DeleteFunc(slices.Sorted(maps.Keys(callers)), func(name string) bool { return !admits(callers[name], pod, port) })
			got[component+" "+port.Name] = strings.Join(admitted, " ")
		}
	}
	if !maps.Equal(got, wanted) {
		t.Errorf("the ports admit\n%q, not\n%q", got, wanted)
	}
}
