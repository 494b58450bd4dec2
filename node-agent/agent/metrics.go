package agent

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"kaiso.dev/kaiso/internal/operation"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/meter"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	useKey    = attribute.Key("kaiso.tier.use")
	roleKey   = attribute.Key("kaiso.tier.role")
	levelKey  = attribute.Key("kaiso.level")
	deviceKey = attribute.Key("kaiso.device.id")
	causeKey  = attribute.Key("kaiso.stall.cause")
	steerKey  = attribute.Key("kaiso.compaction.technique")
	moveKey   = attribute.Key("kaiso.vlog.cause")
	stageKey  = attribute.Key("kaiso.replica.stage")
)

// docs/telemetry.md lists these, and the charts' alerts and dashboards rely on them.
var (
	serverCalls  = telemetry.NewCounter("kaiso.server.calls", "{call}", "Clients' calls that were answered.")
	callDuration = telemetry.NewHistogram("kaiso.server.call.duration", "From a call's arrival until its reply is ready.")

	nodeSick        = telemetry.NewGauge("kaiso.node.sick", "{status}", "1 while a data device or the commit log hangs or fails.")
	nodeFull        = telemetry.NewGauge("kaiso.node.full", "{status}", "1 while the node has no room for more values.")
	replicaCount    = telemetry.NewGauge("kaiso.replica.running", "{replica}", "The node's running replicas.")
	replicaLag      = telemetry.NewGauge("kaiso.replica.lag", "{entry}", "The most committed entries that a follower lacks, or a replica has yet to apply.")
	damagedReplicas = telemetry.NewGauge("kaiso.replica.damaged", "{replica}", "The node's replicas that are known to be damaged.")
	scrubbed        = telemetry.NewCounter("kaiso.scrub.io", "By", "What the scrubber has read.")

	schemeVersion = telemetry.NewGauge("kaiso.scheme.version", "{version}", "The scheme in force. 0 is the node's local rule.")
	engineGets    = telemetry.NewCounter("kaiso.engine.gets", "{key}", "Keys looked up. A hit read no device.")
	stallTime     = telemetry.NewCounter("kaiso.engine.stall.time", "s", "The time that writes were held back, summed over replicas.")
	migrations    = telemetry.NewCounter("kaiso.migration.completed", "{table}", "Tables that were moved to another device.")
	migrated      = telemetry.NewCounter("kaiso.migration.io", "By", "The size of the tables that were moved.")
	migrating     = telemetry.NewGauge("kaiso.migration.active", "{table}", "Tables that are being moved.")
	spills        = telemetry.NewCounter("kaiso.scheme.spills", "{file}", "Files that went to another tier than the scheme's, for lack of room.")
	cacheFills    = telemetry.NewCounter("kaiso.cache.fills", "{table}", "Tables that were copied into a faster tier's cache.")
	evictions     = telemetry.NewCounter("kaiso.cache.evictions", "{table}", "Cached copies that were dropped.")

	blockUsage   = telemetry.NewGauge("kaiso.cache.block.usage", "By", "The part of a tier's cache that is blocks, indexes and filters.")
	blockReads   = telemetry.NewCounter("kaiso.cache.block.reads", "{read}", "Those of a tier's reads that cached blocks served.")
	blockWritten = telemetry.NewCounter("kaiso.cache.block.written", "By", "The cached blocks that were written to a tier.")
	blockMemory  = telemetry.NewGauge("kaiso.cache.block.memory", "By", "The memory that cached blocks need.")
	indexReads   = telemetry.NewCounter("kaiso.cache.index.reads", "{read}", "Reads of cached indexes and filters, as tables were opened.")

	heatHeirs      = telemetry.NewCounter("kaiso.heat.heirs", "{table}", "Outputs of compactions that inherited heat.")
	steered        = telemetry.NewCounter("kaiso.compaction.steered", "{compaction}", "Informed, reverse and staging compactions.")
	deferredTables = telemetry.NewGauge("kaiso.compaction.deferred", "{table}", "Tables of L0 whose compaction is put off.")

	overflowReplicas = telemetry.NewGauge("kaiso.overflow.replicas", "{replica}", "The replicas that are taking writes past a stall.")
	overflowUsage    = telemetry.NewGauge("kaiso.overflow.usage", "By", "What their overflows hold.")
	overflowLimit    = telemetry.NewGauge("kaiso.overflow.limit", "By", "The most that the scheme lets them hold.")
	overflowSwitches = telemetry.NewCounter("kaiso.overflow.switches", "{switch}", "The times that a replica began to use its overflow.")
	overflowWritten  = telemetry.NewCounter("kaiso.overflow.written", "By", "What went into overflows.")
	overflowDrained  = telemetry.NewCounter("kaiso.overflow.drained", "By", "What left them.")

	valueBuffers = telemetry.NewGauge("kaiso.vlog.buffer.usage", "By", "The values of vlog replicas that wait on the fastest tier.")
	valueGarbage = telemetry.NewGauge("kaiso.vlog.garbage", "By", "The dead values that are known to lie in chunks.")
	valuesMoved  = telemetry.NewCounter("kaiso.vlog.written", "By", "What was written to chunks.")
	valueReads   = telemetry.NewCounter("kaiso.vlog.reads", "{read}", "Reads of chunks that waited for a device.")
	valueBatches = telemetry.NewCounter("kaiso.vlog.read.batches", "{batch}", "The submissions that carried them.")

	tierUsage   = telemetry.NewGauge("kaiso.tier.usage", "By", "What a tier holds.")
	tierLimit   = telemetry.NewGauge("kaiso.tier.limit", "By", "A tier's capacity.")
	levelUsage  = telemetry.NewGauge("kaiso.level.usage", "By", "The tables of one level that have their home on a tier.")
	tierReads   = telemetry.NewCounter("kaiso.tier.reads", "{read}", "Reads of blocks that a tier served to clients' calls.")
	cacheReads  = telemetry.NewCounter("kaiso.cache.reads", "{read}", "Those of a tier's reads that cached copies and blocks served.")
	tierWritten = telemetry.NewCounter("kaiso.tier.written", "By", "What was written to a tier.")

	deviceWriters = telemetry.NewGauge("kaiso.device.writers", "{writer}", "The mean number of writers inside a device, over the last seconds.")
	writerLimit   = telemetry.NewGauge("kaiso.device.writer.limit", "{writer}", "The most background writers that the scheme allows a device, if it has a limit.")
	deviceStatus  = telemetry.NewGauge("kaiso.device.status", "{status}", "1 for the state that a device is in.")
)

