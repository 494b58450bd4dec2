package costmodel

import (
	"cmp"
	"math"
	"slices"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Fewer operations a second than this are a health check or a person, not a load.
	leastBusyRate = 20
	rateHalfLife  = 3 * time.Second
	reportSpan    = 5 * time.Second // That of a report's own means.
	// Compactions come in bursts, so their bytes are averaged by work and not by time: over this many
	// fillings of L0. The estimate from the levels' sizes weighs as much as a part of one.
	compactionHalfLife = 16
	estimateWeight     = 0.25
)

// History is a node's load, averaged over its reports. The zero value has seen none.
type History struct {
	// Load has no keyspaces until the node has been busy. After that, a pause leaves its rates as they were.
	Load Load
	// Busy tells whether the latest report showed a load.
	Busy bool

	// Means of figures that Load has as ratios.
	outsideDevices, busyCores, logBytes, logAppends float64
	compactions                                     []compactions // One for each of Load's keyspaces.
	// last is the latest report's keyspaces, busy or not.
	last []*kaisov1.KeyspaceWorkload
}

// compactions holds totals that fade with later writes.
type compactions struct {
	writes  float64
	written [Levels]float64
}

// With returns the history after another report, which came so long after the last.
func (h History) With(report *kaisov1.WorkloadReport, elapsed time.Duration) History {
	next, parts := h, partsOf(report)
	next.last = parts
	next.Busy = sane(report.GetReadsPerSecond())+sane(report.GetWritesPerSecond()) >= leastBusyRate
	if !next.Busy && h.Load.Keyspaces == nil {
		return next
	}
	step := step{seconds: elapsed.Seconds(), level0Bytes: max(float64(report.GetLevel0ReserveBytes()), 1)}
	step.sizes = 1 - math.Exp2(-step.seconds/rateHalfLife.Seconds())
	if h.Load.Keyspaces == nil {
		step.seconds, step.sizes = max(elapsed, reportSpan).Seconds(), 1
	}
	if next.Busy {
		step.rates = step.sizes
	}
	inDevices := sane(report.GetReaders()) + sane(report.GetLogWriters())
	blend(&next.Load.Callers, max(sane(report.GetCallers()), inDevices), step.rates)
	blend(&next.outsideDevices, sane(report.GetCallers())-inDevices, step.rates)
	blend(&next.busyCores, report.GetBusyCores(), step.rates)
	blend(&next.logBytes, report.GetLogBytesPerSecond(), step.rates)
	blend(&next.logAppends, report.GetLogAppendsPerSecond(), step.rates)

	next.Load.Keyspaces, next.compactions = make([]Keyspace, len(parts)), make([]compactions, len(parts))
	for i, part := range parts {
		own := step
		if at := slices.IndexFunc(h.Load.Keyspaces, func(k Keyspace) bool { return k.ID == part.KeyspaceId }); at >= 0 {
			next.Load.Keyspaces[i], next.compactions[i] = h.Load.Keyspaces[at], h.compactions[at]
		} else {
			own.sizes = 1
		}
		own.follow(&next.Load.Keyspaces[i], part)
	}
	reads, writes := next.Load.Rates()
	if reads+writes == 0 || next.Load.Callers == 0 {
		return History{} // The keyspaces that had the load are gone.
	}
	next.Load.CallSeconds = min(next.busyCores, next.outsideDevices) / (reads + writes)
	// The log also takes records that are nobody's writes, which would outweigh a few.
	if writes >= leastBusyRate && next.logBytes > 0 {
		next.Load.RecordBytes = next.logBytes / writes
		next.Load.WritesPerCall = writes / cmp.Or(next.logAppends, writes)
	}
	for i, part := range parts {
		if at := slices.IndexFunc(h.last, func(k *kaisov1.KeyspaceWorkload) bool { return k.KeyspaceId == part.KeyspaceId }); at >= 0 {
			next.compactions[i].owe(h.last[at].Levels, part.Levels)
		}
		step.amplify(&next.Load.Keyspaces[i], &next.compactions[i], part, max(next.Load.RecordBytes, 1))
	}
	return next
}

// step is how one report enters a history.
type step struct {
	seconds, level0Bytes float64
	// The report's weight in the means.
	rates, sizes float64
}

// blend lets a mean reach 0, where it would otherwise fade for ever and make ratios of nothing.
func blend(mean *float64, figure, weight float64) {
	if *mean += (sane(figure) - *mean) * weight; *mean < 1e-6 {
		*mean = 0
	}
}

