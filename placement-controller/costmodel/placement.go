package costmodel

// Placement is where a node's files come to rest under a layout.
type Placement struct {
	// TableBytes and CacheBytes are by tier. RoomBytes is what tables and the log, at their fullest, leave free.
	TableBytes, CacheBytes, RoomBytes [MaxTiers]float64
	// SpilledBytes are those that full tiers pass on.
	SpilledBytes float64

	layout    *Layout
	keyspaces []holding
	copies    []copied
}

// holding is where one keyspace's files lie.
type holding struct {
	// Each tier's share of each level's bytes, and of its reads.
	homes, reads [Levels][MaxTiers]float64
	bytes        [MaxTiers]float64
}

// copied is a share of a slice that a tier caches, of those files whose homes are slower.
type copied struct {
	slice *Slice
	tier  int
	share float64
}

// Bytes returns a keyspace's tables and cached copies on a tier.
func (p *Placement) Bytes(keyspace, tier int) float64 { return p.keyspaces[keyspace].bytes[tier] }

// Room returns what a tier has for tables while the log is on logTier.
func (m *Model) Room(tier, logTier int) float64 {
	room := m.Tiers[tier].CapacityBytes * usableShare
	if tier == logTier && !m.readOnly {
		room -= min(m.LogReserveBytes, m.Tiers[tier].CapacityBytes/4)
	}
	return room
}

// FullBytes returns the room that a keyspace's level needs.
func (m *Model) FullBytes(keyspace, level int) float64 { return m.fullBytes[keyspace][level] }

// Place does what a node's mover does in time: tables get room first, and caches get what is left.
func (m *Model) Place(layout *Layout) *Placement {
	p := m.PlaceTables(layout)
	var taken []float64 // Each slice's share that a cache has.
	for t := range m.last {
		if room := min(layout.CacheBytes[t], m.Tiers[t].CapacityBytes*cacheShare-p.TableBytes[t]); room > 0 && len(m.Hottest) > 0 {
			if taken == nil {
				taken, p.copies = make([]float64, len(m.Hottest)), make([]copied, 0, len(m.Hottest))
			}
			m.fillCache(p, t, room, taken)
		}
	}
	return p
}

// PlaceTables is Place with empty caches.
func (m *Model) PlaceTables(layout *Layout) *Placement {
	p := &Placement{layout: layout, keyspaces: make([]holding, len(m.Keyspaces))}
	for k := range p.keyspaces {
		for l, wanted := range layout.LevelsOf(k) {
			p.keyspaces[k].homes[l][m.DataTierFrom(wanted)] = 1
		}
	}
	for t := range m.last + 1 {
		p.RoomBytes[t] = m.Room(t, layout.Log)
		switch {
		case m.readOnly: // The mover has the time to order the files: upper levels first, and then by heat.
			for l := range Levels {
				m.settle(p, t, l, l+1)
			}
		case m.hasBacklog: // It has outgrown the room that is kept for flushes.
			m.settle(p, t, 0, Levels)
		default: // Room is kept for flushes. All other files take it as they come, whatever their level and heat.
			m.settle(p, t, 0, 1)
			m.settle(p, t, 1, Levels)
		}
	}
	for k := range p.keyspaces {
		held := &p.keyspaces[k]
		if held.reads = held.homes; !m.readOnly {
			continue
		}
		for l := range Levels {
			held.reads[l] = m.byRank(&held.homes[l], func(hottest float64) float64 {
				return readsOfHottest(&m.Keyspaces[k].Levels[l].Heat, hottest)
			})
		}
	}
	return p
}

// byRank divides something among a level's homes, of which the faster have the hotter files.
// upTo gives its share that lies in the hottest share of the level.
func (m *Model) byRank(homes *[MaxTiers]float64, upTo func(hottest float64) float64) (shares [MaxTiers]float64) {
	var hottest, given float64
	for t := range m.last + 1 {
		hottest += homes[t]
		shares[t] = upTo(hottest) - given
		given += shares[t]
	}
	return shares
}

