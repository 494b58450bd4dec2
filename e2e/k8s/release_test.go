// Package k8s_test installs the chart on a real control plane, and takes one cluster through its life.
package k8s_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/signin"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	namespace, name = "shop", "kv"
	patience        = "--timeout=4m"
)

func TestLifeOfARelease(t *testing.T) {
	r := &release{Cluster: kube.Start(t, kube.Options{}), dir: t.TempDir(), metalNodes: 1, written: map[string]string{}}
	rig.Must(t, v1alpha1.AddToScheme(r.Client.Scheme()))
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"Install", r.install},
		{"ResourcesAreCheckedAsKaisoApplyChecksThem", r.documentsAgree},
		{"BadResourcesAreRefusedByField", r.badResources},
		{"APolicyMovesFiles", r.policyMovesFiles},
		{"APodMovesWithItsNetworkVolumes", r.underLoad(r.podMoves)},
		{"ASecondDrainWaits", r.underLoad(r.secondDrainWaits)},
		{"ALostNodeIsReplaced", r.underLoad(r.lostNodeIsReplaced)},
		{"Upgrade", r.underLoad(r.upgrade)},
		{"ShrinkAndGrow", r.underLoad(r.shrinkAndGrow)},
		{"Backup", r.backup},
		{"DeletionKeepsDataUnlessToldOtherwise", r.deletion},
		{"UninstallKeepsTheData", r.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// release is what the steps share. Each leaves it ready.
type release struct {
	*kube.Cluster
	dir   string
	chart string
	login signin.Login

	metalNodes int
	upgraded   bool
	// written is every write to the keyspace orders that was acknowledged.
	written map[string]string
}

func (r *release) addMachine(t *testing.T, machine, zone string) {
	r.AddNode(machine, zone)
	r.kubectl(t, "label", "node", machine, "role=storage")
}

func (r *release) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := r.Kubectl("", append([]string{"--namespace", namespace}, args...)...)
	rig.Must(t, err)
	return output
}

func document(kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: kaiso.dev/v1alpha1\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
}

func (r *release) apply(t *testing.T, document string) {
	t.Helper()
	_, err := r.Kubectl(document, "--namespace", namespace, "apply", "--filename=-")
	rig.Must(t, err)
}

// helm installs or upgrades the release, with the values of the moment.
func (r *release) helm(t *testing.T, verb string, args ...string) {
	t.Helper()
	template, err := os.ReadFile("testdata/values.yaml")
	rig.Must(t, err)
	fill := []string{"METAL_NODES", fmt.Sprint(r.metalNodes), "SLOW_SIZE", "1Gi"}
	if r.upgraded {
		fill = append(fill[:3], "2Gi", "# NEW_FIELD", "labels: {disk: network}")
		args = append(args, "--set=image.tag=next")
	}
	values := filepath.Join(r.dir, "values.yaml")
	rig.Must(t, os.WriteFile(values, []byte(strings.NewReplacer(fill...).Replace(string(template))), 0o600))
	_, err = r.Helm(append([]string{verb, name, r.chart, "--namespace", namespace, "--values", values, patience}, args...)...)
	rig.Must(t, err)
}

func (r *release) get(t *testing.T, name string, object client.Object) error {
	return r.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object)
}

func (r *release) pod(t *testing.T, name string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	rig.Must(t, r.get(t, name, pod))
	return pod
}

// await waits for a condition of a resource's present generation to have a reason, and some words in its message.
func (r *release) await(t *testing.T, kind, name, condition, reason string, words ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%s of %s/%s to be %s %q", condition, kind, name, reason, words), func() error {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		var read struct {
			Status v1alpha1.Observed `json:"status"`
		}
		if err := cmp.Or(r.get(t, name, object), runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &read)); err != nil {
			return err
		}
		found := meta.FindStatusCondition(read.Status.Conditions, condition)
		if found == nil || found.ObservedGeneration != object.GetGeneration() || found.Reason != reason || lacks(found.Message, words...) != nil {
			return fmt.Errorf("at generation %d its status is %+v", object.GetGeneration(), read.Status)
		}
		return nil
	})
}

