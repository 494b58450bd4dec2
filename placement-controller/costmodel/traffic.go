package costmodel

// traffic is what one second of the load asks of the tiers.
type traffic struct {
	reads, writes float64
	log           int
	// fetched counts callers' reads. The others are the bytes that background work reads and writes.
	fetched, streamed, written [MaxTiers]float64
}

func (m *Model) traffic(p *Placement, byPriority bool) traffic {
	weight := func(keyspace int) float64 {
		if byPriority {
			return p.layout.allotment(keyspace).Priority
		}
		return 1
	}
	tr := traffic{log: m.DataTierFrom(p.layout.Log)}
	var flushed float64
	for k := range m.Keyspaces {
		m.addKeyspace(&tr, &m.Keyspaces[k], &p.keyspaces[k], weight(k))
		flushed += weight(k) * m.Keyspaces[k].WritesPerSecond * m.Keyspaces[k].Levels[0].WrittenPerWrite
	}
	for _, c := range p.copies {
		keyspace := &m.Keyspaces[c.slice.Keyspace]
		replaced := keyspace.WritesPerSecond * keyspace.Levels[c.slice.Level].WrittenPerWrite * c.slice.band.bytes
		homes := m.homesOf(&p.keyspaces[c.slice.Keyspace], c.slice)
		for home := c.tier + 1; home <= m.last; home++ {
			share := weight(c.slice.Keyspace) * c.share * homes[home]
			hits := share * c.slice.ReadsPerSecond * c.slice.Cached
			tr.fetched[home] -= hits
			tr.fetched[c.tier] += hits
			// Each new file is copied. That read of its home takes the place of the next compaction's.
			tr.written[c.tier] += share * replaced
			tr.streamed[c.tier] += share * replaced
		}
	}
	for t := range m.last {
		// Copies in the room of the log and L0 are evicted each time that those fill, and then made again.
		if borrowed := p.CacheBytes[t] - max(p.RoomBytes[t], 0) - (cacheShare-usableShare)*m.Tiers[t].CapacityBytes; borrowed > 0 && m.Level0ReserveBytes > 0 {
			refilled := borrowed * flushed / m.Level0ReserveBytes
			tr.streamed[m.last] += refilled
			tr.written[t] += refilled
		}
	}
	return tr
}

// addKeyspace counts its traffic as if nothing were cached.
func (m *Model) addKeyspace(tr *traffic, keyspace *Keyspace, held *holding, weight float64) {
	tr.reads += weight * keyspace.ReadsPerSecond
	tr.writes += weight * keyspace.WritesPerSecond
	for l := range keyspace.Levels {
		level := &keyspace.Levels[l]
		written := weight * keyspace.WritesPerSecond * level.WrittenPerWrite
		for t := range m.last + 1 {
			tr.fetched[t] += weight * level.ReadsPerSecond * held.reads[l][t]
			tr.written[t] += written * held.homes[l][t]
			// Each table is read once more, by the compaction that replaces it.
			tr.streamed[t] += written * held.homes[l][t]
		}
	}
}
