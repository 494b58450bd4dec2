package k8s_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// replicasOn lists a node's replicas. One that was copied again would have a new ID.
func (s status) replicasOn(name string) (replicas []string) {
	for _, shard := range s.Shards {
		for _, member := range shard.Members {
			if member.NodeId == s.id(name) && !member.Learner {
				replicas = append(replicas, fmt.Sprint(shard.ShardId, ":", member.ReplicaId))
			}
		}
	}
	return replicas
}

// awaitBack waits until a pod other than a former one is ready, and its node is up.
func (r *release) awaitBack(t *testing.T, former *corev1.Pod) {
	t.Helper()
	rig.Eventually(t, former.Name+" to come back", func() error {
		pod := &corev1.Pod{}
		if err := r.get(t, former.Name, pod); err != nil {
			return err
		}
		return unless(pod.UID != former.UID && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready, pod.Status)
	})
	r.awaitStatus(t, former.Name+" to be up", func(s status) error {
		return unless(s.node(former.Name).GetState() == kaisov1.NodeState_NODE_STATE_UP, s.Nodes)
	})
}

func (r *release) podMoves(t *testing.T) {
	const mover = "kv-cloud-0"
	before, former := r.status(t), r.pod(t, mover)
	witness := func() string { return filepath.Join(r.Path(namespace, mover, "/var/lib/kaiso/cache-0"), "witness") }
	rig.Must(t, os.WriteFile(witness(), nil, 0o600))
	r.MovePod(namespace, mover)
	r.awaitBack(t, former)
	r.awaitCalm(t)
	if _, err := os.Stat(witness()); !os.IsNotExist(err) {
		t.Errorf("the cache disk is not blank: %v", err)
	}
	after := r.status(t)
	if len(after.Nodes) != 3 || after.id(mover) != before.id(mover) || len(after.replicasOn(mover)) != 4 ||
		!slices.Equal(after.replicasOn(mover), before.replicasOn(mover)) {
		t.Errorf("it was node %s with %v, and is node %s with %v", before.id(mover), before.replicasOn(mover), after.id(mover), after.replicasOn(mover))
	}
}

func (r *release) secondDrainWaits(t *testing.T) {
	first, second := r.pod(t, "kv-metal-0"), r.pod(t, "kv-cloud-1")
	drain := func(pod *corev1.Pod) {
		// kubectl would wait by itself, but in steps of 5 seconds.
		r.kubectl(t, "wait", "pdb/kv-agents", "--for=jsonpath={.status.disruptionsAllowed}=1", patience)
		r.kubectl(t, "drain", pod.Spec.NodeName, "--delete-emptydir-data", patience)
	}
	drain(first)
	// Its data is on that machine, so it stays away.
	r.awaitCluster(t, v1alpha1.ConditionDisruptable, v1alpha1.ReasonNodeStranded, first.Name, first.Spec.NodeName, "pending")
	if err := r.Client.SubResource("eviction").Create(t.Context(), second, &policyv1.Eviction{}); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("a second eviction gave %v", err)
	}
	r.kubectl(t, "uncordon", first.Spec.NodeName)
	drain(second)
	r.kubectl(t, "uncordon", second.Spec.NodeName)
	r.awaitBack(t, second)
}

func (r *release) lostNodeIsReplaced(t *testing.T) {
	lost, before := r.pod(t, "kv-metal-0"), r.status(t)
	r.LoseNode(lost.Spec.NodeName)
	r.awaitCluster(t, v1alpha1.ConditionReady, v1alpha1.ReasonNodeStranded, lost.Name, "does not answer")
	// Kubernetes does the second by itself, a minute after the first.
	r.kubectl(t, "delete", "node", lost.Spec.NodeName)
	r.kubectl(t, "delete", "pod", lost.Name, "--force", "--wait=false", "--ignore-not-found")
	r.awaitCluster(t, v1alpha1.ConditionReady, v1alpha1.ReasonNodeStranded, lost.Spec.NodeName, "pending", "kubectl annotate pod kv-metal-0 kaiso.dev/replace=true")

	r.kubectl(t, "annotate", "pod", lost.Name, "kaiso.dev/replace=true")
	r.awaitStatus(t, "a new node to be filled", func(s status) error {
		return unless(s.node(lost.Name) == nil && len(s.replicasOn("kv-metal-1")) == 4 && s.id("kv-metal-1") != before.id(lost.Name), s.Shards)
	})
	r.awaitGone(t, "pods,pvc", lost.Name)
	r.addMachine(t, "storage-4", "zone-b")
}

func (r *release) shrinkAndGrow(t *testing.T) {
	const fourth = "kv-metal-2"
	scale := func(metalNodes int) {
		r.metalNodes = metalNodes
		r.helm(t, "upgrade", "--set=operator.upgradeCRDs=false")
	}
	scale(2)
	r.awaitCalm(t)
	pod, id := r.pod(t, fourth), r.status(t).id(fourth)

	// This keyspace's only copy may be nowhere else, which holds the drain in its middle.
	r.apply(t, document("TierPolicy", "name: anchor",
		"keyspaceSelector: {matchLabels: {anchored: 'true'}}, placement: {nodeSelector: {matchLabels: {kaiso.dev/name: "+fourth+"}}}"))
	r.awaitStatus(t, "the policy", func(s status) error { return unless(len(s.Policies) == 2, s.Policies) })
	r.apply(t, document("Keyspace", "name: lone, labels: {anchored: 'true'}", "replicas: 1"))
	r.await(t, "Keyspace", "lone", v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	lone := r.keyspace(t, "lone")
	_, err := lone.Put(t.Context(), []byte("only"), []byte("copy"))
	rig.Must(t, err)

	scale(1)
	r.awaitCluster(t, v1alpha1.ConditionProgressing, v1alpha1.ReasonDraining, fourth, "keyspace lone waits")
	scale(2)
	r.awaitCalm(t)
	if node := r.status(t).node(fourth); node.GetNode().GetNodeId() != id || node.Draining || r.pod(t, fourth).UID != pod.UID {
		t.Fatalf("the node that was taken back is %v", node)
	}

	scale(1)
	r.awaitCluster(t, v1alpha1.ConditionProgressing, v1alpha1.ReasonDraining, fourth, "keyspace lone waits")
	r.kubectl(t, "delete", "tierpolicy", "anchor")
	r.awaitGone(t, "pods,pvc", fourth)
	if entry, err := lone.Get(t.Context(), []byte("only")); err != nil || string(entry.Value) != "copy" {
		t.Fatalf("got %q, %v", entry.Value, err)
	}

	// The only free machine is the one whose host path still holds the retired node's folder.
	scale(2)
	r.awaitCalm(t)
	after := r.status(t)
	if next := after.id("kv-metal-3"); len(after.Nodes) != 4 || next == "" || next == id || r.pod(t, "kv-metal-3").Spec.NodeName != pod.Spec.NodeName {
		t.Errorf("after node %s was retired, the nodes are %v", id, after.Nodes)
	}
}
