package raftlog

const (
	cacheBytes = 16 << 20
	// What a raftpb.Entry and its fields take in memory, beyond its data.
	cachedEntryBytes = 160
)

// cache bounds the entries that all groups together keep in memory. The oldest go first.
type cache struct {
	appends []cachedAppend
	bytes   uint64
}

type cachedAppend struct {
	group       *Group
	last, bytes uint64
}

func (c *cache) add(r *request) {
	count := uint64(len(r.entries))
	added := cachedAppend{r.group, r.first + count - 1, r.entryBytes + count*cachedEntryBytes}
	c.appends = append(c.appends, added)
	c.bytes += added.bytes
	// The newest stays whatever its size, since it is about to be sent and applied.
	for c.bytes > cacheBytes && len(c.appends) > 1 {
		oldest := c.appends[0]
		c.appends[0] = cachedAppend{}
		c.appends, c.bytes = c.appends[1:], c.bytes-oldest.bytes
		oldest.group.evict(oldest.last)
	}
}

func (g *Group) evict(through uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.keepCached(g.index.last() - min(g.index.last(), through))
}

func (g *Group) keepCached(count uint64) {
	if evicted := len(g.cached) - int(count); evicted > 0 {
		clear(g.cached[:evicted])
		if g.cached = g.cached[evicted:]; count == 0 {
			g.cached = nil
		}
	}
}
