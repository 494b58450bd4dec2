package plan

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// world plays the agents: it carries out orders and reports on them, a second at a time.
type world struct {
	Cluster
	t *testing.T
	// delays, if set, holds up reports, orders and the controller at random.
	delays   *rand.Rand
	machines map[string]*machine
	groups   map[uint64]*group
	// ordered is told of each new order.
	ordered func(*kaisov1.ShardPlan)
}

type machine struct {
	zone                                      string
	capacity, fast                            size.Bytes
	stopped, unleased, sick, refusesSnapshots bool
	// A machine that hangs is sick, and its replicas do not answer. One that is full splits nothing.
	hangs, full bool
	version     uint64 // Of its assignment.
}

// group is the truth about a shard.
type group struct {
	*kaisov1.ShardDescriptor
	leader string
	term   uint64
	bytes  uint64
	// A leader reports the calls once it has led for a second, which is when measured equals term.
	calls, measured uint64
	// broken is the ID of a replica that has a problem, or 0.
	broken uint64
	// oneGroup keeps it from splitting.
	oneGroup bool
	order    *kaisov1.ShardOrder
	filled   int             // Seconds for which the learner has been filling.
	lost     map[uint64]bool // By replica ID.
}

const fillSeconds = 3

func newWorld(t *testing.T) *world {
	w := &world{Cluster: newCluster(), t: t, machines: map[string]*machine{}, groups: map[uint64]*group{}, ordered: func(*kaisov1.ShardPlan) {}}
	w.Now, w.RepairAfter = time.Unix(0, 0), 5*time.Minute
	w.Elected, w.Revision = w.Now, 1
	return w
}

func (w *world) delayed() bool { return w.delays != nil && w.delays.IntN(4) == 0 }

func (w *world) tick() {
	w.Now = w.Now.Add(time.Second)
	for _, plan := range byKey(w.Shards) {
		record := plan.Record
		if w.groups[record.Shard.ShardId] == nil && record.Shard.Epoch == 1 {
			w.groups[record.Shard.ShardId] = &group{ShardDescriptor: record.Shard, leader: record.LeaderNodeId, lost: map[uint64]bool{}}
		}
		if !w.delayed() {
			w.groups[record.Shard.ShardId].order = record.Order
		}
	}
	for _, g := range byKey(w.groups) {
		if g.measured = g.term; w.Keyspaces[g.KeyspaceId].Purged {
			delete(w.groups, g.ShardId)
		} else if w.elect(g); g.leader != "" && g.order.GetEpoch() == g.Epoch {
			w.obey(g)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.machines)) {
		w.report(id)
	}
	announce := func(c Cluster) Changes { return Announce(c, "") }
	for _, planner := range []func(Cluster) Changes{Nodes, Follow, announce, Found, Steps, Purge} {
		if w.delays != nil && w.delays.IntN(16) == 0 {
			return // The controller has crashed, and the next knows only what is stored.
		}
		w.store(planner(w.Cluster))
	}
}

func (w *world) store(changes Changes) {
	for _, plan := range changes.Shards {
		if order := plan.Record.Order; order != nil && !proto.Equal(order, w.Shards[plan.Record.Shard.ShardId].Record.Order) {
			w.ordered(plan)
		}
	}
	w.commit(changes)
}

func (w *world) answers(g *group, m *kaisov1.Member) bool {
	return !w.machines[m.NodeId].stopped && !w.machines[m.NodeId].hangs && !g.lost[m.ReplicaId] && g.broken != m.ReplicaId
}

// quorum returns the voters that answer, other than one node's, if they are a majority of those.
func (w *world) quorum(g *group, without string) []*kaisov1.Member {
	voters := slices.DeleteFunc(slices.Clone(g.Members), func(m *kaisov1.Member) bool { return m.Learner || m.NodeId == without })
	answering := slices.DeleteFunc(slices.Clone(voters), func(m *kaisov1.Member) bool { return !w.answers(g, m) })
	if len(answering) < majority(len(voters)) {
		return nil
	}
	return answering
}

func indexOn(members []*kaisov1.Member, nodeID string) int {
	return slices.IndexFunc(members, func(m *kaisov1.Member) bool { return m.NodeId == nodeID })
}

func (w *world) elect(g *group) {
	if voters := w.quorum(g, ""); voters == nil {
		g.leader = ""
	} else if indexOn(voters, g.leader) < 0 {
		g.leader, g.term = voters[0].NodeId, g.term+1
	}
}

