// Package chart_test checks the Helm chart against a real API server. e2e/k8s has the operator's scenarios.
package chart_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
)

const (
	release   = "shop"
	namespace = "stores"
)

func TestChart(t *testing.T) {
	k := kube.Start(t, kube.Options{Nodes: 3})
	kubectl(t, k, "create", "namespace", namespace)
	kubectl(t, k, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	kubectl(t, k, "create", "--filename=../../.toolchain/crds")
	rig.Eventually(t, "the other operators' resources", func() error {
		_, err := k.Kubectl("", "get", "certificates,issuers,servicemonitors,prometheusrules")
		return err
	})

	// Each step needs what those before it leave.
	for _, step := range []struct {
		name string
		run  func(*testing.T, *kube.Cluster)
	}{
		{"bad values are refused by field", refuseBadValues},
		{"the notes lead to a first put and get", installAndFollowNotes},
		{"monitors reach every pod", scrape},
		{"network policies admit only who must call", checkNetworkPolicies},
		{"etcd replaces a member that lost its volume", replaceEtcdMember},
		{"uninstalling keeps definitions and volumes", uninstall},
		{"the API server takes what it renders", renderValidObjects},
		{"definitions never go back", keepNewerDefinitions},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, k) }) {
			return
		}
	}
}

func kubectl(t *testing.T, k *kube.Cluster, args ...string) string {
	t.Helper()
	text, err := k.Kubectl("", append([]string{"--namespace=" + namespace}, args...)...)
	rig.Must(t, err)
	return text
}

func helm(t *testing.T, k *kube.Cluster, args ...string) string {
	t.Helper()
	text, err := k.Helm(append(args, "--namespace="+namespace)...)
	rig.Must(t, err)
	return text
}

func valuesFlag(t *testing.T, values string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	rig.Must(t, os.WriteFile(path, []byte(values), 0o600))
	return "--values=" + path
}

func mustContain(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %.2000s", part, text)
		}
	}
}
