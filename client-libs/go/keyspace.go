package kaiso

import (
	"sync"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/limits"
)

// Keyspace is a named set of keys. A key is 1 byte to 8 KiB of any bytes, and a value
// 0 to 8 MiB. An acknowledged write is durable.
type Keyspace struct {
	client *Client
	name   string
	counts *keyspaceCounts
	routes atomic.Pointer[routeTable]

	mu          sync.Mutex
	refreshing  *refresh
	nextRefresh time.Time
}

func checkKey(key []byte) *Error {
	if len(key) == 0 {
		return newError(ErrInvalid, "the key is empty: a key is 1 to %d bytes", limits.KeyBytes)
	}
	return checkLimit("key_bytes", "the key has %d bytes", len(key), limits.KeyBytes)
}

func checkBatchSize(keys, bytes int) *Error {
	if e := checkLimit("batch_keys", "the call has %d keys", keys, limits.BatchKeys); e != nil {
		return e
	}
	return checkLimit("batch_bytes", "the call's keys and values have %d bytes", bytes, limits.BatchBytes)
}

func checkLimit(name, sizeFormat string, size, limit int) *Error {
	if size <= limit {
		return nil
	}
	advice := "split it"
	if name == "key_bytes" {
		advice = "use a shorter one"
	}
	e := newError(ErrLimitExceeded, sizeFormat+", and the limit %s is %d: %s", size, name, limit, advice)
	e.Limit = name
	return e
}
