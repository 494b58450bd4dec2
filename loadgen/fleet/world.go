package fleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	obeyEvery = 250 * time.Millisecond
	fillTime  = 10 * time.Second
)

// world is what the simulated agents share. Each real one decodes the assignment on its own machine,
// so here that is done once, and one goroutine plays every shard's Raft group.
type world struct {
	assignment *etcdschema.Mirror
	// founded closes once there are shards.
	founded chan struct{}

	mu     sync.Mutex
	agents map[string]*agent
	groups map[uint64]group

	steps, registrations atomic.Int64
	// highestRate is the greatest migration rate of any scheme in force, by which the run knows its policies.
	highestRate atomic.Uint64
}

type group struct {
	*kaisov1.ShardDescriptor
	leader  string
	term    uint64
	changed time.Time
}

func newWorld() *world {
	return &world{assignment: etcdschema.NewMirror(), founded: make(chan struct{}), agents: map[string]*agent{}, groups: map[uint64]group{}}
}

func (w *world) countAgents() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.agents)
}

// obey founds the shards, and carries out the controller's orders.
func (w *world) obey(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(obeyEvery) {
		records, _ := w.assignment.Snapshot()
		w.mu.Lock()
		for _, entry := range records.Under(string(etcdschema.Shards)) {
			record := entry.Record.(*kaisov1.ShardPlan).Record
			last, known := w.groups[record.Shard.ShardId]
			if !known {
				w.replace(group{}, group{ShardDescriptor: record.Shard, leader: record.LeaderNodeId, term: 1})
			} else if next, stepped := last.step(record.Order); stepped {
				w.steps.Add(1)
				w.replace(last, next)
			}
		}
		w.mu.Unlock()
	}
}

func (w *world) replace(last, next group) {
	next.changed = time.Now()
	w.groups[next.ShardId] = next
	for _, m := range last.GetMembers() {
		w.agents[m.NodeId].hold(next.ShardId, false)
	}
	for _, m := range next.Members {
		w.agents[m.NodeId].hold(next.ShardId, true)
	}
}

func (g group) step(order *kaisov1.ShardOrder) (_ group, stepped bool) {
	if order.GetEpoch() != g.Epoch {
		return g, false
	}
	if id := order.GetLeaderNodeId(); id != "" {
		stepped, g.leader, g.term = id != g.leader, id, g.term+1
		return g, stepped
	}
	g.ShardDescriptor = proto.CloneOf(g.ShardDescriptor)
	g.Epoch++
	switch step := order.Step.(type) {
	case *kaisov1.ShardOrder_AddLearnerNodeId:
		g.LastReplicaId++
		g.Members = append(g.Members, &kaisov1.Member{ReplicaId: g.LastReplicaId, NodeId: step.AddLearnerNodeId, Learner: true})
	case *kaisov1.ShardOrder_PromoteNodeId:
		g.Members[len(g.Members)-1].Learner = false
		return g, time.Since(g.changed) >= fillTime
	case *kaisov1.ShardOrder_RemoveNodeId:
		g.Members = slices.DeleteFunc(g.Members, func(m *kaisov1.Member) bool { return m.NodeId == step.RemoveNodeId })
		if g.leader == step.RemoveNodeId {
			g.leader, g.term = g.Members[0].NodeId, g.term+1
		}
	}
	return g, true
}
