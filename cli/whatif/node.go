package whatif

import (
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/search"
)

// What an agent with its default settings needs.
const (
	memtableBytes   = float64(256 * size.MiB)
	logBytes        = float64(256 * size.MiB)
	level0Bytes     = float64(512 * size.MiB)
	processBytes    = float64(150 * size.MiB)
	headerBytes     = 34       // Of each record in a table.
	filterBytes     = 10.0 / 8 // For each record.
	indexEntryBytes = 32       // For each block.
	// The level above the last is about a tenth of it.
	upperShare = 0.1
	// The rest is for compactions under way and the free-space marks.
	fullestShare = 0.8
)

// node is one of so many equal nodes, with the best layout for it.
type node struct {
	*costmodel.Model
	layout      costmodel.Layout
	count       int
	memoryBytes float64
	fits        bool
	throughput  costmodel.Throughput // Of the whole cluster.
}

// plan spreads the data and the calls evenly over so many nodes, whose fastest tier has a given capacity.
func (q *question) plan(count int, fastBytes float64) *node {
	machine := costmodel.Machine{Cores: q.Node.Cores, BackgroundThreads: q.Node.BackgroundThreads, LogReserveBytes: logBytes, Level0ReserveBytes: level0Bytes}
	for _, t := range q.Tiers {
		machine.Tiers = append(machine.Tiers, costmodel.Tier{Device: t.device, Name: t.Name, CacheOnly: t.Role == "cache", Devices: *t.Devices, CapacityBytes: t.bytes()})
	}
	machine.Tiers[0].CapacityBytes = fastBytes

	n := &node{count: count}
	replicas, readShare := float64(q.Data.Replicas), *q.Workload.ReadPercent/100
	records, recordBytes := float64(q.Data.Size)/float64(q.Data.RecordSize)*replicas/float64(count), float64(q.Data.RecordSize+headerBytes)
	// Every replica takes each write, and one serves each read.
	callsPerCall := readShare + (1-readShare)*replicas
	// How long a file lives, and so whether it is cached, depends on the pace: first a guess, then the prediction.
	for pace, pass := 1000.0, 0; pass < 2; pass++ {
		n.Model = costmodel.New(machine, costmodel.Load{
			Callers: float64(q.Node.Callers), CallSeconds: q.Node.CPUPerCall.Seconds(), RecordBytes: recordBytes,
			Keyspaces: []costmodel.Keyspace{q.keyspace(records, recordBytes, pace*readShare, pace*(1-readShare)*replicas)},
		})
		n.layout, _ = search.Best(n.Model, n.byCapacity(), search.NoPins())
		n.throughput = n.Predict(&n.layout)
		pace = n.throughput.Mixed / callsPerCall
	}
	n.throughput.Mixed *= float64(count) / callsPerCall
	n.throughput.Reads *= float64(count)
	n.throughput.Writes *= float64(count) / replicas

	var stored, capacity float64
	for _, level := range n.Keyspaces[0].Levels {
		stored += level.Bytes
	}
	for _, t := range n.Tiers {
		if t.HoldsData() {
			capacity += t.CapacityBytes
		}
	}
	last := n.LastDataTier()
	n.fits = stored <= fullestShare*capacity && n.PlaceTables(&n.layout).TableBytes[last] <= fullestShare*n.Tiers[last].CapacityBytes
	n.memoryBytes = processBytes + memtableBytes + float64(q.Node.BlockCache) + stored/recordBytes*filterBytes + stored/max(recordBytes, costmodel.PageBytes)*indexEntryBytes
	return n
}

func (t *tier) bytes() float64 { return float64(t.Capacity) * float64(*t.Devices) }

// keyspace is a node's data once it has been written for a long time.
func (q *question) keyspace(records, recordBytes, reads, writes float64) costmodel.Keyspace {
	k := costmodel.Keyspace{ReadsPerSecond: reads, WritesPerSecond: writes}
	upper, last := &k.Levels[costmodel.Levels-2], &k.Levels[costmodel.Levels-1]
	if last.Bytes = records * recordBytes; writes > 0 {
		upper.Bytes = upperShare * last.Bytes
		k.Levels[0].Bytes = min(level0Bytes/2, upper.Bytes)
	}
	for level, times := range costmodel.Amplification(&k.Levels, level0Bytes) {
		k.Levels[level].WrittenPerWrite = times * recordBytes
	}
	// A cached block brings its neighbours, which are of no use where hot keys are scattered.
	cachedBytes := recordBytes
	if q.Workload.Keys == "zipfian" {
		cachedBytes = max(recordBytes, costmodel.PageBytes)
	}
	classes := q.popularity(records)
	inMemory, inUpper := recent(classes, float64(q.Node.BlockCache)/cachedBytes), recent(classes, upper.Bytes/recordBytes)
	lastReads := make([]float64, len(classes))
	for i, c := range classes {
		upper.ReadsPerSecond += reads * c.calls * max(inUpper[i]-inMemory[i], 0)
		lastReads[i] = reads * c.calls * (1 - max(inUpper[i], inMemory[i]))
		last.ReadsPerSecond += lastReads[i]
	}
	upper.Heat, last.Heat = costmodel.EvenHeat(), q.heat(lastReads)
	return k
}

// byCapacity is where the search starts: each level on the first tier that has room for it, or else on the last.
func (n *node) byCapacity() costmodel.Layout {
	layout := costmodel.Layout{Log: n.DataTierFrom(0), HitTarget: search.DefaultHitTarget}
	tier, used := layout.Log, 0.0
	for level := range layout.Levels {
		bytes := n.FullBytes(0, level)
		for tier < n.LastDataTier() && used+bytes > n.Room(tier, layout.Log) {
			tier, used = n.DataTierFrom(tier+1), 0
		}
		layout.Levels[level], used = tier, used+bytes
	}
	for t := range n.LastDataTier() {
		layout.CacheBytes[t] = n.Tiers[t].CapacityBytes
	}
	return layout
}
