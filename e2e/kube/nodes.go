package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/e2e/rig"
)

// AddNode registers a node with room for any test.
func (c *Cluster) AddNode(name, zone string) {
	c.t.Helper()
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("256"), corev1.ResourceMemory: resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"), corev1.ResourcePods: resource.MustParse("110"),
	}
	rig.Must(c.t, c.Client.Create(c.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelTopologyZone: zone, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}))
}

// LoseNode ends a node for good, with its processes and its disks, and marks it as the node controller would.
// Its pods stay in the API until they are deleted by force, or the Node is.
func (c *Cluster) LoseNode(name string) {
	c.t.Helper()
	const notReady = `{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`
	now := metav1.Now().UTC().Format("2006-01-02T15:04:05Z")
	ctx, node := c.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	rig.Must(c.t, c.Client.Patch(ctx, node, patch(`{"spec": {"taints": [{"key": %[1]q, "effect": "NoSchedule"},
		{"key": %[1]q, "effect": "NoExecute", "timeAdded": %[2]q}]}}`, corev1.TaintNodeUnreachable, now)))
	rig.Must(c.t, c.Client.Status().Patch(ctx, node, patch(notReady, corev1.ConditionUnknown, now)))
	c.kubelet.abandon(name)
	rig.Must(c.t, os.RemoveAll(c.nodeDir(name)))

	var pods corev1.PodList
	rig.Must(c.t, c.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}))
	for _, pod := range pods.Items {
		rig.Must(c.t, client.IgnoreNotFound(c.Client.Status().Patch(ctx, &pod, patch(notReady, corev1.ConditionFalse, now))))
	}
}

// MovePod deletes a pod, and returns once its successor of the same name has another node.
func (c *Cluster) MovePod(namespace, name string) {
	c.t.Helper()
	const cordon = `{"spec": {"unschedulable": %t}}`
	ctx, key, pod := c.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &corev1.Pod{}
	rig.Must(c.t, c.Client.Get(ctx, key, pod))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}}
	rig.Must(c.t, c.Client.Patch(ctx, node, patch(cordon, true)))
	rig.Eventually(c.t, name+" to leave "+node.Name, func() error {
		var next corev1.Pod
		switch err := c.Client.Get(ctx, key, &next); {
		case err != nil:
			return err
		case next.Spec.NodeName == "":
			return fmt.Errorf("it has no node: %v", next.Status.Conditions)
		case next.Spec.NodeName != node.Name:
			return nil
		case next.DeletionTimestamp == nil: // The pod itself, or one that was placed before the scheduler saw the cordon.
			return errors.Join(errors.New("it is there"), c.Client.Delete(ctx, &next, client.Preconditions{UID: &next.UID}))
		}
		return errors.New("it is stopping")
	})
	rig.Must(c.t, c.Client.Patch(ctx, node, patch(cordon, false)))
}

func (c *Cluster) nodeDir(name string) string { return filepath.Join(c.dir, "nodes", name) }

func patch(format string, args ...any) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, format, args...))
}
