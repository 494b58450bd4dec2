package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// managedLabel marks the policies that come from resources. One whose resource is gone is deleted, which needs no
// finalizer, and so holds up no deletion once the operator is uninstalled.
const managedLabel = "kaiso.dev/managed"

// Keyspace reads a resource as `kaiso apply` would.
func Keyspace(keyspace *v1alpha1.Keyspace) (*kaisov1.Resource, error) {
	return read("Keyspace", keyspace.Name, keyspace.Labels, keyspace.Spec)
}

// TierPolicy reads a resource as `kaiso apply` would.
func TierPolicy(policy *v1alpha1.TierPolicy) (*kaisov1.Resource, error) {
	return read("TierPolicy", policy.Name, map[string]string{managedLabel: "true"}, policy.Spec)
}

func read(kind, name string, labels map[string]string, spec any) (*kaisov1.Resource, error) {
	text, err := json.Marshal(map[string]any{
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": kind, "metadata": map[string]any{"name": name, "labels": labels}, "spec": spec,
	})
	if err != nil {
		return nil, err
	}
	resources, err := resource.Read(name, bytes.NewReader(text))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), name+":1: "))
	}
	return resources[0], nil
}

// Stored tells whether applying a resource would change nothing.
func Stored(status *kaisov1.GetStatusResponse, wanted *kaisov1.Resource) bool {
	if policy := wanted.GetTierPolicy(); policy != nil {
		return slices.ContainsFunc(status.Policies, func(stored *kaisov1.TierPolicy) bool { return proto.Equal(stored, policy) })
	}
	keyspace := proto.CloneOf(wanted.GetKeyspace())
	stored := FindKeyspace(status, keyspace.Name).GetKeyspace()
	keyspace.Replicas = cmp.Or(keyspace.Replicas, stored.GetReplicas())
	if len(keyspace.InitialSplits) == 0 && keyspace.InitialShards == 0 {
		keyspace.InitialSplits, keyspace.InitialShards = stored.GetInitialSplits(), stored.GetInitialShards()
	}
	return proto.Equal(stored, keyspace)
}

// Orphans returns the policies that came from resources other than the named ones.
func Orphans(status *kaisov1.GetStatusResponse, resources []string) (names []string) {
	for _, policy := range status.Policies {
		if policy.Labels[managedLabel] != "" && !slices.Contains(resources, policy.Name) {
			names = append(names, policy.Name)
		}
	}
	return names
}

// DescribeKeyspace fills in the figures of a stored keyspace, and says whether it is ready.
func DescribeKeyspace(status *kaisov1.GetStatusResponse, keyspace *v1alpha1.Keyspace) Verdict {
	record := FindKeyspace(status, keyspace.Name)
	shards := shardsOf(status, record)
	keyspace.Status.Replicas, keyspace.Status.Shards = int32(record.Keyspace.Replicas), int32(len(shards))
	for _, usage := range status.Usage {
		if usage.KeyspaceId == record.Id {
			keyspace.Status.Size = size.Bytes(usage.LogicalBytes).String()
		}
	}
	if len(shards) == 0 {
		why := "it has no shards yet"
		for _, problem := range status.Problems {
			if strings.HasPrefix(problem, "keyspace "+keyspace.Name+" ") {
				why = problem
			}
		}
		return no(v1alpha1.ReasonShardsUnavailable, "%s", why)
	}
	for _, shard := range shards {
		if shard.LeaderNodeId == "" {
			return no(v1alpha1.ReasonShardsUnavailable, "%s: %s", title(shard), shard.Problem)
		}
	}
	return yes(v1alpha1.ReasonServing, "every shard has a leader")
}

// DescribePolicy fills in the rollout of a stored policy, and says whether it is in force.
func DescribePolicy(status *kaisov1.GetStatusResponse, policy *v1alpha1.TierPolicy) Verdict {
	i := slices.IndexFunc(status.Rollouts, func(rollout *kaisov1.RolloutStatus) bool { return rollout.Policy == policy.Name && !rollout.Deleted })
	if i < 0 {
		policy.Status.Rollout = nil
		return no(v1alpha1.ReasonRollingOut, "the rollout has not begun")
	}
	rollout := status.Rollouts[i]
	policy.Status.Rollout = &v1alpha1.Rollout{
		Waves: int32(rollout.Waves), Nodes: int32(rollout.Nodes), UpdatedNodes: int32(rollout.UpdatedNodes), TrialNodes: int32(rollout.TrialNodes),
	}
	switch {
	case rollout.State == kaisov1.RolloutState_ROLLOUT_STATE_HALTED:
		return no(v1alpha1.ReasonHalted, "%s", rollout.Reason)
	case rollout.State == kaisov1.RolloutState_ROLLOUT_STATE_ROLLED_BACK:
		return no(v1alpha1.ReasonRolledBack, "%s", cmp.Or(rollout.Reason, "the nodes follow its previous form"))
	case rollout.State != kaisov1.RolloutState_ROLLOUT_STATE_COMPLETE:
		return no(v1alpha1.ReasonRollingOut, "%s", cmp.Or(rollout.Reason, "some nodes have yet to get it"))
	case len(rollout.Unmet) > 0:
		return no(v1alpha1.ReasonUnmet, "%s", strings.Join(rollout.Unmet, "; "))
	}
	return yes(v1alpha1.ReasonRolledOut, "every node that is up has it")
}

// Bind returns the cluster of a resource: the one that it names, or else the one that it has had, or else the only one.
func Bind(named, had string, clusters []string) (cluster string, refusal Verdict) {
	switch {
	case named != "" && !slices.Contains(clusters, named):
		return "", no(v1alpha1.ReasonNoCluster, "this namespace has no KaisoCluster %.64q", named)
	case named != "":
		return named, Verdict{}
	case slices.Contains(clusters, had):
		return had, Verdict{}
	case had != "":
		return "", no(v1alpha1.ReasonNoCluster, "its KaisoCluster %q is gone: create it again, or name another in the annotation %s", had, v1alpha1.ClusterAnnotation)
	case len(clusters) == 1:
		return clusters[0], Verdict{}
	case len(clusters) == 0:
		return "", no(v1alpha1.ReasonNoCluster, "this namespace has no KaisoCluster")
	}
	return "", no(v1alpha1.ReasonNoCluster, "this namespace has several KaisoClusters: name one in the annotation %s", v1alpha1.ClusterAnnotation)
}
