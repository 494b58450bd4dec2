package plan

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// TestSimulationConverges puts a cluster through faults and changes, and then leaves it alone.
// KAISO_SEED=N runs another seed.
func TestSimulationConverges(t *testing.T) {
	t.Parallel()
	seeds := []uint64{1, 2, 3, 4}
	if seed, err := strconv.ParseUint(os.Getenv("KAISO_SEED"), 10, 64); err == nil {
		seeds = []uint64{seed}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := &simulation{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), children: map[uint64]bool{}}
			s.delays, s.RepairAfter, s.ordered, s.zones = s.random, time.Minute, s.checkOrder, 1+s.random.IntN(4)
			for range 6 {
				s.addMachine()
			}
			for second := range 900 {
				if second%10 == 0 {
					s.disturb()
				}
				s.checkedTick()
			}
			s.heal()
			// Ten minutes is the longest that anything rests.
			for began := s.Now; s.Now.Sub(s.lastOrder) < restAfterCommand+time.Minute; s.checkedTick() {
				if s.Now.Sub(began) > time.Hour {
					t.Fatalf("still ordering steps after an hour: %v", Status(s.Cluster).Shards)
				}
			}
			s.checkSettled()
		})
	}
}

type simulation struct {
	*world
	random    *rand.Rand
	zones     int
	lastOrder time.Time
	children  map[uint64]bool
	routes    []*shard
}

