package chart_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/operator/crds"
)

func refuseBadValues(t *testing.T, k *kube.Cluster) {
	// Helm reports all faults of the schema at once.
	text, err := k.Helm("install", release, kube.Chart(), "--values=testdata/bad.yaml")
	if err == nil {
		t.Fatal("bad values were installed")
	}
	mustContain(t, text, "'replicaCount'", "/image/tag", "/image/repository", "/tls/source", "/etcd/endpoints/0", "/etcd/size", "/operator/poll",
		"/operator/resources/limits/memory", "/networkPolicy/clients/0", "/monitoring/rules/enabled",
		"/cluster/pools/0/nodes", "/cluster/pools/0/tiers/0/driver", "'storageClass'", "/cluster/deletionPolicy")

	for fault, args := range map[string][]string{
		"the release's name": {"1.shop"},
		"tls.certManager.clientIssuer": {release, valuesFlag(t,
			"tls: {source: CertManager, certManager: {clusterIssuer: {name: one}, clientIssuer: {name: one}}}")},
	} {
		text, _ := k.Helm(append([]string{"template", args[0], kube.Chart()}, args[1:]...)...) // The text has the error.
		mustContain(t, text, "Error: ", fault)
	}
}

func renderValidObjects(t *testing.T, k *kube.Cluster) {
	type variant struct {
		flag       string
		has, lacks []string
	}
	variants := []variant{
		{valuesFlag(t, "{}"), []string{"tls: Operator", "kind: NetworkPolicy", "kind: PodDisruptionBudget"}, []string{"cert-manager.io", "monitoring.coreos.com"}},
		{"--values=testdata/own-services.yaml",
			[]string{`"etcd.example.com:2379"`, `"name":"vault"`, "tls: External", "example.com:5000/kaiso:1.2"},
			[]string{"kind: StatefulSet", "kind: Issuer", "shop-etcd", "kind: Job"}},
		{valuesFlag(t, "{tls: {source: Disabled}, networkPolicy: {enabled: false}, cluster: {deletionPolicy: Delete}, monitoring: {serviceMonitor: {enabled: true}}}"),
			[]string{"whenDeleted: Delete"}, []string{"-tls", "scheme: https", "kind: NetworkPolicy"}},
		// A rule with an empty list of peers would admit everyone.
		{valuesFlag(t, "networkPolicy: {clients: [], scrapers: []}"), nil, []string{"port: metrics}]", `{"podSelector":{}}`}},
	}
	examples, err := filepath.Glob(filepath.Join(kube.Chart(), "examples/*.yaml"))
	if len(examples) != 3 {
		t.Errorf("the examples are %v (%v)", examples, err)
	}
	for _, example := range examples {
		variants = append(variants, variant{flag: "--values=" + example, lacks: []string{"name: main"}})
	}
	for _, v := range variants {
		helm(t, k, "lint", "--strict", kube.Chart(), v.flag)
		objects := helm(t, k, "template", release, kube.Chart(), v.flag)
		mustContain(t, objects, v.has...)
		for _, part := range v.lacks {
			if strings.Contains(objects, part) {
				t.Errorf("%s renders %q", v.flag, part)
			}
		}
		// A breach of the restricted Pod Security Standard is a warning.
		_, err := k.Kubectl(objects, "apply", "--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
		rig.Must(t, err)
	}
}

func keepNewerDefinitions(t *testing.T, k *kube.Cluster) {
	text, err := os.ReadFile(filepath.Join(kube.Chart(), "crds/kaiso.dev_keyspaces.yaml"))
	rig.Must(t, err)
	for _, step := range []struct{ version, title, inForce string }{
		{"9.10.0", "newer", "newer"}, {"9.9.0", "older", "newer"}, {"9.10.0", "again", "again"},
	} {
		dir := t.TempDir()
		changed := strings.Replace(string(text), "openAPIV3Schema:", "openAPIV3Schema:\n        title: "+step.title, 1)
		rig.Must(t, os.WriteFile(filepath.Join(dir, "keyspaces.yaml"), []byte(changed), 0o600))
		rig.Must(t, os.WriteFile(filepath.Join(dir, "version"), []byte(step.version), 0o600))
		rig.Must(t, crds.Apply(t.Context(), k.Client, dir))
		title := kubectl(t, k, "get", "crd/keyspaces.kaiso.dev", "--output=jsonpath={.spec.versions[0].schema.openAPIV3Schema.title}")
		if title != step.inForce {
			t.Errorf("after the chart %s, the definition is %q, not %q", step.version, title, step.inForce)
		}
	}
}
