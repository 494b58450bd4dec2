package k8s_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/resource"
)

// try has the API server check a document as kubectl would, and returns it with its defaults.
func (r *release) try(t *testing.T, text string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	rig.Must(t, yaml.Unmarshal([]byte(text), object))
	object.SetNamespace("default")
	return object, r.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
}

// cases reads lines of "KIND | SPEC | FIELD", where the field is the one to blame, or "ok".
func cases(t *testing.T, file string, check func(kind, spec, field string)) {
	text, err := os.ReadFile("testdata/" + file)
	rig.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if line == "\n" || line[0] == '#' {
			continue
		}
		parts := strings.Split(strings.TrimSpace(line), " | ")
		check(parts[0], parts[1], parts[2])
	}
}

func blames(err error, field string) bool {
	return err == nil && field == "ok" || err != nil && field != "ok" && strings.Contains(err.Error(), field)
}

func (r *release) documentsAgree(t *testing.T) {
	compare := func(text, field string) {
		wanted, ours := resource.Read("file", strings.NewReader(text))
		object, theirs := r.try(t, text)
		if !blames(ours, field) || !blames(theirs, field) {
			t.Errorf("%.300s\nwant %s, but kaiso says %.300v\nand Kubernetes %.600v", text, field, ours, theirs)
		} else if field == "ok" {
			object.Object["metadata"] = map[string]any{"name": object.GetName()}
			defaulted, _ := json.Marshal(object)
			if got, err := resource.Read("object", bytes.NewReader(defaulted)); err != nil || !proto.Equal(got[0], wanted[0]) {
				t.Errorf("%s\nmeans something else with its defaults: %s, %v", text, defaulted, err)
			}
		}
	}
	cases(t, "documents.txt", func(kind, spec, field string) { compare(document(kind, "name: x", spec), field) })
	for _, kind := range []string{"Keyspace", "TierPolicy"} {
		for name, field := range map[string]string{strings.Repeat("a", 63): "ok", strings.Repeat("a", 64): "name", "a.b": "name", "A": "name", "a-": "name"} {
			compare(document(kind, "name: "+name, ""), field)
		}
	}
	splits := func(count, length int) string {
		keys := make([]string, count)
		for i := range keys {
			keys[i] = fmt.Sprintf("k%0*d/", length-2, i)
		}
		return document("Keyspace", "name: x", "groups: {delimiter: /, fields: 1}, initialSplits: ["+strings.Join(keys, ",")+"]")
	}
	compare(splits(1023, 128), "ok")
	compare(splits(1023, 129), "initialSplits")
	compare(splits(1024, 8), "initialSplits")
	compare(splits(1, 8193), "initialSplits")
}

func (r *release) badResources(t *testing.T) {
	samples, err := os.ReadFile("../../operator/config/samples/samples.yaml")
	rig.Must(t, err)
	for sample := range strings.SplitSeq(string(samples), "---\n") {
		_, err := r.try(t, sample)
		rig.Must(t, err)
	}
	expand := strings.NewReplacer("BASE", "image: kaiso, etcd: {endpoints: ['etcd:2379']}", "POOL", "name: p, nodes: 3", "DISK", "name: d, size: 1Gi")
	cases(t, "resources.txt", func(kind, spec, field string) {
		if _, err := r.try(t, document(kind, "name: x", expand.Replace(spec))); !blames(err, field) {
			t.Errorf("%s {%s}: want %s, got %v", kind, spec, field, err)
		}
	})
	cases(t, "changes.txt", func(target, change, field string) {
		kind, name, _ := strings.Cut(target, "/")
		object := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "kaiso.dev/v1alpha1", "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": name},
		}}
		patch, err := yaml.YAMLToJSON([]byte("[{" + change + "}]"))
		rig.Must(t, err)
		if err := r.Client.Patch(t.Context(), object, client.RawPatch(types.JSONPatchType, patch), client.DryRunAll); !blames(err, field) {
			t.Errorf("%s {%s}: want %s, got %v", target, change, field, err)
		}
	})
}