func (s step) follow(keyspace *Keyspace, part *kaisov1.KeyspaceWorkload) {
	keyspace.ID = part.KeyspaceId
	blend(&keyspace.ReadsPerSecond, part.ReadsPerSecond, s.rates)
	blend(&keyspace.WritesPerSecond, part.WritesPerSecond, s.rates)
	for l, reported := range part.Levels[:min(len(part.Levels), Levels)] {
		level := &keyspace.Levels[l]
		blend(&level.Bytes, float64(reported.Bytes), s.sizes)
		level.Bytes = math.Floor(level.Bytes)
		blend(&level.ReadsPerSecond, reported.ReadsPerSecond, s.rates)
		if reads := sane(reported.ReadsPerSecond) * s.rates; reads > 0 {
			for i, share := range heatOf(reported.ReadShares) {
				blend(&level.Heat[i], share, min(reads/level.ReadsPerSecond, 1))
			}
			// The node's counts of blocks are slow to change, and need no mean.
			if level.BlockHeat = [Slices]float64{}; len(reported.BlockShares) > 0 {
				level.BlockHeat = heatOf(reported.BlockShares)
			}
		}
	}
}

func heatOf(shares []float32) (heat [Slices]float64) {
	if len(shares) != Slices-1 {
		return EvenHeat()
	}
	var before float64
	for i, share := range shares {
		heat[i] = max(min(sane(float64(share)), 1)-before, 0)
		before += heat[i]
	}
	heat[Slices-1] = 1 - before
	return heat
}

// owe counts debt when it is run up, and takes it back when it is paid: a byte that piles up above a level
// has yet to be written there. Otherwise a load would look the cheaper, the further its compactions fell behind.
func (c *compactions) owe(before, now []*kaisov1.LevelWorkload) {
	var piled float64
	for l := range min(len(before), len(now), Levels) {
		if now[l].Bytes > 0 || before[l].Bytes > 0 {
			c.written[l] += piled
		}
		piled += float64(now[l].Bytes) - float64(before[l].Bytes)
	}
}

func (s step) amplify(keyspace *Keyspace, seen *compactions, part *kaisov1.KeyspaceWorkload, recordBytes float64) {
	writes, writesPerFilling := sane(part.WritesPerSecond)*s.seconds, s.level0Bytes/recordBytes
	kept := math.Exp2(-writes / writesPerFilling / compactionHalfLife)
	seen.writes = seen.writes*kept + writes
	for l, reported := range part.Levels[:min(len(part.Levels), Levels)] {
		seen.written[l] = seen.written[l]*kept + sane(reported.WrittenBytesPerSecond)*s.seconds
	}
	assumed := estimateWeight * writesPerFilling
	for l, times := range Amplification(&keyspace.Levels, s.level0Bytes) {
		keyspace.Levels[l].WrittenPerWrite = (max(seen.written[l], 0) + assumed*times*recordBytes) / (seen.writes + assumed)
	}
}

// partsOf lists the reported keyspaces, and what they leave of the node's figures if that is not next to nothing.
func partsOf(report *kaisov1.WorkloadReport) []*kaisov1.KeyspaceWorkload {
	const negligible = 0.05
	rest := &kaisov1.KeyspaceWorkload{ReadsPerSecond: report.GetReadsPerSecond(), WritesPerSecond: report.GetWritesPerSecond(), Levels: report.GetLevels()}
	if len(report.GetKeyspaces()) == 0 {
		return []*kaisov1.KeyspaceWorkload{rest}
	}
	for _, part := range report.Keyspaces {
		rest.ReadsPerSecond -= part.ReadsPerSecond
		rest.WritesPerSecond -= part.WritesPerSecond
	}
	var bytes, restBytes uint64
	rest.Levels = nil
	for l, whole := range report.Levels {
		level := &kaisov1.LevelWorkload{Bytes: whole.Bytes, ReadsPerSecond: whole.ReadsPerSecond, WrittenBytesPerSecond: whole.WrittenBytesPerSecond}
		for _, part := range report.Keyspaces {
			if l < len(part.Levels) {
				level.Bytes -= min(part.Levels[l].Bytes, level.Bytes)
				level.ReadsPerSecond -= part.Levels[l].ReadsPerSecond
				level.WrittenBytesPerSecond -= part.Levels[l].WrittenBytesPerSecond
			}
		}
		rest.Levels, bytes, restBytes = append(rest.Levels, level), bytes+whole.Bytes, restBytes+level.Bytes
	}
	if float64(restBytes) <= negligible*float64(bytes) && rest.ReadsPerSecond+rest.WritesPerSecond <= negligible*(report.ReadsPerSecond+report.WritesPerSecond) {
		return report.Keyspaces
	}
	return append(slices.Clip(report.Keyspaces), rest)
}
