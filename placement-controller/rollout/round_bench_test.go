package rollout

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const largeNodes, largeShards, largeKeyspaces, largeShardBytes = 1000, 20_000, 20, 256 << 20

// BenchmarkRound times the planners whose work grows with a cluster, with one scrub under way.
func BenchmarkRound(b *testing.B) {
	c := largeCluster()
	for name, planner := range map[string]func(){
		"follow":  func() { plan.Follow(c) },
		"steps":   func() { plan.Steps(c).Sealed(c) },
		"scrubs":  func() { plan.Scrubs(c, time.Hour) },
		"schemes": func() { Plan(c, nil) },
		"others":  func() { plan.Nodes(c); plan.Found(c); plan.Purge(c); plan.Quotas(c) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				planner()
			}
		})
	}
}

// largeCluster is like that of `kaiso-loadgen fleet`: one node in 50 has just joined.
func largeCluster() plan.Cluster {
	c := plan.Cluster{
		Now: time.Unix(1e9, 0), Nodes: map[string]plan.Node{}, NodePlans: map[string]*kaisov1.NodePlan{},
		Keyspaces: map[uint64]*kaisov1.KeyspaceRecord{}, Shards: map[uint64]*kaisov1.ShardPlan{},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for id := uint64(1); id <= largeKeyspaces; id++ {
		c.Keyspaces[id] = &kaisov1.KeyspaceRecord{Id: id, Keyspace: &kaisov1.Keyspace{Name: fmt.Sprint(id), Replicas: 3}}
	}
	for i := range largeNodes {
		id, zone := fmt.Sprintf("%032x", i), fmt.Sprint("zone-", i%3)
		c.NodePlans[id] = &kaisov1.NodePlan{Name: id, Address: &kaisov1.NodeAddress{NodeId: id, Zone: zone}}
		c.Nodes[id] = plan.Node{
			NodeRecord: &kaisov1.NodeRecord{NodeId: id, Name: id, Zone: zone}, Live: true, Condition: &kaisov1.NodeCondition{Live: true},
			Report: &kaisov1.NodeReport{Storage: busyStorage(random)}, Replicas: map[uint64]*kaisov1.ShardReport{},
		}
	}
	ids := slices.Sorted(maps.Keys(c.Nodes))[largeNodes/50:]
	for i := range largeShards {
		const each = largeShards / largeKeyspaces
		shard := &kaisov1.ShardDescriptor{KeyspaceId: uint64(1 + i/each), ShardId: uint64(1 + i), Epoch: 1, Start: fmt.Appendf(nil, "%08d", i)}
		if (i+1)%each > 0 {
			shard.End = fmt.Appendf(nil, "%08d", i+1)
		}
		for m := range 3 {
			shard.Members = append(shard.Members, &kaisov1.Member{ReplicaId: uint64(m + 1), NodeId: ids[(3*i+m)%len(ids)]})
		}
		for _, m := range shard.Members {
			c.Nodes[m.NodeId].Replicas[shard.ShardId] = &kaisov1.ShardReport{
				Shard: proto.CloneOf(shard), ReplicaId: m.ReplicaId, Term: 1, Leading: m.ReplicaId == 1,
				Bytes: largeShardBytes + random.Uint64N(largeShardBytes/10), CallsPerSecond: 900 + random.Uint64N(100),
			}
		}
		c.Shards[shard.ShardId] = &kaisov1.ShardPlan{
			Record: &kaisov1.ShardRecord{Shard: shard, LeaderNodeId: shard.Members[0].NodeId}, Scrub: &kaisov1.Scrub{BeganAt: timestamppb.New(c.Now)},
		}
	}
	c.Shards[1].Record.ScrubId = uint64(c.Now.UnixMicro())
	return c
}

func busyStorage(random *rand.Rand) *kaisov1.StorageReport {
	scheme := &kaisov1.Scheme{
		LogTier: "nvme", Tiers: []*kaisov1.TierScheme{{Name: "nvme", CacheBytes: 2 << 30}},
		Levels: append(slices.Repeat([]*kaisov1.LevelScheme{{Tier: "nvme"}}, resource.Levels-1), &kaisov1.LevelScheme{Tier: "sata"}),
	}
	load := &kaisov1.WorkloadReport{
		ReadsPerSecond: 900 * largeKeyspaces, WritesPerSecond: 180 * largeKeyspaces, LogBytesPerSecond: 4 << 20,
		Callers: 6, BusyCores: 2, Cores: 16, BackgroundThreads: 4, LogReserveBytes: 256 << 20, Level0ReserveBytes: 256 << 20,
	}
	for id := range uint64(largeKeyspaces) {
		keyspace := &kaisov1.KeyspaceWorkload{KeyspaceId: id + 1, ReadsPerSecond: 900, WritesPerSecond: 180}
		for _, share := range [resource.Levels]float64{0: 0.02, 5: 0.08, 6: 0.9} {
			keyspace.Levels = append(keyspace.Levels, &kaisov1.LevelWorkload{
				Bytes: uint64(share * 3 * largeShardBytes), ReadsPerSecond: share * (850 + 100*random.Float64()), WrittenBytesPerSecond: share * 1e6,
				ReadShares: []float32{0.5, 0.65, 0.75, 0.82, 0.87, 0.91, 0.94, 0.97, 0.99},
			})
		}
		load.Keyspaces = append(load.Keyspaces, keyspace)
	}
	report := &kaisov1.StorageReport{Scheme: scheme, ProposedScheme: scheme, Workload: load}
	for i, preset := range []string{"nvme", "sata"} {
		device, _ := costmodel.Preset(preset)
		report.Tiers = append(report.Tiers, &kaisov1.TierReport{
			Name: preset, Role: "data", Devices: []*kaisov1.DeviceReport{{CapacityBytes: 4 << 30 << (4 * i), Profile: device.Profile()}},
		})
	}
	return report
}
