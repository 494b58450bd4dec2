package admin

import (
	"slices"
	"time"

	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The views are the output of --json. They are not protojson, which quotes 64-bit numbers.

type clusterView struct {
	ClusterID     string         `json:"clusterId"`
	FeatureLevel  uint32         `json:"featureLevel"`
	Nodes         []nodeView     `json:"nodes"`
	Keyspaces     []keyspaceView `json:"keyspaces"`
	Shards        []shardView    `json:"shards"`
	Policies      []policyView   `json:"policies"`
	Problems      []string       `json:"problems"`
	SchemesPaused bool           `json:"schemesPaused"`
	Rebuild       *rebuildView   `json:"rebuild,omitempty"`
}

type nodeView struct {
	ID                  string            `json:"id"`
	Name                string            `json:"name"`
	State               string            `json:"state"`
	Draining            bool              `json:"draining"`
	Sickness            string            `json:"sickness,omitempty"`
	FeatureLevel        uint32            `json:"featureLevel"`
	Replicas            uint32            `json:"replicas"`
	Leaders             uint32            `json:"leaders"`
	ReplicaBytes        uint64            `json:"replicaBytes"`
	CallsPerSecond      float64           `json:"callsPerSecond"`
	MeanLatencyMicros   float64           `json:"meanLatencyMicros"`
	Endpoint            string            `json:"endpoint"`
	Zone                string            `json:"zone,omitempty"`
	Labels              map[string]string `json:"labels,omitempty"`
	SchemeVersion       uint64            `json:"schemeVersion"`
	WantedSchemeVersion uint64            `json:"wantedSchemeVersion"`
	SchemeReason        string            `json:"schemeReason"`
	SchemePaused        bool              `json:"schemePaused"`
	Policy              string            `json:"policy,omitempty"`
	LogTier             string            `json:"logTier"`
	LevelTiers          []string          `json:"levelTiers"`
	Tiers               []tierView        `json:"tiers"`
	Problems            []string          `json:"problems"`
}

type tierView struct {
	Name          string       `json:"name"`
	Driver        string       `json:"driver"`
	Role          string       `json:"role"`
	Volatile      bool         `json:"volatile"`
	CapacityBytes uint64       `json:"capacityBytes"`
	UsedBytes     uint64       `json:"usedBytes"`
	LogBytes      uint64       `json:"logBytes"`
	CacheBytes    uint64       `json:"cacheBytes"`
	LevelBytes    []uint64     `json:"levelBytes"`
	LevelFiles    []uint32     `json:"levelFiles"`
	Devices       []deviceView `json:"devices"`
}

type deviceView struct {
	ID            string   `json:"id"`
	Path          string   `json:"path"`
	State         string   `json:"state"`
	CapacityBytes uint64   `json:"capacityBytes"`
	UsedBytes     uint64   `json:"usedBytes"`
	Notes         []string `json:"notes"`
}

type keyspaceView struct {
	Name          string      `json:"name"`
	ID            uint64      `json:"id"`
	Replicas      uint32      `json:"replicas"`
	Engine        string      `json:"engine"`
	DefaultTTL    string      `json:"defaultTTL,omitempty"`
	Partitioning  string      `json:"partitioning"`
	Shards        int         `json:"shards"`
	Bytes         uint64      `json:"bytes"`
	LogicalBytes  uint64      `json:"logicalBytes"`
	PhysicalBytes uint64      `json:"physicalBytes"`
	Tiers         []usageView `json:"tiers"`
	PurgeAt       time.Time   `json:"purgeAt,omitzero"`
}

type shardView struct {
	Keyspace       string       `json:"keyspace"`
	ID             uint64       `json:"id"`
	Leader         string       `json:"leader"`
	Replicas       []string     `json:"replicas"`
	KeyspaceID     uint64       `json:"keyspaceId"`
	Epoch          uint64       `json:"epoch"`
	Start          []byte       `json:"startBase64,omitempty"`
	End            []byte       `json:"endBase64,omitempty"`
	Members        []memberView `json:"members"`
	Bytes          uint64       `json:"bytes"`
	CallsPerSecond uint64       `json:"callsPerSecond"`
	Step           string       `json:"step,omitempty"`
	OversizedGroup []byte       `json:"oversizedGroupBase64,omitempty"`
	Scrub          scrubView    `json:"scrub"`
	Problem        string       `json:"problem,omitempty"`
}

type memberView struct {
	Node       string `json:"nodeId"`
	Learner    bool   `json:"learner"`
	Lagging    bool   `json:"lagging"`
	LagEntries uint64 `json:"lagEntries"`
	Problem    string `json:"problem,omitempty"`
}

type usageView struct {
	Tier       string `json:"tier"`
	TableBytes uint64 `json:"tableBytes"`
	CacheBytes uint64 `json:"cacheBytes"`
}

type rebuildView struct {
	Replicas    uint32 `json:"replicas"`
	Bytes       uint64 `json:"bytes"`
	SecondsLeft int64  `json:"secondsLeft,omitempty"`
}

func viewOfCluster(response *kaisov1.GetStatusResponse) clusterView {
	cluster := clusterView{
		ClusterID: response.ClusterId, FeatureLevel: response.FeatureLevel, SchemesPaused: response.SchemesPaused,
		Nodes:     each(response.Nodes, viewOfNode),
		Keyspaces: each(response.Keyspaces, viewOfKeyspace),
		Shards:    each(response.Shards, viewOfShard),
		Policies:  viewsOfPolicies(response),
		Problems:  list(response.Problems),
	}
	keyspaces := cluster.keyspacesByID()
	for _, shard := range cluster.Shards {
		if keyspace := keyspaces[shard.KeyspaceID]; keyspace != nil {
			keyspace.Shards++
			keyspace.Bytes += shard.Bytes
		}
	}
	for _, usage := range response.Usage {
		if keyspace := keyspaces[usage.KeyspaceId]; keyspace != nil {
			keyspace.LogicalBytes = usage.LogicalBytes
			for _, tier := range usage.Tiers {
				keyspace.Tiers = append(keyspace.Tiers, usageView{tier.Tier, tier.TableBytes, tier.CacheBytes})
				keyspace.PhysicalBytes += tier.TableBytes + tier.CacheBytes
			}
		}
	}
	if rebuild := response.Rebuild; rebuild != nil {
		cluster.Rebuild = &rebuildView{rebuild.Replicas, rebuild.Bytes, rebuild.TimeLeft.GetSeconds()}
	}
	return cluster
}

func (c clusterView) keyspacesByID() map[uint64]*keyspaceView {
	byID := map[uint64]*keyspaceView{}
	for i, keyspace := range c.Keyspaces {
		byID[keyspace.ID] = &c.Keyspaces[i]
	}
	return byID
}

func viewOfShard(shard *kaisov1.ShardStatus) shardView {
	return shardView{
		Keyspace: shard.Keyspace, KeyspaceID: shard.KeyspaceId, ID: shard.ShardId, Epoch: shard.Epoch, Start: shard.Start, End: shard.End,
		Leader: shard.LeaderNodeId, Replicas: list(shard.ReplicaNodeIds), Bytes: shard.Bytes, CallsPerSecond: shard.CallsPerSecond,
		Step: shard.Step, OversizedGroup: shard.OversizedGroup, Problem: shard.Problem, Scrub: viewOfScrub(shard),
		Members: each(shard.Members, func(m *kaisov1.MemberStatus) memberView {
			return memberView{m.NodeId, m.Learner, m.Lagging, m.LagEntries, m.Problem}
		}),
	}
}

func viewOfNode(status *kaisov1.NodeStatus) nodeView {
	node, scheme := status.Node, status.Storage.GetScheme()
	return nodeView{
		ID: node.GetNodeId(), Name: node.GetName(), State: enumWord(status.State, "NODE_STATE_"),
		Draining: status.Draining, Sickness: status.Sickness, FeatureLevel: status.FeatureLevel,
		Replicas: status.Replicas, Leaders: status.Leaders, ReplicaBytes: status.ReplicaBytes,
		CallsPerSecond: status.Calls.GetCallsPerSecond(), MeanLatencyMicros: status.Calls.GetMeanLatencyMicros(),
		Endpoint: node.GetEndpoint(), Zone: node.GetZone(), Labels: node.GetLabels(),
		SchemeVersion: scheme.GetVersion(), WantedSchemeVersion: status.WantedSchemeVersion, SchemeReason: scheme.GetReason(), SchemePaused: status.SchemePaused,
		Policy: status.Policy, LogTier: scheme.GetLogTier(), LevelTiers: each(scheme.GetLevels(), (*kaisov1.LevelScheme).GetTier),
		Tiers: each(status.Storage.GetTiers(), viewOfTier), Problems: list(status.Problems),
	}
}

func viewOfTier(tier *kaisov1.TierReport) tierView {
	return tierView{
		Name: tier.Name, Driver: tier.Driver, Role: tier.Role, Volatile: tier.Volatile,
		CapacityBytes: tier.CapacityBytes, UsedBytes: tier.UsedBytes, LogBytes: tier.LogBytes, CacheBytes: tier.CacheBytes,
		LevelBytes: list(tier.LevelBytes), LevelFiles: list(tier.LevelFiles),
		Devices: each(tier.Devices, func(device *kaisov1.DeviceReport) deviceView {
			return deviceView{device.Id, device.Path, overview.DeviceState(device), device.CapacityBytes, device.UsedBytes, list(device.Notes)}
		}),
	}
}

func viewOfKeyspace(record *kaisov1.KeyspaceRecord) keyspaceView {
	keyspace := record.Keyspace
	view := keyspaceView{
		Name: keyspace.GetName(), ID: record.Id, Replicas: keyspace.GetReplicas(), Engine: keyspace.GetEngine(),
		Partitioning: enumWord(keyspace.GetPartitioning(), "PARTITIONING_"), Tiers: []usageView{},
	}
	if record.PurgeAt != nil {
		view.PurgeAt = record.PurgeAt.AsTime()
	}
	if ttl := keyspace.GetDefaultTtl(); ttl != nil {
		view.DefaultTTL = ttl.AsDuration().String()
	}
	return view
}

// each and list never return nil, which JSON would show as null.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func list[T any](items []T) []T { return append([]T{}, items...) }

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(list(items), func(item T) bool { return !keep(item) })
}