func (w *world) obey(g *group) {
	next := proto.CloneOf(g.ShardDescriptor)
	next.Epoch++
	switch step := g.order.Step.(type) {
	case *kaisov1.ShardOrder_AddLearnerNodeId:
		if indexOn(next.Members, step.AddLearnerNodeId) >= 0 {
			w.t.Fatalf("shard %d gets a second replica on %s", g.ShardId, step.AddLearnerNodeId)
		}
		next.LastReplicaId++
		next.Members, g.filled = append(next.Members, &kaisov1.Member{ReplicaId: next.LastReplicaId, NodeId: step.AddLearnerNodeId, Learner: true}), 0
	case *kaisov1.ShardOrder_PromoteNodeId:
		learner := next.Members[indexOn(next.Members, step.PromoteNodeId)]
		if w.answers(g, learner) && !w.machines[learner.NodeId].refusesSnapshots {
			g.filled++
		}
		if learner.Learner = false; g.filled < fillSeconds || !w.answers(g, learner) {
			return
		}
	case *kaisov1.ShardOrder_RemoveNodeId:
		if w.quorum(g, step.RemoveNodeId) == nil {
			return
		}
		at := indexOn(next.Members, step.RemoveNodeId)
		next.Members = slices.Delete(next.Members, at, at+1)
	case *kaisov1.ShardOrder_LeaderNodeId:
		if g.leader != step.LeaderNodeId && indexOn(w.quorum(g, ""), step.LeaderNodeId) >= 0 {
			g.leader, g.term = step.LeaderNodeId, g.term+1
		}
		return
	case *kaisov1.ShardOrder_Split:
		if w.machines[g.leader].full {
			return
		}
		if w.groups[step.Split.ChildShardId] != nil {
			w.t.Fatalf("the shard ID %d is used twice", step.Split.ChildShardId)
		}
		child := proto.CloneOf(next)
		child.ShardId, child.Start, next.End = step.Split.ChildShardId, step.Split.Key, step.Split.Key
		g.bytes /= 2
		w.groups[child.ShardId] = &group{ShardDescriptor: child, leader: g.leader, bytes: g.bytes, lost: maps.Clone(g.lost)}
	}
	g.ShardDescriptor = next
	w.elect(g)
}

func (w *world) report(id string) {
	m, node := w.machines[id], w.Nodes[id]
	if w.NodePlans[id].GetRemoved() {
		m.stopped = true
		return
	}
	if node.Live = !m.stopped && !m.unleased; node.Live {
		m.version = max(m.version, w.Record.AssignmentVersion)
		last, tier := node.Replicas, &kaisov1.TierReport{Role: "data", CapacityBytes: uint64(m.capacity)}
		node.NodeRecord, node.Replicas = &kaisov1.NodeRecord{NodeId: id, Name: id, Zone: m.zone}, map[uint64]*kaisov1.ShardReport{}
		for _, g := range byKey(w.groups) {
			if at := indexOn(g.Members, id); at >= 0 {
				tier.UsedBytes += g.bytes
				if !w.delayed() {
					node.Replicas[g.ShardId] = w.replicaReport(g, g.Members[at])
				} else if last[g.ShardId] != nil {
					node.Replicas[g.ShardId] = last[g.ShardId]
				}
			}
		}
		node.Report = &kaisov1.NodeReport{AssignmentVersion: m.version, Storage: &kaisov1.StorageReport{Tiers: []*kaisov1.TierReport{tier}}}
		if m.fast > 0 {
			node.Report.Storage.Tiers = []*kaisov1.TierReport{{Role: "cache", CapacityBytes: uint64(m.fast)}, tier}
		}
		if m.sick || m.hangs {
			node.Report.Sickness = "a device hangs"
		}
	}
	if node.NodeRecord != nil {
		w.Nodes[id] = node
	}
}

func (w *world) replicaReport(g *group, m *kaisov1.Member) *kaisov1.ShardReport {
	if g.lost[m.ReplicaId] {
		return &kaisov1.ShardReport{Shard: &kaisov1.ShardDescriptor{KeyspaceId: g.KeyspaceId, ShardId: g.ShardId}, ReplicaId: m.ReplicaId, Lost: true}
	}
	report := &kaisov1.ShardReport{Shard: g.ShardDescriptor, ReplicaId: m.ReplicaId, Term: g.term, Bytes: g.bytes, Leading: g.leader == m.NodeId}
	if g.broken == m.ReplicaId {
		report.Problem = "it cannot start"
	}
	if !report.Leading {
		return report
	}
	if g.measured == g.term {
		report.CallsPerSecond = g.calls
	}
	for _, other := range g.Members {
		if other.Learner || !w.answers(g, other) {
			report.LaggingReplicaIds = append(report.LaggingReplicaIds, other.ReplicaId)
		}
	}
	switch {
	case g.bytes <= cmp.Or(w.Keyspaces[g.KeyspaceId].Keyspace.Split.GetBytes(), uint64(512*size.MiB)):
	case g.oneGroup:
		report.OversizedGroup = []byte("big/")
	default:
		report.SplitKey = keyBetween(g.Start, g.End)
	}
	return report
}

// keyBetween is for keys of its own making, which hold only 1s and 0s and end in a 1.
func keyBetween(start, end []byte) []byte {
	for zeros := 0; ; zeros++ {
		if key := slices.Concat(start, bytes.Repeat([]byte("0"), zeros), []byte("1")); cuts(start, end, key) {
			return key
		}
	}
}