// describe is the agent's source of metrics.
func (p *parts) describe(b *telemetry.Batch, calls *meter.Meter) {
	describeCalls(b, calls)
	describeReplicas(b, p.shards)
	// The link to etcd reports a failure.
	if report, err := p.node.Report(); err == nil {
		describeEngine(b, report)
		describeOverflow(b, report)
		describeValueLog(b, report.ValueLog)
		for _, tier := range report.Tiers {
			describeTier(b, tier)
			describeDevices(b, tier, report.Scheme)
		}
	}
}

// describeCalls gives every series from the start, since a rate misses the step to a series' first value.
func describeCalls(b *telemetry.Batch, calls *meter.Meter) {
	b.Count(serverCalls, float64(calls.Outcomes(meter.Succeeded)))
	for outcome := meter.Succeeded + 1; outcome <= meter.LastOutcome; outcome++ {
		b.Count(serverCalls, float64(calls.Outcomes(outcome)), semconv.ErrorTypeKey.String(telemetry.Word(outcome, "ERROR_CODE_")))
	}
	for kind := range operation.Other {
		counts, seconds := calls.Durations(kind)
		b.Durations(callDuration, counts, seconds, semconv.DBOperationName(kind.String()))
	}
}

func describeReplicas(b *telemetry.Batch, shards *host.Host) {
	health := shards.Health()
	b.Flag(nodeSick, health.Problem != "")
	b.Flag(nodeFull, health.Full)
	running := shards.Running()
	var leaders int
	var mostUnreplicated, mostUnapplied uint64
	for _, r := range running {
		if r.Leads() {
			leaders++
		}
		unreplicated, unapplied := r.Lag()
		mostUnreplicated, mostUnapplied = max(mostUnreplicated, unreplicated), max(mostUnapplied, unapplied)
	}
	b.Gauge(replicaCount, float64(leaders), telemetry.State.String("leader"))
	b.Gauge(replicaCount, float64(len(running)-leaders), telemetry.State.String("follower"))
	b.Gauge(replicaLag, float64(mostUnreplicated), stageKey.String("replicate"))
	b.Gauge(replicaLag, float64(mostUnapplied), stageKey.String("apply"))
	readBytes, damaged := shards.Scrubbing()
	b.Count(scrubbed, float64(readBytes))
	b.Gauge(damagedReplicas, float64(damaged))
}

