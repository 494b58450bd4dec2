package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/admin"
	"kaiso.dev/kaiso/operator/internal/agentconfig"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// +kubebuilder:rbac:namespace=system,groups="",resources=pods,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:namespace=system,groups="",resources=persistentvolumeclaims,verbs=list;create;patch;delete
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get

const (
	// handOverWithin bounds the moving of one node's leaders. A stopping agent hands on those that are left.
	handOverWithin = 30 * time.Second
	// handoversAtOnce is the controller's limit of steps on one node.
	handoversAtOnce = 8
)

// act takes a plan's steps. One that fails holds up no other.
func (r *round) act(ctx context.Context, p plan.Plan) error {
	var claims corev1.PersistentVolumeClaimList
	if err := r.List(ctx, &claims, client.InNamespace(r.cluster.Namespace), client.MatchingLabels(r.cluster.Select(workload.Agent))); err != nil {
		return err
	}
	claimsOf := map[string][]corev1.PersistentVolumeClaim{}
	for _, claim := range claims.Items {
		member := claim.Labels[workload.MemberLabel]
		claimsOf[member] = append(claimsOf[member], claim)
	}
	var faults []error
	for _, m := range p.Run {
		faults = append(faults, r.runNode(ctx, m, claimsOf[m.Name]))
	}
	for _, m := range p.Stop {
		faults = append(faults, r.deletePod(ctx, m))
	}
	for _, m := range p.Discard {
		faults = append(faults, r.discard(ctx, m, claimsOf[m.Name]))
	}
	r.command(ctx, p)
	// A restart waits for all else. If a claim could not grow, it would give the agent more than there is.
	if err := errors.Join(faults...); err != nil || p.Restart == nil {
		return err
	}
	return r.restart(ctx, *p.Restart)
}

func (r *round) runNode(ctx context.Context, m plan.Member, claims []corev1.PersistentVolumeClaim) error {
	node, pod := r.cluster.Node(r.roster.Pool(m), m), r.pods[m.Name]
	var faults []error
	for _, wanted := range node.Claims {
		switch i := slices.IndexFunc(claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == wanted.Name }); {
		case i < 0:
			if err := r.Create(ctx, wanted); err != nil {
				return err
			}
		case claims[i].DeletionTimestamp != nil && pod == nil:
			return nil // A new pod would keep the claim from going.
		default:
			faults = append(faults, r.updateClaim(ctx, &claims[i], wanted))
		}
	}
	switch {
	case pod == nil:
		faults = append(faults, r.Create(ctx, node.Place(r.roster.Roster, m)))
	case pod.Spec.NodeName != "" && pod.Annotations[workload.ZoneAnnotation] == "":
		faults = append(faults, r.tellZone(ctx, pod))
	}
	return errors.Join(faults...)
}

func (r *round) updateClaim(ctx context.Context, claim, wanted *corev1.PersistentVolumeClaim) error {
	before := claim.DeepCopy()
	if adopt(claim, wanted.OwnerReferences); !equality.Semantic.DeepEqual(before, claim) {
		// The deletion policy goes alone, since a class may refuse to expand a claim.
		return r.Patch(ctx, claim, client.MergeFrom(before))
	}
	if claim.Spec.Resources.Requests.Storage().Cmp(*wanted.Spec.Resources.Requests.Storage()) >= 0 {
		return nil
	}
	claim.Spec.Resources = wanted.Spec.Resources
	return r.Patch(ctx, claim, client.MergeFrom(before))
}

func (r *round) tellZone(ctx context.Context, pod *corev1.Pod) error {
	var machine corev1.Node
	if err := r.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &machine); err != nil {
		return client.IgnoreNotFound(err)
	}
	before := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, workload.ZoneAnnotation, cmp.Or(machine.Labels[corev1.LabelTopologyZone], agentconfig.NoZone))
	return client.IgnoreNotFound(r.Patch(ctx, pod, client.MergeFrom(before)))
}

