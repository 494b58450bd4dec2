package kaiso

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/operation"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Entry is a stored value.
type Entry struct {
	// Key is set by scans only.
	Key   []byte
	Value []byte
	// Version is never 0. A key's version only grows, also across deletion.
	Version uint64
	// ExpiresAt is zero if the key does not expire.
	ExpiresAt time.Time
}

func entryOf(wire *kaisov1.Entry) (Entry, error) {
	if wire == nil {
		return Entry{}, ErrNotFound
	}
	entry := Entry{Key: wire.GetKey(), Value: wire.GetValue(), Version: wire.GetVersion()}
	if at := wire.GetExpiresAt(); at != nil {
		entry.ExpiresAt = at.AsTime()
	}
	return entry, nil
}

// ReadOption changes how a read is served. Without one, reads are linearizable.
type ReadOption struct{ maxStaleness time.Duration }

// MaxStaleness lets any replica answer that is at most this far behind.
func MaxStaleness(d time.Duration) ReadOption { return ReadOption{maxStaleness: d} }

func stalenessOf(options ...ReadOption) (staleness *durationpb.Duration) {
	for _, option := range options {
		if option.maxStaleness != 0 {
			staleness = durationpb.New(option.maxStaleness)
		}
	}
	return staleness
}

// Get returns a key's entry, or ErrNotFound.
func (k *Keyspace) Get(ctx context.Context, key []byte, options ...ReadOption) (Entry, error) {
	if e := checkKey(key); e != nil {
		return Entry{}, e
	}
	c := k.newCall(k.newBudget(ctx))
	defer c.release()
	c.getRequest.Key, c.getRequest.MaxStaleness = key, stalenessOf(options...)
	c.anyReplica = c.getRequest.MaxStaleness != nil
	c.prepare(kindGet, &c.getRequest, &c.getResponse)
	if err := c.run(position{key: key}); err != nil {
		return Entry{}, err
	}
	return entryOf(c.getResponse.GetEntry())
}

// Result is what Get would have returned for one key of a MultiGet.
type Result struct {
	Entry
	Err error
}

// MultiGet reads up to 10,000 keys, from all of their shards at once, and returns a result
// for each, in order. It is not a snapshot. Keys whose values would take one shard's answer
// past 32 MiB fail with ErrLimitExceeded: ask for those again.
//
// The error is for a call that could not begin, such as one with an invalid key.
func (k *Keyspace) MultiGet(ctx context.Context, keys [][]byte, options ...ReadOption) ([]Result, error) {
	indexes, keyBytes := make([]int, len(keys)), 0
	for i, key := range keys {
		if e := checkKey(key); e != nil {
			return nil, e.at(i)
		}
		indexes[i] = i
		keyBytes += len(key)
	}
	if e := checkBatchSize(len(keys), keyBytes); e != nil {
		return nil, e
	}
	c := k.newCall(k.newBudget(ctx))
	defer c.release()
	c.begin(operation.MultiGet)
	if _, err := c.awaitRoutes(); err != nil {
		c.end(err)
		return nil, err
	}
	m := multiGet{keyspace: k, keys: keys, results: make([]Result, len(keys)), staleness: stalenessOf(options...)}
	if len(keys) > 0 {
		m.fetch(c.budget, indexes)
	}
	c.end(m.firstFailure())
	return m.results, nil
}

func (m *multiGet) firstFailure() error {
	for _, result := range m.results {
		if result.Err != nil && !errors.Is(result.Err, ErrNotFound) {
			return result.Err
		}
	}
	return nil
}

// multiGet is a MultiGet under way. Its parts run at once, each on its own indexes.
type multiGet struct {
	keyspace  *Keyspace
	keys      [][]byte
	results   []Result
	staleness *durationpb.Duration
}

// fetch returns when each key has its result. It groups the keys anew for each attempt, since
// their shard may have split.
func (m *multiGet) fetch(b budget, indexes []int) {
	c := m.keyspace.newCall(b)
	defer c.release()
	c.anyReplica = m.staleness != nil
	for {
		var target *shard
		routes, failure := c.routes()
		if failure == nil {
			if m.scatter(c.budget, routes, indexes) {
				return
			}
			c.at = position{key: m.keys[indexes[0]]}
			target, failure = routes.shardAt(c.at)
		}
		if failure == nil {
			indexes, failure = m.attempt(c, target, indexes)
		}
		if failure == nil {
			return
		}
		if err := c.prepareRetry(failure, routes, target); err != nil {
			for _, i := range indexes {
				m.results[i].Err = err
			}
			return
		}
	}
}

// scatter fetches from all of the keys' shards at once. It reports false, and does nothing, if they have one.
func (m *multiGet) scatter(b budget, routes *routeTable, indexes []int) bool {
	byShard := map[*shard][]int{}
	for _, i := range indexes {
		target, _ := routes.shardAt(position{key: m.keys[i]}) // fetch meets the failure again.
		byShard[target] = append(byShard[target], i)
	}
	if len(byShard) == 1 {
		return false
	}
	var parts sync.WaitGroup
	for _, part := range byShard {
		parts.Go(func() { m.fetch(b, part) })
	}
	parts.Wait()
	return true
}

// attempt records the results that are final, and returns the other keys with a failure of theirs.
func (m *multiGet) attempt(c *call, target *shard, indexes []int) (unfinished []int, failure *Error) {
	request := &kaisov1.MultiGetRequest{Keys: make([][]byte, len(indexes)), MaxStaleness: m.staleness}
	for n, i := range indexes {
		request.Keys[n] = m.keys[i]
	}
	var response kaisov1.MultiGetResponse
	c.prepare(kindMultiGet, request, &response)
	if failure := c.attempt(target); failure != nil {
		return indexes, failure
	}
	if len(response.GetResults()) != len(indexes) {
		return indexes, malformedReply()
	}
	for n, i := range indexes {
		result := response.GetResults()[n]
		if result.GetError() == nil {
			m.results[i].Entry, m.results[i].Err = entryOf(result.GetEntry())
		} else if e := fromWire(result.GetError()); e.retryable() {
			unfinished, failure = append(unfinished, i), e
		} else {
			m.results[i].Err = e.withOutcome(false)
		}
	}
	return unfinished, failure
}