func describeEngine(b *telemetry.Batch, report *kaisov1.StorageReport) {
	b.Gauge(schemeVersion, float64(report.Scheme.GetVersion()))
	b.Count(engineGets, float64(report.MemoryGets), telemetry.CacheHit.Bool(true))
	b.Count(engineGets, float64(report.DeviceGets), telemetry.CacheHit.Bool(false))
	b.Count(stallTime, report.MemoryStallSeconds, causeKey.String("memory"))
	b.Count(stallTime, report.CompactionStallSeconds, causeKey.String("compaction"))
	b.Count(migrations, float64(report.Migrations))
	b.Count(migrated, float64(report.MigratedBytes))
	b.Gauge(migrating, float64(len(slices.DeleteFunc(report.Moves, (*kaisov1.TableMove).GetCacheFill))))
	b.Count(spills, float64(report.Spills))
	b.Count(cacheFills, float64(report.CacheFills))
	b.Count(evictions, float64(report.CacheEvictions))
	b.Gauge(blockMemory, float64(report.BlockMemoryBytes))
	b.Count(heatHeirs, float64(report.HeatHeirs))
	b.Count(steered, float64(report.InformedCompactions), steerKey.String("informed"))
	b.Count(steered, float64(report.ReverseCompactions), steerKey.String("reverse"))
	b.Count(steered, float64(report.StagingCompactions), steerKey.String("staging"))
	b.Gauge(deferredTables, float64(report.DeferredTables))
}

func describeOverflow(b *telemetry.Batch, report *kaisov1.StorageReport) {
	overflow := report.Overflow
	b.Gauge(overflowReplicas, float64(overflow.GetReplicas()))
	b.Gauge(overflowUsage, float64(overflow.GetBytes()))
	b.Gauge(overflowLimit, float64(report.Scheme.GetOverflowBytes()))
	b.Count(overflowSwitches, float64(overflow.GetSwitches()))
	b.Count(overflowWritten, float64(overflow.GetWrittenBytes()))
	b.Count(overflowDrained, float64(overflow.GetDrainedBytes()))
	b.Count(stallTime, overflow.GetStallSeconds(), causeKey.String("overflow"))
}

func describeValueLog(b *telemetry.Batch, values *kaisov1.ValueLogReport) {
	b.Gauge(valueBuffers, float64(values.GetBufferBytes()))
	b.Gauge(valueGarbage, float64(values.GetGarbageBytes()))
	b.Count(valuesMoved, float64(values.GetReclaimedBytes()), moveKey.String("reclaim"))
	b.Count(valuesMoved, float64(values.GetCollectedBytes()), moveKey.String("garbage"))
	b.Count(valuesMoved, float64(values.GetRegroupedBytes()), moveKey.String("scan"))
	b.Count(valueReads, float64(values.GetDeviceReads()))
	b.Count(valueBatches, float64(values.GetReadBatches()))
}

func describeTier(b *telemetry.Batch, tier *kaisov1.TierReport) {
	name := telemetry.TierName.String(tier.Name)
	b.Gauge(tierLimit, float64(tier.CapacityBytes), name, roleKey.String(tier.Role))
	b.Gauge(tierUsage, float64(tier.LogBytes), name, useKey.String("log"))
	b.Gauge(tierUsage, float64(tier.CacheBytes), name, useKey.String("cache"))
	b.Gauge(tierUsage, float64(tier.UsedBytes-min(tier.UsedBytes, tier.LogBytes+tier.CacheBytes)), name, useKey.String("data"))
	for level, bytes := range tier.LevelBytes {
		b.Gauge(levelUsage, float64(bytes), name, levelKey.Int(level))
	}
	b.Count(tierReads, float64(tier.Reads), name)
	b.Count(cacheReads, float64(tier.CacheReads), name)
	b.Count(tierWritten, float64(tier.WrittenBytes), name)
	b.Gauge(blockUsage, float64(tier.BlockBytes), name)
	b.Count(blockReads, float64(tier.BlockReads), name)
	b.Count(blockWritten, float64(tier.BlockWrittenBytes), name)
	b.Count(indexReads, float64(tier.IndexReads), name)
}

func describeDevices(b *telemetry.Batch, tier *kaisov1.TierReport, scheme *kaisov1.Scheme) {
	var limit uint32
	for _, planned := range scheme.GetTiers() {
		if planned.Name == tier.Name {
			limit = planned.WriterLimit
		}
	}
	for _, device := range tier.Devices {
		name, id := telemetry.TierName.String(tier.Name), deviceKey.String(device.Id)
		b.Gauge(deviceWriters, device.MeanWriters, name, id)
		if limit > 0 {
			b.Gauge(writerLimit, float64(limit), name, id)
		}
		const active = kaisov1.DeviceState_DEVICE_STATE_ACTIVE
		for state := active; state <= kaisov1.DeviceState_DEVICE_STATE_FAILED; state++ {
			b.Flag(deviceStatus, state == cmp.Or(device.State, active), name, id, telemetry.State.String(telemetry.Word(state, "DEVICE_STATE_")))
		}
	}
}
