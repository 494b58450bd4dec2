// Package search finds the layout for which the cost model predicts the most. It does no I/O.
package search

import (
	"math"
	"slices"

	"kaiso.dev/kaiso/placement-controller/costmodel"
)

// Free marks a choice that is left to the search.
const Free = -1

const (
	// A smaller gain is within the model's error, and does not outweigh the starting layout.
	leastGain = 1.02
	// Sizes come in steps of a tier's capacity, so that a little noise leaves them as they are.
	sizeSteps = 32
	maxPasses = 3
)

// Pins are the choices that policies have made.
type Pins struct {
	Log        int
	Levels     [costmodel.Levels]int
	CacheBytes [costmodel.MaxTiers]float64
	// Keyspaces has one for each of the load's, or none. Their own Levels may hold Free.
	Keyspaces []costmodel.Allotment
}

// NoPins leaves everything to the search.
func NoPins() Pins {
	pins := Pins{Log: Free}
	for level := range pins.Levels {
		pins.Levels[level] = Free
	}
	for tier := range pins.CacheBytes {
		pins.CacheBytes[tier] = Free
	}
	return pins
}

// Best returns the best layout that keeps to the pins, and the share by which it beats the starting one
// with the pins laid over it. Unless another is clearly better, it returns that one and 0.
func Best(m *costmodel.Model, start costmodel.Layout, pins Pins) (best costmodel.Layout, gain float64) {
	s := searcher{Model: m, pins: pins}
	start = s.pinned(start)
	startScore := m.Score(&start)
	s.best, s.score = start, startScore
	for range maxPasses {
		before := s.score
		s.tryLogs()
		s.tryCuts()
		s.tryCaches()
		// With two tiers there is one cut, and a pass has tried all of its places.
		if s.score == before || len(m.Tiers) <= 2 {
			break
		}
	}
	if len(m.Keyspaces) > 1 {
		s.tryDivision()
	}
	if s.score < startScore*leastGain {
		return start, 0
	}
	return s.best, s.score/startScore - 1
}

type searcher struct {
	*costmodel.Model
	pins  Pins
	best  costmodel.Layout
	score float64
}

// try keeps a layout that is better by more than the solver's own tolerance. One that takes the log or L0
// to a slower tier must be clearly better, since every write pays for that if writes come back.
func (s *searcher) try(layout costmodel.Layout) {
	needed := 1.005
	if layout.Log > s.best.Log || layout.Levels[0] > s.best.Levels[0] {
		needed = leastGain
	}
	if score := s.Score(&layout); score > s.score*needed {
		s.best, s.score = layout, score
	}
}

func (s *searcher) pinned(layout costmodel.Layout) costmodel.Layout {
	if s.pins.Log != Free {
		layout.Log = s.pins.Log
	}
	layout.Levels = overlaid(layout.Levels, &s.pins.Levels)
	for tier, bytes := range s.pins.CacheBytes {
		if bytes != Free {
			layout.CacheBytes[tier] = bytes
		}
	}
	layout.Keyspaces = slices.Clone(s.pins.Keyspaces)
	for k, allotment := range layout.Keyspaces {
		if allotment.Levels != nil {
			layout.Keyspaces[k].Levels = new(overlaid(layout.Levels, allotment.Levels))
		}
	}
	return layout
}

func overlaid(levels [costmodel.Levels]int, pins *[costmodel.Levels]int) [costmodel.Levels]int {
	for level, tier := range pins {
		if tier != Free {
			levels[level] = tier
		}
	}
	return levels
}

// tryCuts moves the border below each data tier in turn: the levels above it go there or higher, the rest lower.
func (s *searcher) tryCuts() {
	for tier := s.DataTierFrom(0); tier < s.LastDataTier(); tier = s.DataTierFrom(tier + 1) {
		base, next := s.best, s.DataTierFrom(tier+1)
		for _, cut := range [...]int{1, 2, 3, 4, 5, 6, costmodel.Levels, 0} {
			// An empty level goes with those above it, since it is small when it first has files.
			// Under reads alone L0 stays too, to be ready for writes.
			if cut > 0 && cut < costmodel.Levels-1 && s.empty(cut) || cut == 0 && s.ReadOnly() {
				continue
			}
			layout := base
			for level, was := range base.Levels {
				if layout.Levels[level] = max(was, next); level < cut {
					layout.Levels[level] = min(was, tier)
				}
			}
			if layout = s.pinned(layout); !s.spillsInPlaceOfCache(&layout, tier) {
				s.try(s.withCaches(layout))
			}
		}
	}
}

// Under reads alone, a level that spills keeps its hot files on the tier as a cache would.
// But a cache follows a moving load at less cost, which the model does not count.
func (s *searcher) spillsInPlaceOfCache(layout *costmodel.Layout, tier int) bool {
	return s.ReadOnly() && s.pins.CacheBytes[tier] == Free && s.PlaceTables(layout).SpilledBytes > s.PlaceTables(&s.best).SpilledBytes
}

func (s *searcher) empty(level int) bool {
	for k := range s.Keyspaces {
		if l := &s.Keyspaces[k].Levels[level]; l.Bytes >= 1 {
			return false
		}
	}
	return true
}

func (s *searcher) tryLogs() {
	for tier := range s.Tiers {
		if layout := s.best; s.pins.Log == Free && tier != layout.Log && s.Tiers[tier].HoldsData() {
			layout.Log = tier
			s.try(layout)
		}
	}
}

// tryCaches lets each cache borrow all the room it can, and turns it off, since filling it can cost more
// than it saves. Then it lets all of them fill to the end.
func (s *searcher) tryCaches() {
	for tier := range s.LastDataTier() {
		for _, bytes := range [...]float64{s.Tiers[tier].CapacityBytes, 0} {
			if layout := s.best; s.pins.CacheBytes[tier] == Free && layout.CacheBytes[tier] != bytes {
				layout.CacheBytes[tier] = bytes
				s.try(layout)
			}
		}
	}
	layout := s.best
	layout.HitTarget = 1
	s.try(layout)
}

// withCaches gives each cache the room that data leaves. Under writes that is less than it could borrow,
// since a copy that the log or L0 displaces must be made again.
func (s *searcher) withCaches(layout costmodel.Layout) costmodel.Layout {
	room := s.PlaceTables(&layout).RoomBytes
	for tier := range s.LastDataTier() {
		switch {
		case s.pins.CacheBytes[tier] != Free:
		case s.ReadOnly() || !s.Tiers[tier].HoldsData():
			layout.CacheBytes[tier] = s.Tiers[tier].CapacityBytes
		default:
			layout.CacheBytes[tier] = s.inSteps(room[tier], tier)
		}
	}
	return layout
}

func (s *searcher) inSteps(bytes float64, tier int) float64 {
	step := s.Tiers[tier].CapacityBytes / sizeSteps
	return math.Floor(math.Floor(max(bytes, 0)/step) * step)
}