// homesOf returns each tier's share of a slice.
func (m *Model) homesOf(held *holding, slice *Slice) [MaxTiers]float64 {
	if !m.readOnly || slice.blocks {
		return held.reads[slice.Level]
	}
	return m.byRank(&held.homes[slice.Level], slice.band.within)
}

// settle shares a tier's room among those of some levels that have come to it, and passes the rest on.
func (m *Model) settle(p *Placement, tier, first, end int) {
	asks := func(k int) (asked, allowed float64) {
		for l := first; l < end; l++ {
			asked += p.keyspaces[k].homes[l][tier] * m.fullBytes[k][l]
		}
		return asked, min(asked, max(p.layout.allotment(k).MaxBytes[tier]-p.keyspaces[k].bytes[tier], 0))
	}
	var total float64
	for k := range p.keyspaces {
		_, allowed := asks(k)
		total += allowed
	}
	room, next := max(p.RoomBytes[tier], 0), m.DataTierFrom(tier+1)
	for k := range p.keyspaces {
		held, kept := &p.keyspaces[k], 1.0
		if asked, allowed := asks(k); tier != m.last && asked > 0 {
			if kept = allowed / asked; total > room {
				kept *= room / total
			}
		}
		for l := first; l < end; l++ {
			share, bytes := held.homes[l][tier]*kept, m.Keyspaces[k].Levels[l].Bytes
			spilled := held.homes[l][tier] - share
			held.homes[l][tier] = share
			held.homes[l][next] += spilled
			held.bytes[tier] += share * bytes
			p.TableBytes[tier] += share * bytes
			p.RoomBytes[tier] -= share * m.fullBytes[k][l]
			p.SpilledBytes += spilled * bytes
		}
	}
}

// fillCache gives each keyspace its least share, and then the hottest files the rest.
func (m *Model) fillCache(p *Placement, tier int, room float64, taken []float64) {
	missing := m.missingReads(p, tier)
	for _, leastShares := range [...]bool{true, false} {
		if leastShares && p.layout.Keyspaces == nil {
			continue
		}
		for i := 0; i < len(m.Hottest) && p.CacheBytes[tier] < room && missing > 0; i++ {
			slice := &m.Hottest[i]
			held, allotment := &p.keyspaces[slice.Keyspace], p.layout.allotment(slice.Keyspace)
			limit := allotment.MaxBytes[tier]
			if leastShares {
				limit = allotment.MinBytes[tier]
			}
			slower := m.below(m.homesOf(held, slice), tier)
			if slower == 0 {
				continue
			}
			bytes, reads := slice.Bytes*slower*slice.Cached, slice.ReadsPerSecond*slower*slice.Cached
			if slice.blocks { // Hot files have more of a level's reads than of its blocks.
				bytes = slice.Bytes * m.below(held.homes[slice.Level], tier) * slice.Cached
			}
			share := min(1-taken[i], min(room-p.CacheBytes[tier], limit-held.bytes[tier])/bytes, missing/reads)
			if share > 0 {
				p.copies = append(p.copies, copied{slice, tier, share})
				taken[i] += share
				held.bytes[tier] += share * bytes
				p.CacheBytes[tier] += share * bytes
				missing -= share * reads
			}
		}
	}
}

// below adds up the shares of the tiers that are slower than this one.
func (m *Model) below(shares [MaxTiers]float64, tier int) (share float64) {
	for _, part := range shares[tier+1 : m.last+1] {
		share += part
	}
	return share
}

// missingReads is how many a second must still come to a tier, or a faster one, to reach the hit target.
func (m *Model) missingReads(p *Placement, tier int) (missing float64) {
	for k := range m.Keyspaces {
		for l := range Levels {
			missing += m.Keyspaces[k].Levels[l].ReadsPerSecond * (m.below(p.keyspaces[k].reads[l], tier) - (1 - p.layout.HitTarget))
		}
	}
	for _, c := range p.copies {
		missing -= c.share * c.slice.ReadsPerSecond * c.slice.Cached * m.below(m.homesOf(&p.keyspaces[c.slice.Keyspace], c.slice), tier)
	}
	return missing
}
