package costmodel

import (
	"cmp"
	"math"
	"slices"
)

// Layout is a scheme, with tiers by their position.
type Layout struct {
	Log        int
	Levels     [Levels]int
	CacheBytes [MaxTiers]float64
	// HitTarget is the share of reads at which caches stop filling.
	HitTarget float64
	// Keyspaces has one for each of the load's, or none.
	Keyspaces []Allotment
}

// Allotment is one keyspace's part of a layout.
type Allotment struct {
	// Levels is nil if the layout's own hold.
	Levels             *[Levels]int
	MinBytes, MaxBytes [MaxTiers]float64
	// Priority is how many times the keyspace's operations count in a score.
	Priority float64
}

var unbounded = func() Allotment {
	a := Allotment{Priority: 1}
	for tier := range a.MaxBytes {
		a.MaxBytes[tier] = math.Inf(1)
	}
	return a
}()

// Unbounded is the allotment of a keyspace of which nothing is asked.
func Unbounded() Allotment { return unbounded }

func (l *Layout) allotment(keyspace int) *Allotment {
	if l.Keyspaces == nil {
		return &unbounded
	}
	return &l.Keyspaces[keyspace]
}

// LevelsOf returns the tier of each of a keyspace's levels.
func (l *Layout) LevelsOf(keyspace int) *[Levels]int {
	return cmp.Or(l.allotment(keyspace).Levels, &l.Levels)
}

// Throughput is a prediction, in operations a second.
type Throughput struct {
	// Mixed is that of the load's own mix. The others are for its reads or its writes alone, or 0 if it has none.
	Mixed, Reads, Writes float64
	// Bound says what takes the most time in the mix, such as "reads on hdd".
	Bound string
}

// Model is one machine under one load. It never changes, so goroutines may share it.
type Model struct {
	Machine
	Load
	// Hottest lists the slices that are read, in the order in which a cache takes them.
	Hottest []Slice

	last      int
	readOnly  bool
	fullBytes [][Levels]float64
	// behind is the model with the backlog that L0 has now, or nil if it has none.
	behind     *Model
	hasBacklog bool
}

// Slice is the files or blocks of one level that are about equally hot.
type Slice struct {
	Keyspace, Level       int
	Bytes, ReadsPerSecond float64
	// Cached is the share of a file's life that it would spend in a cache with room for it.
	Cached float64

	band   band
	blocks bool
}

// These mirror the storage library's choice of moves.
const (
	bytesPerEarningRead = 128 << 10
	moverDelaySeconds   = 0.25
)

// New returns the model of a machine under a load that has some operations.
func New(machine Machine, load Load) *Model {
	m := &Model{Machine: machine, Load: load, last: machine.LastDataTier(), readOnly: load.ReadOnly()}
	m.sizeLevels()
	for k := range load.Keyspaces {
		keyspace := &load.Keyspaces[k]
		for l := range keyspace.Levels {
			level := &keyspace.Levels[l]
			if level.Bytes == 0 || level.ReadsPerSecond == 0 {
				continue
			}
			// A compaction replaces a cached file with one that must earn its place anew.
			lifeSeconds := level.Bytes / (level.WrittenPerWrite * keyspace.WritesPerSecond)
			heat, cachedShare, blocks := &level.Heat, copiedShare, level.BlockHeat[0] > 0
			if blocks {
				heat, cachedShare = &level.BlockHeat, blockHitShare
			}
			for b := range bands(heat) {
				slice := Slice{Keyspace: k, Level: l, Bytes: level.Bytes * b.bytes, ReadsPerSecond: level.ReadsPerSecond * b.reads, band: b, blocks: blocks}
				if slice.Cached = cachedShare(slice, lifeSeconds); slice.Cached > 0 {
					m.Hottest = append(m.Hottest, slice)
				}
			}
		}
	}
	slices.SortFunc(m.Hottest, func(a, b Slice) int { return cmp.Compare(b.ReadsPerSecond*a.Bytes, a.ReadsPerSecond*b.Bytes) })
	m.behind = m.withBacklog()
	return m
}

// copiedShare is the part of a file's life that is left once it has earned a copy.
func copiedShare(slice Slice, lifeSeconds float64) float64 {
	earnSeconds := slice.Bytes / bytesPerEarningRead / slice.ReadsPerSecond
	return 1 - (earnSeconds+moverDelaySeconds)/lifeSeconds
}

// blockHitShare is the part of a block's reads that come after its first.
func blockHitShare(slice Slice, lifeSeconds float64) float64 {
	reads := slice.ReadsPerSecond * lifeSeconds * PageBytes / slice.Bytes
	return 1 + math.Expm1(-reads)/reads
}