func (s *simulation) addMachine() {
	n := len(s.machines)
	s.machines[fmt.Sprint("n", n)] = &machine{zone: fmt.Sprint("z", n%s.zones), capacity: size.TiB}
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func (s *simulation) disturb() {
	ids := slices.Sorted(maps.Keys(s.machines))
	id, other := pick(s.random, ids...), pick(s.random, ids...)
	m, rarely := s.machines[id], s.random.IntN(3) == 0
	var progress Progress // Refusals are part of the game.
	if len(s.groups) == 0 || s.random.IntN(12) == 0 {
		keyspace := &kaisov1.Keyspace{Name: pick(s.random, "a", "b", "c"), Replicas: pick[uint32](s.random, 1, 3, 3, 5)}
		keyspace.InitialSplits = [][]byte{[]byte("01"), []byte("1"), []byte("11")}
		s.apply(s.t, resource.OfKeyspace(keyspace))
		return
	}
	g := pick(s.random, byKey(s.groups)...)
	switch s.random.IntN(11) {
	case 0, 1:
		m.stopped = rarely
	case 2:
		m.unleased = rarely
	case 3:
		m.sick, m.refusesSnapshots = rarely, s.random.IntN(3) == 0
	case 4:
		progress.Changes, _ = Drain(s.Cluster, id, rarely)
	case 5:
		if progress.Changes, _ = Remove(s.Cluster, id); len(progress.NodePlans) > 0 && !s.survives(id) {
			return // Reports were behind, which no planner can know.
		} else if len(progress.NodePlans) > 0 || rarely {
			s.addMachine()
		}
	case 6:
		if victim := pick(s.random, g.Members...); len(g.Members) >= 3 && s.Keyspaces[g.KeyspaceId].Keyspace.Replicas >= 3 && s.survives(victim.NodeId) {
			g.lost[victim.ReplicaId] = true
		}
	case 7:
		progress, _ = MoveReplica(s.Cluster, g.ShardId, pick(s.random, g.Members...).NodeId, other)
	case 8:
		progress, _ = MoveLeader(s.Cluster, g.ShardId, id)
	default:
		g.bytes += s.random.Uint64N(uint64(size.GiB))
	}
	s.store(progress.Changes)
}

// survives tells whether each shard on a node could lose that replica for good, even if it loses another to a standing order.
func (s *simulation) survives(nodeID string) bool {
	for _, g := range s.groups {
		gone := count(g.Members, func(m *kaisov1.Member) bool { return g.lost[m.ReplicaId] || s.NodePlans[m.NodeId].GetRemoved() })
		voters := count(g.Members, func(m *kaisov1.Member) bool { return !m.Learner })
		if indexOn(g.Members, nodeID) >= 0 && (gone > 0 || voters < 3) {
			return false
		}
	}
	return true
}

func (s *simulation) heal() {
	for id, m := range s.machines {
		*m = machine{zone: m.zone, capacity: m.capacity, stopped: s.NodePlans[id].GetRemoved()}
		changes, _ := Drain(s.Cluster, id, false)
		s.commit(changes)
	}
	s.lastOrder = s.Now
}

func (s *simulation) checkOrder(plan *kaisov1.ShardPlan) {
	s.lastOrder = s.Now
	order := plan.Record.Order
	if id := order.GetAddLearnerNodeId() + order.GetLeaderNodeId(); id != "" && (!s.Nodes[id].Live || s.Nodes[id].Sick() || s.NodePlans[id].Draining) {
		s.t.Fatalf("an order for a node that is not fit: %s", s.Step(plan))
	}
	if child := order.GetSplit().GetChildShardId(); child != 0 {
		if s.children[child] || s.Shards[child] != nil {
			s.t.Fatalf("the shard ID %d is given twice", child)
		}
		s.children[child] = true
	}
}

// checkedTick requires routes without a gap, whose epoch never falls for any key.
func (s *simulation) checkedTick() {
	s.tick()
	v := newSurvey(s.Cluster)
	for _, shards := range v.byKeyspace {
		var end []byte
		for _, shard := range shards {
			if !bytes.Equal(shard.Start, end) {
				s.t.Fatalf("shard %d starts at %q, and the one before ends at %q", shard.ShardId, shard.Start, end)
			}
			end = shard.End
		}
		if len(end) > 0 {
			s.t.Fatalf("no shard has the keys from %q on", end)
		}
	}
	for _, old := range s.routes {
		if now := s.Shards[old.ShardId].Record.Shard; now.Epoch < old.Epoch {
			s.t.Fatalf("%v went back to %v", old.ShardDescriptor, now)
		}
	}
	s.routes = v.shards
}

func (s *simulation) checkSettled() {
	v := newSurvey(s.Cluster)
	if len(v.shards) != len(s.groups) {
		s.t.Errorf("%d of %d shards are on record", len(v.shards), len(s.groups))
	}
	for _, shard := range v.shards {
		if !v.calm(shard) || shard.Epoch != s.groups[shard.ShardId].Epoch || shard.lead.SplitKey != nil {
			s.t.Fatalf("not settled: %v", v.shardStatus(shard))
		}
		for _, m := range shard.members {
			if m.site.leaders+2 <= shard.leader.leaders && float64(m.site.leaders)*tolerance < float64(shard.leader.leaders) {
				s.t.Errorf("shard %d is led by a node with %d leaders, and could be by one with %d", shard.ShardId, shard.leader.leaders, m.site.leaders)
			}
			for _, n := range v.sites {
				if shard.on(n.NodeId) == nil && v.inZone(shard, n.Zone)+2 <= v.inZone(shard, m.site.Zone) {
					s.t.Errorf("shard %d crowds zone %s, with %s free", shard.ShardId, m.site.Zone, n.Name)
				}
			}
		}
	}
	for _, a := range v.sites {
		for _, b := range v.sites {
			if a.Zone == b.Zone && a.weight > tolerance*b.weight+float64(size.GiB) {
				s.t.Errorf("%s carries %s, and %s %s", a.Name, size.Bytes(a.weight), b.Name, size.Bytes(b.weight))
			}
		}
	}
}

func TestFewStepsRunAtOnce(t *testing.T) {
	t.Parallel()
	s := &simulation{world: newWorld(t), zones: 1}
	for range 3 {
		s.addMachine()
	}
	s.apply(t, resource.OfKeyspace(&kaisov1.Keyspace{Name: "k", Replicas: 3, Partitioning: kaisov1.Partitioning_PARTITIONING_HASH, InitialShards: 60}))
	s.tick()
	for range 5 {
		s.addMachine()
	}
	s.commit(must(Drain(s.Cluster, "n0", true)))
	most := map[string]int{}
	for range 600 {
		s.tick()
		under := map[string]int{}
		for _, plan := range s.Shards {
			if order := plan.Record.Order; order.GetAddLearnerNodeId()+order.GetPromoteNodeId() != "" {
				under["fills"]++
				under["fills of "+order.GetAddLearnerNodeId()+order.GetPromoteNodeId()]++
			} else if order != nil {
				under["steps"]++
			}
		}
		for what, n := range under {
			most[what] = max(most[what], n)
		}
	}
	if most["fills"] != 2*fillsPerNode || most["steps"] > 2*stepsPerNode {
		t.Errorf("at most: %v", most)
	}
	for _, node := range Status(s.Cluster).Nodes {
		if drained := node.Draining; drained && node.Replicas > 0 || !drained && (node.Replicas < 24 || node.Leaders < 6) || most["fills of "+node.Node.Name] > fillsPerNode {
			t.Errorf("%s has %d replicas and %d leaders; at most: %v", node.Node.Name, node.Replicas, node.Leaders, most)
		}
	}
}

// BenchmarkRound plans for 1,000 nodes and 20,000 shards.
func BenchmarkRound(b *testing.B) {
	c := newCluster()
	for i := range 1000 {
		node := newNode(fmt.Sprint("n", i))
		node.Zone, node.Tiers()[1].CapacityBytes = fmt.Sprint("z", i%3), uint64(size.TiB)
		c.Nodes[node.NodeId] = node
		c.commit(Nodes(c))
	}
	for i := range 20 {
		keyspace := &kaisov1.Keyspace{Name: fmt.Sprint("k", i), Replicas: 3, InitialShards: 1000}
		changes, _, _ := Admit(c, []*kaisov1.Resource{resource.OfKeyspace(keyspace)})
		c.commit(changes)
		c.commit(Found(c))
	}
	for id, plan := range c.Shards {
		for _, m := range plan.Record.Shard.Members {
			c.Nodes[m.NodeId].Replicas[id] = &kaisov1.ShardReport{Shard: plan.Record.Shard, ReplicaId: m.ReplicaId, Leading: m.NodeId == plan.Record.LeaderNodeId}
		}
	}
	c.Now = time.Now()
	for b.Loop() {
		for _, planner := range []func(Cluster) Changes{Nodes, Follow, Found, Steps, Purge} {
			planner(c)
		}
	}
}
