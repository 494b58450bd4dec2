package replica

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	defaultSplitBytes = 512 << 20
	defaultSplitCalls = 50_000
	// A load must last this long to split a shard.
	splitLoadFor = 10 * time.Second
	// One call in sampleEvery leaves its key among the last `samples`.
	sampleEvery, samples = 61, 64
)

// traffic counts a replica's calls, and samples their keys.
type traffic struct {
	calls atomic.Uint64

	mu   sync.Mutex
	keys [samples][]byte
}

// Count notes a call to a routing key.
func (r *Replica) Count(key []byte) {
	if calls := r.traffic.calls.Add(1); calls%sampleEvery == 0 {
		r.traffic.mu.Lock()
		defer r.traffic.mu.Unlock()
		slot := &r.traffic.keys[calls/sampleEvery%samples]
		*slot = append((*slot)[:0], key...)
	}
}

// cut returns a key between two groups that leaves each side a fifth or more of the calls, or nil.
func (t *traffic) cut(keyspace *kaisov1.KeyspaceRoutes, d *kaisov1.ShardDescriptor) (best []byte) {
	var groups [][]byte
	t.mu.Lock()
	for _, key := range t.keys {
		if len(key) > 0 && shard.SpanOf(d).Contains(key) {
			groups = append(groups, bytes.Clone(routing.CutAt(keyspace, key)))
		}
	}
	t.mu.Unlock()
	slices.SortFunc(groups, bytes.Compare)
	bestShare := samples / 5
	for i := 1; i < len(groups); i++ {
		if share := min(i, len(groups)-i); share > bestShare && !bytes.Equal(groups[i-1], groups[i]) {
			best, bestShare = groups[i], share
		}
	}
	return best
}

// survey is a replica's size and load, as last measured.
type survey struct {
	at, busySince         time.Time
	applied, epoch, calls uint64
	bytes, callsPerSecond uint64
	cut, oversizedGroup   []byte
}

// Survey measures the replica for its report. It may read from a device. One caller at a time.
func (r *Replica) Survey(keyspace *kaisov1.KeyspaceAssignment) {
	last, d := r.survey.Load(), r.Descriptor()
	next := &survey{at: r.node.Now(), applied: r.applied.Load(), epoch: d.Epoch, calls: r.traffic.calls.Load(), bytes: last.bytes}
	defer func() {
		if r.survey.Store(next); (next.cut == nil) != (last.cut == nil) {
			r.node.Host.Notify()
		}
	}()
	changed := r.shrunk.Swap(false) || next.applied != last.applied
	if changed {
		next.bytes, _ = r.Bytes() // It fails only once the replica is closed.
	}
	if !r.status.Load().serving || keyspace == nil {
		return
	}
	if elapsed := next.at.Sub(last.at); !last.at.IsZero() && elapsed > 0 {
		next.callsPerSecond = uint64(float64(next.calls-last.calls) / elapsed.Seconds())
	}
	if next.epoch == last.epoch && next.callsPerSecond >= cmp.Or(keyspace.Split.GetCallsPerSecond(), defaultSplitCalls) {
		next.busySince = cmp.Or(last.busySince, last.at)
	}
	if next.bytes >= cmp.Or(keyspace.Split.GetBytes(), defaultSplitBytes) {
		if next.cut, next.oversizedGroup = last.cut, last.oversizedGroup; changed || next.cut == nil && next.oversizedGroup == nil {
			next.cut, next.oversizedGroup, _ = r.CutBySize(keyspace.Routes) // The next survey tries again.
		}
	} else if !next.busySince.IsZero() && next.at.Sub(next.busySince) >= splitLoadFor {
		next.cut = r.traffic.cut(keyspace.Routes, d)
	}
}

// StoredBytes is the size that the last survey found. It is not known before the first, or just after a split.
func (r *Replica) StoredBytes() (bytes uint64, known bool) {
	measured := r.survey.Load()
	return measured.bytes, measured.epoch == r.Descriptor().Epoch
}

// Reclaim compacts the shard, unless nothing was written since the last time.
func (r *Replica) Reclaim() error {
	if r.compacted.Swap(true) {
		return nil
	}
	err := r.Compact()
	if r.shrunk.Store(true); err != nil {
		r.compacted.Store(false)
	}
	return err
}
