package k8s_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
)

// olderChart is the chart as if a pool had no field labels yet.
func olderChart(t *testing.T, dir string) string {
	chart := filepath.Join(dir, "older")
	rig.Must(t, os.CopyFS(chart, os.DirFS(kube.Chart())))
	edit := func(file string, change func(map[string]any)) {
		text, err := os.ReadFile(filepath.Join(chart, file))
		rig.Must(t, err)
		var fields map[string]any
		rig.Must(t, yaml.Unmarshal(text, &fields))
		change(fields)
		text, err = yaml.Marshal(fields)
		rig.Must(t, errors.Join(err, os.WriteFile(filepath.Join(chart, file), text, 0o600)))
	}
	edit("Chart.yaml", func(chart map[string]any) { chart["version"] = "0.0.1" })
	edit("crds/kaiso.dev_kaisoclusters.yaml", func(crd map[string]any) {
		version := crd["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
		unstructured.RemoveNestedField(version, strings.Split("schema.openAPIV3Schema.properties.spec.properties.pools.items.properties.labels", ".")...)
	})
	return chart
}

func (r *release) install(t *testing.T) {
	r.AddNode("system", "zone-a")
	for i, zone := range []string{"zone-a", "zone-b", "zone-c", "zone-a"} {
		r.addMachine(t, fmt.Sprint("storage-", i), zone)
	}
	r.chart = olderChart(t, r.dir)
	r.helm(t, "install", "--create-namespace")
	r.apply(t, document("Keyspace", "name: orders", "replicas: 3, partitioning: hash, initialShards: 3"))
	r.awaitCluster(t, v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	r.await(t, "Keyspace", "orders", v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	r.awaitEvent(t, v1alpha1.ReasonServing)
	r.fetchLogin(t)

	first := r.keyspace(t, "default")
	_, err := first.Put(t.Context(), []byte("greeting"), []byte("hello"))
	rig.Must(t, err)
	if entry, err := first.Get(t.Context(), []byte("greeting")); err != nil || string(entry.Value) != "hello" {
		t.Fatalf("got %q, %v", entry.Value, err)
	}
	stranger, err := kaiso.New(kaiso.Config{Endpoints: []string{"kv.shop.svc:7400"}, CAFile: r.login.CAFile, Timeout: rig.Patience})
	rig.Must(t, err)
	defer stranger.Close()
	if _, err := stranger.Keyspace("default").Get(t.Context(), []byte("greeting")); lacks(fmt.Sprint(err), "no credentials") != nil {
		t.Errorf("a client with no certificate got %v", err)
	}

	for _, node := range r.status(t).Nodes {
		machine := &corev1.Node{}
		rig.Must(t, r.get(t, r.pod(t, node.Node.Name).Spec.NodeName, machine))
		if zone := machine.Labels[corev1.LabelTopologyZone]; node.Node.Zone != zone {
			t.Errorf("%s is in the zone %q, and its machine in %q", node.Node.Name, node.Node.Zone, zone)
		}
	}
	rig.Eventually(t, "the columns", func() error {
		return lacks(strings.Join(strings.Fields(r.kubectl(t, "get", "kaiso")), " "), "kv True Serving 3 3 3 Settled", "orders True Serving 3 3")
	})
	for _, action := range []string{"list secrets", "get secrets --namespace=kube-system", "create pods --namespace=default", "patch nodes"} {
		asked := append([]string{"auth", "can-i", "--as=system:serviceaccount:shop:kv-operator", "--namespace", namespace}, strings.Fields(action)...)
		if answer, _ := r.Kubectl("", asked...); !strings.HasSuffix(answer, "no\n") {
			t.Errorf("may the operator %s? %s", action, answer)
		}
	}
}

func pinTo(tier string) string {
	var levels []string
	for level := range 7 {
		levels = append(levels, fmt.Sprintf("{level: %d, tier: %s}", level, tier))
	}
	return document("TierPolicy", "name: pins", "levels: ["+strings.Join(levels, ", ")+"], tiers: [{name: fast, cacheSize: 0}]")
}

func (r *release) policyMovesFiles(t *testing.T) {
	awaitTablesOn := func(wanted string) {
		rig.Eventually(t, "tables on "+wanted+" alone", func() error {
			for _, pod := range []string{"kv-cloud-0", "kv-cloud-1", "kv-metal-0"} {
				for _, tier := range []string{"fast", "slow"} {
					tables, _ := filepath.Glob(r.Path(namespace, pod, "/var/lib/kaiso/"+tier+"-0") + "/*/*/*.sst")
					if len(tables) > 0 != (tier == wanted) {
						return fmt.Errorf("%s has %d on %s", pod, len(tables), tier)
					}
				}
			}
			return nil
		})
	}
	r.apply(t, pinTo("tape"))
	r.await(t, "TierPolicy", "pins", v1alpha1.ConditionReady, v1alpha1.ReasonRefused, "tape")
	r.apply(t, pinTo("fast"))
	r.await(t, "TierPolicy", "pins", v1alpha1.ConditionReady, v1alpha1.ReasonRolledOut)

	// So few calls start no measurement, which on a busy machine could halt the rollout.
	orders := r.keyspace(t, "orders")
	for i := range 12 {
		key, value := fmt.Sprint("big/", i), strings.Repeat(rand.Text(), 12_000)
		_, err := orders.Put(t.Context(), []byte(key), []byte(value))
		rig.Must(t, err)
		r.written[key] = value
	}
	awaitTablesOn("fast")
	r.apply(t, pinTo("slow"))
	r.await(t, "TierPolicy", "pins", v1alpha1.ConditionReady, v1alpha1.ReasonRolledOut)
	awaitTablesOn("slow")
	rig.Eventually(t, "the rollout's figures", func() error {
		return lacks(strings.Join(strings.Fields(r.kubectl(t, "get", "tierpolicies")), " "), "pins True RolledOut 3 3")
	})
	r.verify(t, "orders")
}

func (r *release) upgrade(t *testing.T) {
	before, lease := r.status(t), &coordinationv1.Lease{}
	rig.Must(t, r.get(t, "kaiso-operator", lease))
	formerOperator := *lease.Spec.HolderIdentity
	if explained := r.kubectl(t, "explain", "kaisocluster.spec.pools"); strings.Contains(explained, "labels\t") {
		t.Fatalf("the older chart has the new field: %s", explained)
	}
	r.chart, r.upgraded = kube.Chart(), true
	r.helm(t, "upgrade")

	for updated := range 3 {
		rig.Eventually(t, "another agent to be updated", func() error {
			var pods corev1.PodList
			rig.Must(t, r.Client.List(t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/component": "agent"}))
			// Between its deletion and its successor's first readiness, a pod is absent, terminating or new.
			serving, done := 0, 0
			for _, pod := range pods.Items {
				statuses := pod.Status.ContainerStatuses
				if pod.DeletionTimestamp == nil && len(statuses) > 0 && statuses[0].State.Waiting == nil {
					serving++
					if strings.HasSuffix(pod.Spec.Containers[0].Image, ":next") {
						done++
					}
				}
			}
			if serving < 2 {
				t.Fatalf("two agents are away at once:\n%s", r.kubectl(t, "get", "pods"))
			}
			return unless(done > updated, done)
		})
	}
	r.awaitCalm(t)
	r.awaitStatus(t, "the new field and size to be in force", func(s status) error {
		node := s.node("kv-cloud-0")
		tiers := node.GetStorage().GetTiers()
		return unless(node.Node.Labels["disk"] == "network" && len(tiers) == 3 && tiers[2].CapacityBytes > 1<<30, node)
	})
	claim := &corev1.PersistentVolumeClaim{}
	rig.Must(t, r.get(t, "kv-cloud-0-slow-0", claim))
	rig.Must(t, unless(claim.Spec.Resources.Requests.Storage().String() == "2Gi", claim.Spec))
	for _, node := range r.status(t).Nodes {
		rig.Must(t, unless(node.Node.NodeId == before.id(node.Node.Name), node.Node))
	}
	r.awaitEvent(t, "HandedOver")
	r.awaitEvent(t, "Restarting", "with 0 leaderships left")
	rig.Eventually(t, "the new operator to lead", func() error {
		err := r.get(t, "kaiso-operator", lease)
		return errors.Join(err, unless(!slices.Contains([]string{"", formerOperator}, *lease.Spec.HolderIdentity), lease.Spec))
	})
}

func (r *release) uninstall(t *testing.T) {
	before := r.status(t)
	_, err := r.Helm("uninstall", name, "--namespace", namespace)
	rig.Must(t, err)
	r.awaitGone(t, "kaisoclusters,statefulsets,services,pods", name)
	var claims corev1.PersistentVolumeClaimList
	rig.Must(t, r.Client.List(t.Context(), &claims, client.InNamespace(namespace), client.HasLabels{"kaiso.dev/member"}))
	kept := slices.DeleteFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil })
	rig.Must(t, unless(len(kept) == 6, len(kept)))
	// With no operator, nothing may hold a deletion up.
	rig.Must(t, r.Client.Delete(t.Context(), &v1alpha1.TierPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pins"}}))
	r.awaitGone(t, "tierpolicies", "pins")

	r.helm(t, "install")
	r.awaitCluster(t, v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	r.verify(t, "orders")
	r.awaitStatus(t, "the same nodes, less the policy", func(s status) error {
		for _, node := range s.Nodes {
			rig.Must(t, unless(node.Node.NodeId == before.id(node.Node.Name), node.Node))
		}
		return unless(len(s.Nodes) == len(before.Nodes) && len(s.Policies) == 0, s.Policies)
	})
}
