package host

import (
	"time"

	"kaiso.dev/kaiso/node-agent/quota"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// After a compaction for a quota, the node rests this many times as long as that took.
const compactionRest = 4

// meterOf returns nil for a keyspace without a quota. A meter outlives the tables that hold it.
func (h *Host) meterOf(assigned *kaisov1.KeyspaceAssignment, next *table, routes *kaisov1.KeyspaceRoutes) *quota.Meter {
	if assigned.Quota == nil {
		return nil
	}
	began := time.Now()
	meter := &quota.Meter{Elapsed: func() time.Duration { return time.Since(began) }}
	if last := h.table.Load(); last != nil && last.byID[routes.Id] != nil && last.byID[routes.Id].Meter != nil {
		meter = last.byID[routes.Id].Meter
	}
	meter.Set(next.quotaTerms(routes))
	return meter
}

func (t *table) quotaTerms(routes *kaisov1.KeyspaceRoutes) quota.Terms {
	assigned := t.assigned[routes.Id]
	terms := quota.Terms{Keyspace: routes.Name, Quota: assigned.Quota, Shards: len(routes.Shards)}
	var stored uint64
	measured := 0
	for _, route := range routes.Shards {
		r := t.slots[route.ShardId].replica
		if r == nil {
			continue
		}
		if r.Leader() == t.self {
			terms.Led++
		}
		if bytes, known := r.StoredBytes(); known {
			stored, measured = stored+bytes, measured+1
		}
	}
	// A node that holds every shard knows better than the controller, and knows it without etcd.
	if limit := assigned.Quota.StoredBytes; limit > 0 {
		terms.Full = stored > limit || assigned.OverStoredQuota && measured < len(routes.Shards)
	}
	return terms
}

// followQuotas keeps the meters up with leaderships and sizes.
func (h *Host) followQuotas() {
	h.every(upkeepEvery, func() {
		h.mu.Lock() // So that no older terms follow those of a new table.
		defer h.mu.Unlock()
		t := h.table.Load()
		for _, k := range t.byID {
			if k.Meter != nil {
				k.Meter.Set(t.quotaTerms(k.Routes))
			}
		}
	})
}

// reclaimForQuotas compacts the shards of keyspaces that are full. Those take no puts, so nothing
// else would soon drop what their owners delete.
func (h *Host) reclaimForQuotas() {
	h.every(upkeepEvery, func() {
		for id, s := range h.table.Load().slots {
			k := h.table.Load().byID[s.KeyspaceId]
			if k == nil || k.Meter.Full() == nil || s.replica == nil || h.ctx.Err() != nil {
				continue
			}
			began := time.Now()
			if err := s.replica.Reclaim(); err != nil {
				h.log.Warn("cannot compact a shard whose keyspace is over its quota", "shard", id, "error", err)
			}
			select {
			case <-time.After(compactionRest * time.Since(began)):
			case <-h.ctx.Done():
			}
		}
	})
}
