package search

import (
	"cmp"
	"slices"

	"kaiso.dev/kaiso/placement-controller/costmodel"
)

// claim is something that a keyspace could have on the fast tier: copies of one slice, or a whole level.
type claim struct {
	keyspace, level int
	whole           bool
	bytes           float64
	gain            float64 // For each byte, times the keyspace's priority.
}

// division hands out one tier.
type division struct {
	tier       int
	room       float64
	allotments []costmodel.Allotment
	// What each keyspace has of the tier, in all and of each level.
	bytes []float64
	held  [][costmodel.Levels]float64
}

// tryDivision hands out the fastest tier by gain: first within each keyspace's least share, then the rest.
// With equal priorities it seldom beats the node's own cache, which goes by heat. It does where one
// keyspace gains from levels on the tier and another does not.
func (s *searcher) tryDivision() {
	tier := slices.IndexFunc(s.Tiers, func(t costmodel.Tier) bool { return t.CapacityBytes > 0 })
	if tier == s.LastDataTier() {
		return
	}
	d := division{
		tier: tier, room: s.Room(tier, s.best.Log), allotments: make([]costmodel.Allotment, len(s.Keyspaces)),
		bytes: make([]float64, len(s.Keyspaces)), held: make([][costmodel.Levels]float64, len(s.Keyspaces)),
	}
	claims := s.claims(&d)
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(b.gain, a.gain) })
	for i := range claims {
		d.grant(&claims[i], d.allotments[claims[i].keyspace].MinBytes[tier])
	}
	for i := range claims {
		d.grant(&claims[i], d.allotments[claims[i].keyspace].MaxBytes[tier])
	}
	for k := range d.allotments {
		allotment := &d.allotments[k]
		if s.Keyspaces[k].ID == 0 {
			allotment.Levels = nil // A scheme has no way to name the keyspaces that are not listed.
			continue
		}
		allotment.MinBytes[tier] = max(allotment.MinBytes[tier], s.inSteps(d.bytes[k], tier))
		if *allotment.Levels == s.best.Levels {
			allotment.Levels = nil
		}
	}
	layout := s.best
	layout.Keyspaces = d.allotments
	s.try(s.withCaches(layout))
}

// claims clears the tier of all that may leave it, and lists what could come back.
func (s *searcher) claims(d *division) []claim {
	next := s.DataTierFrom(d.tier + 1)
	perRead, perByte := s.Savings(&s.best, d.tier, max(next, s.best.Levels[costmodel.Levels-1]))
	claims := make([]claim, 0, len(s.Hottest)+len(s.Keyspaces)*costmodel.Levels)
	for k := range s.Keyspaces {
		keyspace, allotment := &s.Keyspaces[k], &d.allotments[k]
		if *allotment = costmodel.Unbounded(); s.pins.Keyspaces != nil {
			*allotment = s.pins.Keyspaces[k]
		}
		pins := s.pins.Levels
		if allotment.Levels != nil {
			pins = overlaid(pins, allotment.Levels)
		}
		allotment.Levels = new(*s.best.LevelsOf(k))
		for l := range keyspace.Levels {
			level, bytes := &keyspace.Levels[l], s.FullBytes(k, l)
			switch fixed := pins[l] != Free || l == 0 || bytes < 1 || keyspace.ID == 0 || !s.Tiers[d.tier].HoldsData(); {
			case !fixed:
				allotment.Levels[l] = max(allotment.Levels[l], next)
				// Copies of its hotter slices come first, so a whole level adds only its writes and its coldest reads.
				gain := perByte*level.WrittenPerWrite*keyspace.WritesPerSecond + perRead*level.ReadsPerSecond*level.Heat[costmodel.Slices-1]*costmodel.Slices
				claims = append(claims, claim{k, l, true, bytes, allotment.Priority * gain / bytes})
			case allotment.Levels[l] == d.tier:
				d.take(k, l, bytes)
			}
		}
	}
	for _, slice := range s.Hottest {
		if s.pins.CacheBytes[d.tier] != 0 && d.held[slice.Keyspace][slice.Level] == 0 {
			gain := d.allotments[slice.Keyspace].Priority * perRead * slice.ReadsPerSecond * slice.Cached
			claims = append(claims, claim{slice.Keyspace, slice.Level, false, slice.Bytes, gain / slice.Bytes})
		}
	}
	return claims
}

// grant meets as much of a claim as the tier's room and the keyspace's limit allow.
func (d *division) grant(c *claim, limit float64) {
	levels, room := d.allotments[c.keyspace].Levels, min(d.room, limit-d.bytes[c.keyspace])
	switch missing := c.bytes - d.held[c.keyspace][c.level]; {
	case c.gain <= 0 || room <= 0 || levels[c.level] == d.tier:
	case !c.whole:
		bytes := min(c.bytes, room)
		d.take(c.keyspace, c.level, bytes)
		c.bytes -= bytes
	case missing <= room:
		levels[c.level] = d.tier
		d.take(c.keyspace, c.level, missing)
	}
}

func (d *division) take(keyspace, level int, bytes float64) {
	d.room -= bytes
	d.bytes[keyspace] += bytes
	d.held[keyspace][level] += bytes
}