// restart looks at the cluster again once the leaders have moved, since that takes a while.
func (r *round) restart(ctx context.Context, m plan.Member) error {
	handovers := plan.Handovers(r.session.Status, m)
	if moved := r.handOver(ctx, handovers); moved > 0 {
		r.note(r.cluster.KaisoCluster, "HandedOver", "%s has handed on %d of its %d leaderships", m.Name, moved, len(handovers))
	}
	view, err := r.look(ctx)
	if err != nil {
		return err
	}
	if again := plan.Decide(view).Restart; again == nil || again.Name != m.Name {
		return nil
	}
	r.note(r.cluster.KaisoCluster, "Restarting", "restarting %s, with %d leaderships left to hand on", m.Name, len(plan.Handovers(view.Status, m)))
	return r.deletePod(ctx, m)
}

func (r *round) handOver(ctx context.Context, handovers []plan.Handover) int32 {
	ctx, cancel := context.WithTimeout(ctx, handOverWithin)
	defer cancel()
	var (
		moves errgroup.Group
		moved atomic.Int32
	)
	moves.SetLimit(handoversAtOnce)
	for _, handover := range handovers {
		moves.Go(func() error {
			for {
				response, err := r.session.MoveLeader(ctx, &kaisov1.MoveLeaderRequest{ShardId: handover.ShardID, NodeId: handover.ToNodeID})
				if err != nil {
					return err
				}
				if response.Pending == "" {
					moved.Add(1)
					return nil
				}
			}
		})
	}
	_ = moves.Wait() // A refusal, as by a policy's leaderZone, leaves that shard to the agent.
	return moved.Load()
}

func (r *round) deletePod(ctx context.Context, m plan.Member) error {
	pod := r.pods[m.Name]
	options := []client.DeleteOption{client.Preconditions{UID: &pod.UID}}
	// A machine that is gone confirms nothing. Not waiting is safe only for a name that is never used again.
	if m.State == plan.Retiring && workload.Observe(pod, time.Now()).Stranded {
		options = append(options, client.GracePeriodSeconds(0))
	}
	return client.IgnoreNotFound(r.Delete(ctx, pod, options...))
}

func (r *round) discard(ctx context.Context, m plan.Member, claims []corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		if err := r.Delete(ctx, &claim); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	roster := r.roster.Roster
	roster.Members = slices.DeleteFunc(slices.Clone(roster.Members), func(other plan.Member) bool { return other.Name == m.Name })
	r.note(r.cluster.KaisoCluster, "Retired", "%s has left the cluster, and its claims are deleted", m.Name)
	return r.saveRoster(ctx, roster)
}

// command makes a plan's calls. A refusal is no fault of the operator's, and the next round asks again.
func (r *round) command(ctx context.Context, p plan.Plan) {
	tell := func(node *kaisov1.NodeRecord, reason, verb string, err error) {
		if err != nil {
			r.warn(r.cluster.KaisoCluster, v1alpha1.ReasonRefused, fmt.Sprintf("%s could not be %s: %s", node.Name, verb, admin.Explain(err)))
		} else {
			r.note(r.cluster.KaisoCluster, reason, "%s (node %s) is %s", node.Name, node.NodeId, verb)
		}
	}
	for _, node := range p.Drain {
		_, err := r.session.DrainNode(ctx, &kaisov1.DrainNodeRequest{NodeId: node.NodeId})
		tell(node, "DrainStarted", "set to drain", err)
	}
	for _, node := range p.Undrain {
		_, err := r.session.DrainNode(ctx, &kaisov1.DrainNodeRequest{NodeId: node.NodeId, Undrain: true})
		tell(node, "DrainStopped", "taken back", err)
	}
	for _, node := range p.Remove {
		_, err := r.session.RemoveNode(ctx, &kaisov1.RemoveNodeRequest{NodeId: node.NodeId})
		tell(node, "NodeRemoved", "removed", err)
	}
}