func (r *release) awaitCluster(t *testing.T, condition, reason string, words ...string) {
	t.Helper()
	r.await(t, "KaisoCluster", name, condition, reason, words...)
}

func (r *release) awaitCalm(t *testing.T) {
	t.Helper()
	r.awaitCluster(t, v1alpha1.ConditionProgressing, v1alpha1.ReasonSettled)
	r.awaitCluster(t, v1alpha1.ConditionDisruptable, v1alpha1.ReasonHealthy)
}

// awaitEvent waits for an event of a reason with some words.
func (r *release) awaitEvent(t *testing.T, reason string, words ...string) {
	t.Helper()
	rig.Eventually(t, "the event "+reason, func() error {
		return lacks(r.kubectl(t, "get", "events", "--field-selector=reason="+reason), append(words, reason)...)
	})
}

func (r *release) awaitGone(t *testing.T, kinds, prefix string) {
	t.Helper()
	rig.Eventually(t, "the "+kinds+" of "+prefix+" to go", func() error {
		if left := r.kubectl(t, "get", kinds, "--output=name"); strings.Contains(left, "/"+prefix) {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})
}

func lacks(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q is not in %q", word, text)
		}
	}
	return nil
}

// fetchLogin copies an admin's files from the Secrets, as the manual says to.
func (r *release) fetchLogin(t *testing.T) {
	fetch := func(component, key string) string {
		secret, path := &corev1.Secret{}, filepath.Join(r.dir, key)
		rig.Must(t, r.get(t, name+"-"+component+"-tls", secret))
		rig.Must(t, os.WriteFile(path, secret.Data[key], 0o600))
		return path
	}
	r.login = signin.Login{CAFile: fetch("agent", "ca.crt"), CertFile: fetch("admin", "tls.crt"), KeyFile: fetch("admin", "tls.key")}
}

func (r *release) keyspace(t *testing.T, keyspace string) *kaiso.Keyspace {
	t.Helper()
	sdk, err := kaiso.New(kaiso.Config{
		Endpoints: []string{name + "." + namespace + ".svc:7400"}, Timeout: rig.Patience,
		CAFile: r.login.CAFile, CertFile: r.login.CertFile, KeyFile: r.login.KeyFile,
	})
	rig.Must(t, err)
	t.Cleanup(func() { sdk.Close() })
	return sdk.Keyspace(keyspace)
}

// awaitStatus asks the controllers, and not the operator, until a check passes.
func (r *release) awaitStatus(t *testing.T, what string, check func(status) error) {
	t.Helper()
	options, err := r.login.DialOptions()
	rig.Must(t, err)
	rig.Eventually(t, what, func() (err error) {
		for i := range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			address := fmt.Sprintf("passthrough:///%[1]s-controller-%[2]d.%[1]s-controller.%[3]s.svc:7399", name, i, namespace)
			connection, dialErr := grpc.NewClient(address, append(options, grpc.WithNoProxy())...)
			rig.Must(t, dialErr)
			defer connection.Close()
			var response *kaisov1.GetStatusResponse
			if response, err = kaisov1.NewAdminServiceClient(connection).GetStatus(ctx, &kaisov1.GetStatusRequest{}); err == nil {
				return check(status{response})
			}
		}
		return err
	})
}

func (r *release) status(t *testing.T) (latest status) {
	t.Helper()
	r.awaitStatus(t, "a controller", func(s status) error { latest = s; return nil })
	return latest
}

type status struct{ *kaisov1.GetStatusResponse }

// node returns nil if no node has the name.
func (s status) node(name string) *kaisov1.NodeStatus {
	if i := slices.IndexFunc(s.Nodes, func(node *kaisov1.NodeStatus) bool { return node.Node.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return nil
}

func (s status) id(name string) string { return s.node(name).GetNode().GetNodeId() }

func unless(holds bool, found any) error {
	if holds {
		return nil
	}
	return fmt.Errorf("found %v", found)
}
