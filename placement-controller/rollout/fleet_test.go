package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// fleet plays the agents, a second at a time. Unless it remembers, its controller crashes after every
// round, and so knows only the records.
type fleet struct {
	plan.Cluster
	t         *testing.T
	agents    map[string]*agent
	remembers bool
	advice    Advice
	// waves are the numbers of nodes put on trial by each round that put any.
	waves []int
}

type agent struct {
	// callers each have one call under way, which takes a millisecond, or ten with the log on the tier "slow".
	callers float64
	// drag, unless 0, makes every call so many times slower.
	drag          float64
	down, refuses bool
	// migrates is the bytes a second that it moves.
	migrates  float64
	proposed  *kaisov1.Scheme
	fastBytes uint64
	inForce   *kaisov1.Scheme
	seconds   float64
}

// newFleet gives each node a shard that it shares with the nodes after it, and lets the first schemes settle.
func newFleet(t *testing.T, nodes, replicas int, callers float64) *fleet {
	f := &fleet{t: t, agents: map[string]*agent{}, Cluster: plan.Cluster{
		Now: time.Unix(1e9, 0), TrialPeriod: 4 * time.Second, Nodes: map[string]plan.Node{}, Shards: map[uint64]*kaisov1.ShardPlan{},
		Policies: map[string]*kaisov1.TierPolicy{}, Rollouts: map[string]*kaisov1.Rollout{},
	}}
	for i := range nodes {
		proposed := &kaisov1.Scheme{LogTier: "fast"}
		for range resource.Levels {
			proposed.Levels = append(proposed.Levels, &kaisov1.LevelScheme{Tier: "fast"})
		}
		f.agents[name(i)] = &agent{callers: callers, proposed: proposed, inForce: proto.CloneOf(proposed), fastBytes: 1 << 30}
		f.Nodes[name(i)] = plan.Node{NodeRecord: &kaisov1.NodeRecord{NodeId: name(i), Name: name(i)}}
		shard := &kaisov1.ShardDescriptor{}
		for next := range replicas {
			shard.Members = append(shard.Members, &kaisov1.Member{NodeId: name((i + next) % nodes)})
		}
		f.Shards[uint64(i)] = &kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: shard}}
	}
	f.run(10)
	return f
}

func name(i int) string { return fmt.Sprintf("n%02d", i) }

func (f *fleet) run(seconds int) {
	f.t.Helper()
	for range seconds {
		f.Now = f.Now.Add(time.Second)
		for id, a := range f.agents {
			f.Nodes[id] = a.report(f.Nodes[id], f.Now)
		}
		changes, advice := Plan(f.Cluster, f.advice)
		if f.commit(changes, nil); f.remembers {
			f.advice = advice
		}
	}
}

func (a *agent) report(n plan.Node, now time.Time) plan.Node {
	if n.Live = !a.down; n.Condition == nil || n.Condition.Live != n.Live {
		n.Condition = &kaisov1.NodeCondition{Live: n.Live, Since: timestamppb.New(now)}
	}
	if a.down {
		return n
	}
	n.Report = &kaisov1.NodeReport{}
	if a.seconds++; n.Scheme.GetVersion() > a.inForce.Version && a.refuses {
		n.Report.Problems = []string{"no room"}
	} else if n.Scheme.GetVersion() > a.inForce.Version {
		a.inForce, a.seconds = n.Scheme, 0
	}
	n.Report.Storage = &kaisov1.StorageReport{Scheme: a.inForce, ProposedScheme: a.proposed, Tiers: []*kaisov1.TierReport{
		{Name: "fast", Role: "data", CapacityBytes: a.fastBytes}, {Name: "slow", Role: "data", CapacityBytes: 1 << 40},
	}}
	if micros := map[string]float64{"fast": 1e3, "slow": 1e4}[a.inForce.LogTier] * max(a.drag, 1); a.callers > 0 {
		n.Report.Calls = &kaisov1.CallReport{Until: timestamppb.New(now), Seconds: min(a.seconds, 5), CallsPerSecond: a.callers * 1e6 / micros, MeanLatencyMicros: micros,
			MigratedBytesPerSecond: a.migrates}
	}
	return n
}

func (f *fleet) commit(changes Changes, err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
	if changes.Control == nil {
		return
	}
	f.Control = changes.Control
	maps.Copy(f.Rollouts, changes.Rollouts)
	maps.DeleteFunc(f.Rollouts, func(_ string, rollout *kaisov1.Rollout) bool { return rollout == nil })
	wave := 0
	for id, history := range changes.Histories {
		n := f.Nodes[id]
		if n.History = history; changes.Schemes[id] != nil {
			if n.Scheme = changes.Schemes[id]; n.OnTrial() {
				wave++
			}
		}
		f.Nodes[id] = n
	}
	if wave > 0 {
		f.waves = append(f.waves, wave)
	}
	for id, shard := range f.Shards {
		members := shard.Record.Shard.Members
		changing := slices.DeleteFunc(slices.Clone(members), func(m *kaisov1.Member) bool { return !f.Nodes[m.NodeId].OnTrial() })
		if len(changing) > max(1, len(members)/2) {
			f.t.Fatalf("a majority of shard %d is changing: %v", id, changing)
		}
	}
}

// harmless moves the last level, and harmful the log.
func harmless() *kaisov1.TierPolicy {
	return &kaisov1.TierPolicy{Name: "p", Levels: []*kaisov1.LevelRule{{Level: 6, Tier: "slow"}}}
}

func harmful() *kaisov1.TierPolicy {
	policy := harmless()
	policy.LogTier = "slow"
	return policy
}

// expect requires the numbers of nodes that have the last level, and the log, on the slow tier.
func (f *fleet) expect(slowLevels, slowLogs int) {
	f.t.Helper()
	var levels, logs int
	for _, a := range f.agents {
		levels += strings.Count(a.inForce.Levels[6].Tier, "slow")
		logs += strings.Count(a.inForce.LogTier, "slow")
	}
	if levels != slowLevels || logs != slowLogs {
		f.t.Fatalf("%d nodes have L6 on slow, and %d the log; want %d and %d: %v", levels, logs, slowLevels, slowLogs, Statuses(f.Cluster, nil))
	}
}

func (f *fleet) expectState(state kaisov1.RolloutState, reason string) *kaisov1.RolloutStatus {
	f.t.Helper()
	_, advice := Plan(f.Cluster, nil)
	status := Statuses(f.Cluster, advice)[0]
	if status.State != state || !strings.Contains(status.Reason, reason) {
		f.t.Fatalf("the rollout is %v; want %s and %q", status, state, reason)
	}
	return status
}

func (f *fleet) expectNext(id, text string) {
	f.t.Helper()
	if explained, err := Explain(f.Cluster, nil, id); err != nil || !strings.Contains(explained.Next, text) {
		f.t.Fatalf("next is %q (%v); want %q", explained.GetNext(), err, text)
	}
}
