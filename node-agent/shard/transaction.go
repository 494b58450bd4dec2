package shard

import (
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// lastExpiryMs is the end of the year 9999, the last time that a Timestamp holds.
const lastExpiryMs = 253_402_300_799_999

// Step is what the writes of single keys have in common.
type Step interface {
	GetKeyspace() string
	GetKey() []byte
	GetCondition() *kaisov1.Condition
	GetWriteId() *kaisov1.WriteId
	GetRoute() *kaisov1.Route
}

// StepOf returns the request inside a write, or nil if it has none.
func StepOf(write *kaisov1.Write) Step {
	switch kind := write.GetKind().(type) {
	case *kaisov1.Write_Put:
		return kind.Put
	case *kaisov1.Write_Delete:
		return kind.Delete
	case *kaisov1.Write_Increment:
		return kind.Increment
	case *kaisov1.Write_Touch:
		return kind.Touch
	default:
		return nil
	}
}

// readsKey reports whether a write depends on what its key holds.
func readsKey(write *kaisov1.Write) bool {
	return StepOf(write).GetCondition().GetKind() != nil ||
		write.GetIncrement() != nil || write.GetTouch() != nil || write.GetPut().GetExpiry().GetKeep()
}

// transaction is the writes of one command, which reach the group all or not at all.
type transaction struct {
	counters
	keys         *view
	defaultTTLMs int64
	changes      []change
	bytes        int
}

type change struct {
	entry  store.Entry // Its version is 0 for a delete.
	before cell        // What the view held for the key.
}

// run evaluates one write. The error is that of a failed read.
func (t *transaction) run(write *kaisov1.Write) (*kaisov1.WriteResult, *kaisov1.Error, error) {
	step := StepOf(write)
	var old store.Entry // Its version is 0 when the key is absent.
	if readsKey(write) {
		stored, err := t.keys.get(step.GetKey())
		if err != nil {
			return nil, nil, err
		}
		if !expired(stored, t.timeMs) {
			old = stored
		}
	}
	if refusal := checkCondition(step.GetCondition(), old.Version); refusal != nil {
		return nil, refusal, nil
	}

	result := &kaisov1.WriteResult{}
	switch request := step.(type) {
	case *kaisov1.PutRequest:
		result.Version = t.put(request.Key, request.Value, t.expiryMs(request.Expiry, old))
	case *kaisov1.DeleteRequest:
		t.record(store.Entry{Key: request.Key})
	case *kaisov1.IncrementRequest:
		sum, refusal := add(old, request.Delta)
		if refusal != nil {
			return nil, refusal, nil
		}
		expiry := request.Expiry
		if expiry.GetKind() == nil {
			expiry = keepExpiry
		}
		result.Counter = sum
		result.Version = t.put(request.Key, strconv.AppendInt(nil, sum, 10), t.expiryMs(expiry, old))
	case *kaisov1.TouchRequest:
		if old.Version == 0 {
			break
		}
		result.Version = t.put(request.Key, old.Value, t.expiryMs(request.Expiry, old))
	}
	// A request's own bytes were checked before. Only those of touched values can get here.
	if t.bytes > limits.BatchBytes+limits.BatchKeys*routing.HashBytes {
		return nil, apierror.Limit("batch_bytes",
			"with the values that it touches, the batch writes more than %d MiB: split it", limits.BatchBytes>>20), nil
	}
	return result, nil, nil
}

func (t *transaction) put(key, value []byte, expiresAtMs int64) (version uint64) {
	t.version++
	t.record(store.Entry{Key: key, Value: value,
		Header: store.Header{Version: t.version, WrittenAtMs: t.timeMs, ExpiresAtMs: expiresAtMs}})
	return t.version
}

func (t *transaction) record(entry store.Entry) {
	t.changes = append(t.changes, change{entry, t.keys.swap(entry.Key, cell{entry: entry, known: true})})
	t.bytes += len(entry.Key) + len(entry.Value)
}

func (t *transaction) rollBack() {
	for _, c := range slices.Backward(t.changes) {
		t.keys.swap(c.entry.Key, c.before)
	}
}

func (t *transaction) addTo(writes *store.Writes) {
	for _, c := range t.changes {
		if c.entry.Version == 0 {
			writes.Delete(store.Data, c.entry.Key)
		} else {
			writes.Put(store.Data, c.entry.Key, c.entry.Value, c.entry.Header)
		}
	}
}

var keepExpiry = &kaisov1.Expiry{Kind: &kaisov1.Expiry_Keep{Keep: true}}

func (t *transaction) expiryMs(expiry *kaisov1.Expiry, old store.Entry) int64 {
	switch {
	case expiry.GetTtl() != nil:
		return min(t.timeMs+Milliseconds(expiry.GetTtl()), lastExpiryMs)
	case expiry.GetAt() != nil:
		return max(expiry.GetAt().AsTime().UnixMilli(), 1) // 0 would mean never.
	case expiry.GetKeep() && old.Version != 0:
		return old.ExpiresAtMs
	case expiry.GetNever() || t.defaultTTLMs <= 0:
		return 0
	default:
		return min(t.timeMs+t.defaultTTLMs, lastExpiryMs)
	}
}

// Milliseconds rounds a duration up. Unlike time.Duration, it holds more than 292 years.
func Milliseconds(d *durationpb.Duration) int64 {
	return d.GetSeconds()*1000 + (int64(d.GetNanos())+999_999)/1_000_000
}

func expired(entry store.Entry, timeMs int64) bool {
	return entry.ExpiresAtMs != 0 && entry.ExpiresAtMs <= timeMs
}

func checkCondition(condition *kaisov1.Condition, version uint64) *kaisov1.Error {
	var wanted string
	switch kind := condition.GetKind().(type) {
	case nil:
		return nil
	case *kaisov1.Condition_Exists:
		if kind.Exists == (version != 0) {
			return nil
		}
		if wanted = "absent"; kind.Exists {
			wanted = "present"
		}
	case *kaisov1.Condition_Version:
		if version != 0 && version == kind.Version {
			return nil
		}
		wanted = "at version " + strconv.FormatUint(kind.Version, 10)
	}
	found := "absent"
	if version != 0 {
		found = "at version " + strconv.FormatUint(version, 10)
	}
	refusal := apierror.New(kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED, "the key must be %s, but is %s", wanted, found)
	refusal.CurrentVersion = version
	return refusal
}

func add(old store.Entry, delta int64) (int64, *kaisov1.Error) {
	var counter int64
	if old.Version != 0 {
		var err error
		if counter, err = strconv.ParseInt(string(old.Value), 10, 64); err != nil {
			return 0, apierror.New(kaisov1.ErrorCode_ERROR_CODE_NOT_A_COUNTER,
				"the key's value is not a signed 64-bit integer in decimal: put one, or delete the key")
		}
	}
	if (delta > 0 && counter > math.MaxInt64-delta) || (delta < 0 && counter < math.MinInt64-delta) {
		return 0, apierror.New(kaisov1.ErrorCode_ERROR_CODE_OVERFLOW,
			"adding %d to %d leaves the range of a signed 64-bit integer", delta, counter)
	}
	return counter + delta, nil
}
