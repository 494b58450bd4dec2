package plan

import (
	"cmp"
	"fmt"
	"slices"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// ready holds while every wanted node is up and every shard is served.
func (s survey) ready() Verdict {
	if !s.sees() {
		return s.blind
	}
	for _, m := range s.Roster.Members {
		if absence := s.whyAbsent(m); m.counts() && absence.Reason != "" {
			return absence
		}
	}
	for _, shard := range s.Status.Shards {
		if shard.LeaderNodeId == "" {
			return no(v1alpha1.ReasonShardsUnavailable, "%s: %s", title(shard), shard.Problem)
		}
	}
	if first := FindKeyspace(s.Status, routing.DefaultKeyspace); first != nil && len(shardsOf(s.Status, first)) == 0 {
		return no(v1alpha1.ReasonShardsUnavailable, "keyspace %s has no shards yet", routing.DefaultKeyspace)
	}
	return yes(v1alpha1.ReasonServing, "every node is up, and every shard has a leader")
}

// calm holds while any one agent may stop.
func (s survey) calm() Verdict {
	if !s.sees() {
		return s.blind
	}
	for _, m := range s.Roster.Members {
		if absence := s.whyAbsent(m); absence.Reason != "" {
			return absence
		}
		// Reports take a moment to show that a node which has just come back is behind.
		if s.Now.Sub(s.Pods[m.Name].ReadySince) < s.MinReady {
			return no(v1alpha1.ReasonNodeStarting, "%s has been ready for less than %s", m.Name, s.MinReady)
		}
	}
	// A sick node's replicas may be unable to write, and yet lag in nothing until they are asked to.
	for _, node := range s.Status.Nodes {
		if node.Sickness != "" && node.Replicas > 0 {
			return no(v1alpha1.ReasonShardsDegraded, "%s holds replicas, and is sick: %s", node.Node.Name, node.Sickness)
		}
	}
	wanted := map[uint64]int{}
	for _, record := range s.Status.Keyspaces {
		wanted[record.Id] = int(record.Keyspace.Replicas)
	}
	for _, shard := range s.Status.Shards {
		if flaw := flawOf(shard, wanted[shard.KeyspaceId]); flaw != "" {
			return no(v1alpha1.ReasonShardsDegraded, "%s %s", title(shard), flaw)
		}
	}
	return yes(v1alpha1.ReasonHealthy, "every shard has all of its replicas")
}

func flawOf(shard *kaisov1.ShardStatus, wanted int) string {
	if shard.LeaderNodeId == "" {
		return "has " + cmp.Or(shard.Problem, "no leader")
	}
	for _, member := range shard.Members {
		switch {
		case member.Problem != "":
			return "has a replica that does not work: " + member.Problem
		case member.Learner:
			return "has a replica that is being filled"
		case member.Lagging:
			return "has a replica that is catching up"
		}
	}
	if len(shard.Members) < wanted {
		return fmt.Sprintf("has %d of %d replicas", len(shard.Members), wanted)
	}
	return ""
}

// whyAbsent gives no reason for a member that serves.
func (s survey) whyAbsent(m Member) Verdict {
	pod, exists := s.Pods[m.Name]
	state := cmp.Or(pod.Trouble, "its pod is starting")
	switch {
	case !exists:
		state = "it has no pod"
	case pod.Terminating:
		state = cmp.Or(pod.Trouble, "its pod is stopping")
	case !pod.ReadySince.IsZero() && s.up(m):
		return Verdict{}
	case !pod.ReadySince.IsZero():
		state = "its agent runs, but is not in touch with etcd"
	}
	switch {
	case len(s.nodes[m.Name]) == 0:
		return no(v1alpha1.ReasonNodeStarting, "%s has not joined: %s", m.Name, state)
	case pod.Stranded:
		return no(v1alpha1.ReasonNodeStranded, "%s last ran on the machine %s, and cannot run now: %s. "+
			"If its volumes are gone for good, run: kubectl annotate pod %[1]s %[4]s=true", m.Name, m.Machine, state, v1alpha1.ReplaceAnnotation)
	}
	return no(v1alpha1.ReasonNodeDown, "%s is down: %s", m.Name, state)
}

func title(shard *kaisov1.ShardStatus) string {
	return fmt.Sprintf("shard %d of keyspace %s", shard.ShardId, shard.Keyspace)
}

// FindKeyspace returns the keyspace that has a name now, or nil.
func FindKeyspace(status *kaisov1.GetStatusResponse, name string) *kaisov1.KeyspaceRecord {
	for _, record := range status.Keyspaces {
		if record.Keyspace.Name == name && record.PurgeAt == nil {
			return record
		}
	}
	return nil
}

func shardsOf(status *kaisov1.GetStatusResponse, record *kaisov1.KeyspaceRecord) []*kaisov1.ShardStatus {
	return slices.DeleteFunc(slices.Clone(status.Shards), func(shard *kaisov1.ShardStatus) bool { return shard.KeyspaceId != record.Id })
}