// sizeLevels gives L0 its keyspace's part of the node's reserve, and the level that it merges into as much again.
// More than the whole reserve in L0 is a backlog, which a better layout might clear.
func (m *Model) sizeLevels() {
	_, writes := m.Rates()
	m.fullBytes = make([][Levels]float64, len(m.Keyspaces))
	for k := range m.Keyspaces {
		keyspace, full := &m.Keyspaces[k], &m.fullBytes[k]
		for l := range full {
			full[l] = keyspace.Levels[l].Bytes
		}
		if m.readOnly {
			continue
		}
		reserve := m.Level0ReserveBytes * keyspace.WritesPerSecond / writes
		if reserve > 0 {
			full[0] = min(max(full[0], reserve), m.Level0ReserveBytes)
		}
		if base := slices.IndexFunc(full[1:], func(bytes float64) bool { return bytes > 0 }); base >= 0 {
			full[1+base] += reserve
		}
	}
}

func (m *Model) withBacklog() (behind *Model) {
	for k := range m.Keyspaces {
		if levels := &m.Keyspaces[k].Levels; levels[0].Bytes > m.fullBytes[k][0] {
			if behind == nil {
				behind = new(*m)
				behind.fullBytes, behind.hasBacklog = slices.Clone(m.fullBytes), true
			}
			// The sizes already show the merges that the reserve stands for.
			for l := range levels {
				behind.fullBytes[k][l] = levels[l].Bytes
			}
		}
	}
	return behind
}

// steady solves a layout. A backlog takes the room of other levels, and stays unless compactions keep up in spite of that.
func (m *Model) steady(layout *Layout, byPriority bool) (traffic, solution) {
	if m.behind != nil {
		if tr, s := m.behind.steady(layout, byPriority); s.stalled {
			return tr, s
		}
	}
	tr := m.traffic(m.Place(layout), byPriority)
	return tr, m.solve(tr)
}

// Predict returns the throughput under a layout, once its files have come to rest.
func (m *Model) Predict(layout *Layout) Throughput {
	traffic, mixed := m.steady(layout, false)
	reads, writes := traffic, traffic
	reads.writes, reads.streamed, reads.written = 0, [MaxTiers]float64{}, [MaxTiers]float64{}
	writes.reads, writes.fetched = 0, [MaxTiers]float64{}
	return Throughput{Mixed: mixed.rate, Reads: m.solve(reads).rate, Writes: m.solve(writes).rate, Bound: m.describe(mixed)}
}

// Score is the mixed throughput, with each keyspace's operations counted by its priority.
func (m *Model) Score(layout *Layout) float64 {
	_, s := m.steady(layout, true)
	return s.rate
}

// Savings returns the time that is saved by serving a read, and by writing a byte, on one tier in place of another.
func (m *Model) Savings(layout *Layout, fast, slow int) (perRead, perByte float64) {
	const step = 0.1
	base, _ := m.steady(layout, true)
	operations := base.reads + base.writes
	reads, bytes := step*operations, step*operations*max(m.RecordBytes, PageBytes)
	seconds := func(tier int, reads, bytes float64) float64 {
		more := base
		more.fetched[tier] += reads
		more.streamed[tier] += bytes
		more.written[tier] += bytes
		return operations / m.solve(more).rate
	}
	return (seconds(slow, reads, 0) - seconds(fast, reads, 0)) / reads, (seconds(slow, 0, bytes) - seconds(fast, 0, bytes)) / bytes
}

// Migration returns the table bytes that change tiers between two layouts, and the devices' time to copy them.
// Cached copies are left out, since a node makes each only once its reads have paid for it.
func (m *Model) Migration(from, to *Layout) (bytes, seconds float64) {
	before, after := m.PlaceTables(from), m.PlaceTables(to)
	for k := range m.Keyspaces {
		for l := range Levels {
			for t := range m.Tiers {
				tier := &m.Tiers[t]
				change := (after.keyspaces[k].homes[l][t] - before.keyspaces[k].homes[l][t]) * m.Keyspaces[k].Levels[l].Bytes
				if change > 0 {
					bytes += change
					seconds += change * streamTime(&tier.Writes, tier.StreamWrite, 1, 1) / float64(tier.Devices)
				} else if change < 0 {
					seconds -= change * streamTime(&tier.Reads, tier.StreamRead, 1, 1) / float64(tier.Devices)
				}
			}
		}
	}
	return bytes, seconds
}
