package plan

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// emptyWeight is added to each replica's bytes, so that small shards spread by their number.
const emptyWeight = 64 * size.MiB

// survey joins what is wanted with what is reported, and keeps the totals current as a planner adds to changes.
type survey struct {
	Cluster
	changes Changes
	sites   []*site // The registered nodes, by name.
	byID    map[string]*site
	rules   Rules
	// homes are by the policy that places a keyspace, or nil for none. They are filled on first use.
	homes map[*rule]*homes
	// shards are those of the kept keyspaces, by keyspace and range.
	shards     []*shard
	byKeyspace map[uint64][]*shard
	// restored is the result of restoredAt.
	restored time.Time
	// reportedKeyspaces is filled on first use.
	reportedKeyspaces map[uint64]bool
	// The learners being filled, and the other steps under way.
	fills, steps int
	// rebuilding keeps the rest of the round from starting a learner.
	rebuilding bool
}

// site is a node and what it carries, as it will be once the steps under way are done.
type site struct {
	Node
	index             int // In sites, or -1.
	draining, removed bool
	capacity, room    float64 // In bytes, like weight.
	weight            float64
	// fastRoom is what its fast tiers have left beside the warm shards that it leads, and may be below 0.
	// fastPromised is what those may take for which it is filling a learner.
	fastRoom, fastPromised float64
	leaders                int
	fillsIn, fillsOut      int
	steps                  int
}

type shard struct {
	*kaisov1.ShardPlan
	*kaisov1.ShardDescriptor
	*homes
	index    int // In shards.
	keyspace *kaisov1.KeyspaceRecord
	members  []member
	// leader is nil while no live node says that it leads. lead is its report.
	leader    *site
	lead      *kaisov1.ShardReport
	bytes     uint64
	hot, warm bool
	// current is the result of led.
	current bool
	// changed is set once this round has planned for the shard.
	changed bool
}

type member struct {
	*kaisov1.Member
	site   *site
	report *kaisov1.ShardReport // Nil until it reports.
	// lagging is the leader's word.
	lagging bool
	// These three repeat the records, which every pass would otherwise fetch from all over memory.
	voter, running, reportsDamage bool
	finding                       *kaisov1.ScrubFinding // Nil unless the last scrub has found fault with it.
}

func newSurvey(c Cluster) *survey {
	v := &survey{
		Cluster: c, restored: c.restoredAt(), rules: c.placementRules(),
		byID: map[string]*site{}, homes: map[*rule]*homes{}, byKeyspace: map[uint64][]*shard{},
	}
	for i, node := range c.SortedNodes() {
		v.sites = append(v.sites, v.site(node.NodeId))
		v.sites[i].index = i
	}
	plans := map[uint64][]*kaisov1.ShardPlan{}
	for _, plan := range c.Shards {
		id := plan.Record.GetShard().GetKeyspaceId()
		plans[id] = append(plans[id], plan)
	}
	// Shards are made in the order in which planners walk them, since a large survey mostly waits for memory.
	for _, keyspace := range c.keptKeyspaces() {
		var shards []*shard
		for _, plan := range slices.SortedFunc(slices.Values(plans[keyspace.Id]), byRange) {
			shards = append(shards, v.newShard(plan))
		}
		if len(shards) > 0 {
			v.byKeyspace[keyspace.Id], v.shards = shards, append(v.shards, shards...)
		}
	}
	v.gradeHeat()
	for i, s := range v.shards {
		s.index = i
		v.tally(s, 1)
	}
	return v
}

func byRange(a, b *kaisov1.ShardPlan) int {
	first, second := a.Record.Shard, b.Record.Shard
	return cmp.Or(bytes.Compare(first.Start, second.Start), cmp.Compare(first.ShardId, second.ShardId))
}

// site also answers for a node that is not registered, as one that is down.
func (v *survey) site(id string) *site {
	if n := v.byID[id]; n != nil {
		return n
	}
	plan := v.NodePlans[id]
	n := &site{Node: v.Nodes[id], index: -1, draining: plan.GetDraining(), removed: plan.GetRemoved()}
	if n.NodeRecord == nil {
		n.NodeRecord = &kaisov1.NodeRecord{NodeId: id, Name: cmp.Or(plan.GetName(), id)}
	}
	// Peers cannot reach a node until its address is in the assignment.
	if plan != nil {
		for _, tier := range n.Tiers() {
			if tier.Role != "cache" {
				capacity := costmodel.CapacityInUse(tier)
				n.capacity += float64(capacity)
				// Cached copies count as room, since data takes their space back.
				n.room += max(0, float64(capacity+tier.CacheBytes)-float64(tier.UsedBytes))
			}
		}
	}
	v.byID[id] = n
	return n
}

