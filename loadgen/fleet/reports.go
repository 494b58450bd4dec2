package fleet

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Each replica's size and load. Figures waver by a tenth from one report to the next.
const (
	replicaBytes                = 256 << 20
	replicaReads, replicaWrites = 300, 60
	maxReportedKeyspaces        = 32
)

// levelShares is how a replica's bytes and reads are spread.
var levelShares = [resource.Levels]float64{0: 0.02, 5: 0.08, 6: 0.9}

var localScheme = &kaisov1.Scheme{
	LogTier: "nvme", Reason: "nvme takes the log and L0 to L5; L6 does not fit",
	Levels: append(slices.Repeat([]*kaisov1.LevelScheme{{Tier: "nvme"}}, resource.Levels-1), &kaisov1.LevelScheme{Tier: "sata"}),
	Tiers:  []*kaisov1.TierScheme{{Name: "nvme", CacheBytes: 2 << 30}, {Name: "sata"}},
}

var tiers = []*kaisov1.TierReport{tier("nvme", 4<<30), tier("sata", 64<<30)}

func tier(preset string, capacity uint64) *kaisov1.TierReport {
	device, _ := costmodel.Preset(preset)
	return &kaisov1.TierReport{Name: preset, Driver: "posix", Role: "data", CapacityBytes: capacity, UsedBytes: capacity / 4, Devices: []*kaisov1.DeviceReport{
		{Id: preset, Path: "/mnt/" + preset, CapacityBytes: capacity, UsedBytes: capacity / 4, Profile: device.Profile()},
	}}
}

func (a *agent) waver(figure float64) float64 { return figure * (0.95 + a.random.Float64()/10) }

func (a *agent) levels(replicas float64) (levels []*kaisov1.LevelWorkload) {
	for _, share := range levelShares {
		level := &kaisov1.LevelWorkload{}
		if share > 0 {
			level.Bytes, level.ReadsPerSecond = uint64(a.waver(share*replicas*replicaBytes)), a.waver(share*replicas*replicaReads)
			level.Writers, level.WrittenBytesPerSecond = a.waver(replicas/100), a.waver(replicas*replicaWrites*2048)
			level.ReadShares = []float32{0.5, 0.65, 0.75, 0.82, 0.87, 0.91, 0.94, 0.97, 0.99}
		}
		levels = append(levels, level)
	}
	return levels
}

func (a *agent) report() *kaisov1.NodeReport {
	byKeyspace := map[uint64]float64{}
	a.mu.Lock()
	for id := range a.shards {
		byKeyspace[a.groups[id].KeyspaceId]++
	}
	replicas := float64(len(a.shards))
	a.mu.Unlock()

	load := &kaisov1.WorkloadReport{
		ReadsPerSecond: a.waver(replicas * replicaReads), WritesPerSecond: a.waver(replicas * replicaWrites), Levels: a.levels(replicas),
		LogBytesPerSecond: a.waver(replicas * replicaWrites * 1024), Callers: a.waver(replicas / 10), BusyCores: a.waver(replicas / 30),
		Cores: 16, BackgroundThreads: 4, LogReserveBytes: 256 << 20, Level0ReserveBytes: 256 << 20,
	}
	for id, held := range byKeyspace {
		if bytes := uint64(held * replicaBytes); len(load.Keyspaces) < maxReportedKeyspaces {
			load.Keyspaces = append(load.Keyspaces, &kaisov1.KeyspaceWorkload{
				KeyspaceId: id, ReadsPerSecond: a.waver(held * replicaReads), WritesPerSecond: a.waver(held * replicaWrites), Levels: a.levels(held),
				LogicalBytes: bytes, TableBytes: []uint64{bytes / 10, bytes - bytes/10}, CacheBytes: []uint64{bytes / 10, 0},
			})
		}
	}
	slices.SortFunc(load.Keyspaces, func(a, b *kaisov1.KeyspaceWorkload) int { return int(a.KeyspaceId) - int(b.KeyspaceId) })
	records, _ := a.assignment.Snapshot()
	report := &kaisov1.NodeReport{
		AssignmentVersion: etcdschema.Cluster.In(records).GetAssignmentVersion(), FeatureLevel: features.Supported,
		Storage: &kaisov1.StorageReport{Scheme: a.scheme.Load(), ProposedScheme: localScheme, Tiers: tiers, Workload: load},
	}
	if replicas > 0 {
		report.Calls = &kaisov1.CallReport{
			Until: timestamppb.Now(), Seconds: 5, CallsPerSecond: load.ReadsPerSecond + load.WritesPerSecond, MeanLatencyMicros: a.waver(300),
		}
	}
	return report
}

func (a *agent) replicas() (reports []*kaisov1.ShardReport) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id := range a.shards {
		g := a.groups[id]
		at := slices.IndexFunc(g.Members, func(m *kaisov1.Member) bool { return m.NodeId == a.record.NodeId })
		report := &kaisov1.ShardReport{
			Shard: g.ShardDescriptor, ReplicaId: g.Members[at].ReplicaId, Term: g.term, Leading: g.leader == a.record.NodeId,
			AppliedIndex: uint64(time.Now().UnixMilli()), Bytes: uint64(a.waver(replicaBytes)),
		}
		if report.Leading {
			report.CallsPerSecond = uint64(a.waver(3*replicaReads + replicaWrites))
		}
		reports = append(reports, report)
	}
	return reports
}
