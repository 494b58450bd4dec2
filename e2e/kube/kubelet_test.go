package kube_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
)

func TestPlainPodsRunMoveAndAreLost(t *testing.T) {
	k := kube.Start(t, kube.Options{Nodes: 2})
	prints := func(what, wanted string, run func() (string, error)) {
		t.Helper()
		rig.Eventually(t, what, func() error {
			text, err := run()
			if err == nil && !strings.Contains(text, wanted) {
				return fmt.Errorf("%q lacks %q", text, wanted)
			}
			return err
		})
	}
	kubectl := func(args ...string) func() (string, error) {
		return func() (string, error) { return k.Kubectl("", args...) }
	}
	inStore := func(argv ...string) func() (string, error) {
		return func() (string, error) { return k.Exec("default", "store-0", argv...) }
	}
	store := func() (pod corev1.Pod) {
		t.Helper()
		rig.Must(t, k.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "store-0"}, &pod))
		return pod
	}
	const readiness = `--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`

	_, err := k.Kubectl("", "apply", "--filename=testdata/store.yaml")
	rig.Must(t, err)
	prints("the reader to fail", "Error", kubectl("get", "pods", "--selector=job-name=reader", "--output=jsonpath={..lastState}"))
	prints("a put", "", inStore("kaiso", "put", "greeting", "hello"))
	prints("the reader to succeed", "1", kubectl("get", "job/reader", "--output=jsonpath={.status.succeeded}"))

	first := store()
	rig.Must(t, os.WriteFile(k.Path("default", "store-0", "/mnt/cache/mark"), nil, 0o600))
	k.MovePod("default", "store-0")
	prints("the moved store", "True", kubectl("get", "pod/store-0", readiness))
	prints("a get", "hello", inStore("kaiso", "get", "greeting"))
	second := store()
	if second.Spec.NodeName == first.Spec.NodeName || second.Status.PodIP == first.Status.PodIP {
		t.Errorf("the store is still on %s, or at %s", first.Spec.NodeName, first.Status.PodIP)
	}
	if _, err := os.Stat(k.Path("default", "store-0", "/mnt/cache/mark")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the host path has followed the pod: %v", err)
	}
	if log := k.Logs("default", "store-0"); !strings.Contains(log, "stopp") {
		t.Errorf("the first agent was not asked to stop:\n%s", log)
	}
	rig.Eventually(t, "the name to follow", func() error {
		addresses, err := net.LookupHost("store-0.store.default.svc")
		if !slices.Equal(addresses, []string{second.Status.PodIP}) {
			return fmt.Errorf("it is %v (%w)", addresses, err)
		}
		return nil
	})

	k.LoseNode(second.Spec.NodeName)
	prints("the lost store", "False", kubectl("get", "pod/store-0", readiness))
	if connection, err := net.Dial("tcp", second.Status.PodIP+":7400"); err == nil {
		connection.Close()
		t.Error("the lost node's agent still listens")
	}
}