func (v *survey) newShard(plan *kaisov1.ShardPlan) *shard {
	descriptor := plan.Record.Shard
	s := &shard{
		ShardPlan: plan, ShardDescriptor: descriptor, homes: v.homesOf(descriptor.KeyspaceId),
		keyspace: v.Keyspaces[descriptor.KeyspaceId], members: make([]member, 0, len(descriptor.Members)),
	}
	var term uint64
	for _, listed := range descriptor.Members {
		m := member{Member: listed, site: v.site(listed.NodeId), finding: findingOf(plan, listed.ReplicaId)}
		// A replica that could not be opened may not know its own ID.
		if report := m.site.Replicas[s.ShardId]; report.GetReplicaId() == listed.ReplicaId || report.GetReplicaId() == 0 {
			m.report = report
		}
		m.voter, m.reportsDamage = !listed.Learner, m.report.GetDamage() != ""
		m.running = m.report != nil && !m.report.Lost && m.report.Problem == ""
		// A candidate's term proves nothing: it may have stopped before anyone heard of it.
		if m.report.GetLeading() {
			term = max(term, m.report.Term)
		}
		s.bytes = max(s.bytes, m.report.GetBytes())
		s.members = append(s.members, m)
	}
	for _, m := range s.members {
		// One that is cut off may not have heard yet of its successor.
		if m.site.Live && m.report.GetLeading() && m.report.Term == term {
			s.leader, s.lead, s.bytes = m.site, m.report, m.report.Bytes
		}
	}
	for i, m := range s.members {
		s.members[i].lagging = slices.Contains(s.lead.GetLaggingReplicaIds(), m.ReplicaId)
	}
	s.current = s.lead.GetShard().GetEpoch() == s.Epoch
	return s
}

// tally adds a shard to the totals, or with a sign of -1 takes it out.
func (v *survey) tally(s *shard, sign int) {
	weight, order := float64(sign)*s.weight(), s.Record.Order
	for _, m := range s.members {
		if m.NodeId != s.LeavingNodeId && m.NodeId != order.GetRemoveNodeId() {
			m.site.weight += weight
		}
	}
	if id := order.GetAddLearnerNodeId(); id != "" {
		v.site(id).weight += weight
	}
	// A shard without a leader gets nowhere, and must not hold up the others.
	if s.leader == nil {
		return
	}
	leader := s.leader
	if id := order.GetLeaderNodeId(); id != "" {
		leader = v.site(id)
	}
	leader.leaders += sign
	leader.fastRoom -= float64(sign) * s.fastBytes()
	if id := cmp.Or(order.GetAddLearnerNodeId(), order.GetPromoteNodeId()); id != "" {
		v.fills += sign
		v.site(id).fillsIn += sign
		v.site(id).room -= float64(sign) * float64(s.bytes)
		v.site(id).fastPromised += float64(sign) * s.fastBytes()
		s.leader.fillsOut += sign
	} else if order != nil && !v.overdue(s, stepTimeout) {
		v.steps += sign
		s.leader.steps += sign
	}
}

// fit tells whether the node may be given a replica or a leadership.
func (n *site) fit() bool { return n.Live && !n.Sick() && !n.draining && n.capacity > 0 }

// share is how full the node would be with more weight.
func (n *site) share(more float64) float64 { return (n.weight + more) / max(n.capacity, 1) }

func (s *shard) weight() float64 { return float64(s.bytes) + float64(emptyWeight) }

func (s *shard) wanted() int { return int(s.keyspace.Keyspace.GetReplicas()) }

func (s *shard) working() int { return count(s.members, member.works) }

// led tells whether the shard has a leader whose report is of the descriptor on record.
func (s *shard) led() bool { return s.current }

// idle tells whether the shard can take an order, and has no change of members to finish.
func (s *shard) idle() bool {
	return s.led() && !s.changed && s.Record.Order == nil && s.LeavingNodeId == "" &&
		count(s.members, member.votes) == len(s.members) && len(s.members) <= s.wanted()
}

// on returns the member on a node, or nil.
func (s *shard) on(nodeID string) *member {
	if at := slices.IndexFunc(s.members, func(m member) bool { return m.NodeId == nodeID }); at >= 0 {
		return &s.members[at]
	}
	return nil
}

func (m member) votes() bool { return m.voter }

// works tells whether the member is a voter that counts towards a majority now.
func (m member) works() bool {
	return m.votes() && m.site.Live && !m.lagging && m.running
}

// ails tells whether the member is a voter that is unwell and left behind, although its node is up.
func (m member) ails() bool {
	return m.votes() && m.site.Live && m.lagging && (m.site.Sick() || m.report == nil || m.report.Problem != "")
}

// lost tells whether the member will never take part again.
func (m member) lost() bool {
	return m.site.removed || !m.running && m.report.GetLost() && (m.report.ReplicaId != 0 || m.lagging)
}

func majority(voters int) int { return voters/2 + 1 }
