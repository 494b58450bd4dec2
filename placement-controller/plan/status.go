package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Status sets what is wanted beside what is reported.
func Status(c Cluster) *kaisov1.GetStatusResponse {
	v := newSurvey(c)
	status := &kaisov1.GetStatusResponse{
		ClusterId: c.Record.GetClusterId(), FeatureLevel: c.Record.GetFeatureLevel(), Keyspaces: c.keptKeyspaces(), Policies: byKey(c.Policies),
		Nodes: v.nodeStatuses(), SchemesPaused: c.Control.GetPaused(), Rebuild: v.rebuild(),
	}
	status.Usage = v.usage(status.Keyspaces)
	for _, keyspace := range status.Keyspaces {
		if len(v.byKeyspace[keyspace.Id]) == 0 && !deleted(keyspace) {
			if reason := v.whyNotFounded(keyspace); reason != "" {
				status.Problems = append(status.Problems, fmt.Sprintf("keyspace %s has no shards: %s", keyspace.Keyspace.Name, reason))
			}
		}
		if slices.ContainsFunc(v.byKeyspace[keyspace.Id], v.held) {
			status.Problems = append(status.Problems, fmt.Sprintf(
				"etcd was restored, and keyspace %s has more replicas than the %d on record: the rest go in %s, unless a higher count is applied",
				keyspace.Keyspace.Name, keyspace.Keyspace.Replicas, v.holdLeft().Round(time.Second)))
		}
		if wait := c.purgeWait(keyspace); c.pastGrace(keyspace) && wait > 0 {
			status.Problems = append(status.Problems, fmt.Sprintf(
				"keyspace %s (ID %d) is past its grace period by this controller's clock, and will be purged in %s: `kaiso keyspace undelete` keeps it",
				keyspace.Keyspace.Name, keyspace.Id, wait.Round(time.Second)))
		}
	}
	status.Problems = append(status.Problems, quotaProblems(status.Keyspaces)...)
	if len(c.Shards) >= maxShards {
		status.Problems = append(status.Problems, fmt.Sprintf("no shard splits, since a cluster holds at most %d", maxShards))
	}
	for _, s := range v.shards {
		status.Shards = append(status.Shards, v.shardStatus(s))
	}
	return status
}

// NodeStatus is one node's part of Status.
func NodeStatus(c Cluster, node Node) *kaisov1.NodeStatus {
	v := newSurvey(c)
	return v.nodeStatuses()[v.site(node.NodeId).index]
}

func (v *survey) nodeStatuses() (statuses []*kaisov1.NodeStatus) {
	for _, n := range v.sites {
		status := &kaisov1.NodeStatus{
			Node: n.NodeRecord, State: kaisov1.NodeState_NODE_STATE_DOWN, Storage: n.Report.GetStorage(),
			WantedSchemeVersion: n.Scheme.GetVersion(), SchemePaused: n.History.GetPaused(), Policy: v.rules.NodePolicy(n.Node),
			Problems: slices.Concat(n.Report.GetProblems(), v.rules.Unmet(n.Node)),
			Draining: n.draining, Sickness: n.Report.GetSickness(), FeatureLevel: n.Report.GetFeatureLevel(), Calls: n.Report.GetCalls(),
		}
		if n.Live {
			status.State = kaisov1.NodeState_NODE_STATE_UP
		}
		statuses = append(statuses, status)
	}
	for _, s := range v.shards {
		for _, m := range s.members {
			if m.site.index >= 0 {
				statuses[m.site.index].Replicas++
				statuses[m.site.index].ReplicaBytes += m.report.GetBytes()
			}
		}
		if s.leader != nil {
			statuses[s.leader.index].Leaders++
		}
	}
	return statuses
}

func (v *survey) shardStatus(s *shard) *kaisov1.ShardStatus {
	status := &kaisov1.ShardStatus{
		Keyspace: s.keyspace.Keyspace.Name, KeyspaceId: s.KeyspaceId, ShardId: s.ShardId, Epoch: s.Epoch, Start: s.Start, End: s.End,
		Bytes: s.bytes, CallsPerSecond: s.lead.GetCallsPerSecond(), OversizedGroup: s.lead.GetOversizedGroup(),
		Step: v.Step(s.ShardPlan), Problem: cmp.Or(s.whyNoLeader(), s.whyNotRepaired(), v.whyStuck(s), v.whyNotSplit(s)),
		Scrub: s.Scrub, Scrubbing: s.Record.ScrubId != 0,
	}
	if s.leader != nil {
		status.LeaderNodeId = s.leader.NodeId
	}
	for _, m := range s.members {
		line := &kaisov1.MemberStatus{NodeId: m.NodeId, ReplicaId: m.ReplicaId, Learner: m.Learner, Lagging: m.lagging, Problem: m.problem()}
		if applied := m.report.GetAppliedIndex(); m.lagging {
			line.LagEntries = max(s.lead.AppliedIndex, applied) - applied
		}
		status.Members = append(status.Members, line)
		if m.votes() {
			status.ReplicaNodeIds = append(status.ReplicaNodeIds, m.NodeId)
		}
	}
	return status
}

func (m member) problem() string {
	switch {
	case !m.site.Live:
		return "the node is " + m.site.whyUnfit()
	case m.report == nil && m.votes():
		return "not started yet"
	case m.report.GetLost():
		return "lost: " + cmp.Or(m.report.Problem, "its files are gone")
	case m.report.GetProblem() != "":
	case m.finding != nil:
		return m.finding.Problem
	case m.report.GetDamage() != "":
		return "corrupt: " + m.report.Damage
	}
	return m.report.GetProblem()
}

func (s *shard) whyNoLeader() string {
	if s.leader != nil {
		return ""
	}
	var reasons []string
	for _, m := range s.members {
		if problem := m.problem(); problem != "" {
			reasons = append(reasons, m.site.Name+": "+problem)
		}
	}
	return fmt.Sprintf("no leader (%s)", cmp.Or(strings.Join(reasons, "; "), "an election is under way"))
}

// whyStuck tells of a replica that the shard needs, and that no node can take.
func (v *survey) whyStuck(s *shard) string {
	shortage := v.shortage(s)
	if shortage == "" || !s.idle() || !v.hopeless(s) && slices.ContainsFunc(v.sites, func(n *site) bool { return v.canHost(s, n) }) {
		return ""
	}
	if failed := s.FailedNodeIds; len(failed) > 0 && v.resting(s) {
		return fmt.Sprintf("%s, and a learner on %s could not be filled: it will be tried again", shortage, v.site(failed[len(failed)-1]).Name)
	}
	if v.rules.placements[s.KeyspaceId] != nil {
		return shortage + ", and no other node can take a replica: add one that is well, has room and is allowed by the keyspace's policy"
	}
	return shortage + ", and no other node can take a replica: add one that is well and has room"
}

func (v *survey) whyNotSplit(s *shard) string {
	if len(s.lead.GetSplitKey()) == 0 || !v.Now.Before(s.SplitAfter.AsTime()) {
		return ""
	}
	return "a split was not carried out, as when the leader's node is full: it will be tried again"
}
