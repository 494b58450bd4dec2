package kaiso

import (
	"context"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Put stores a value and returns the key's new version. Without an expiry option, the key
// gets the keyspace's default time to live, if there is one.
func (k *Keyspace) Put(ctx context.Context, key, value []byte, options ...WriteOption) (version uint64, err error) {
	var response kaisov1.PutResponse
	err = k.writeOne(ctx, Put(key, value, options...), &response)
	return response.GetVersion(), err
}

// Delete removes a key. An absent key is no error, unless a condition says so.
func (k *Keyspace) Delete(ctx context.Context, key []byte, options ...WriteOption) error {
	return k.writeOne(ctx, Delete(key, options...), &kaisov1.DeleteResponse{})
}

// Increment adds delta to a counter: a signed 64-bit integer stored as decimal text.
// An absent key counts from 0. Without an expiry option, the key keeps its expiry.
func (k *Keyspace) Increment(ctx context.Context, key []byte, delta int64, options ...WriteOption) (WriteResult, error) {
	var response kaisov1.IncrementResponse
	err := k.writeOne(ctx, Increment(key, delta, options...), &response)
	return WriteResult{Version: response.GetVersion(), Counter: response.GetValue()}, err
}

// Touch changes a key's expiry alone and returns its new version, or ErrNotFound.
// Without an expiry option, the key gets the keyspace's default.
func (k *Keyspace) Touch(ctx context.Context, key []byte, options ...WriteOption) (version uint64, err error) {
	var response kaisov1.TouchResponse
	if err = k.writeOne(ctx, Touch(key, options...), &response); err == nil && !response.GetFound() {
		return 0, ErrNotFound
	}
	return response.GetVersion(), err
}

// Batch applies all of its writes or none, in order, and returns a result for each. The keys
// must lie in one group of the keyspace. A batch holds up to 10,000 writes and 32 MiB.
func (k *Keyspace) Batch(ctx context.Context, writes ...Write) ([]WriteResult, error) {
	if len(writes) == 0 {
		return nil, nil
	}
	request := &kaisov1.BatchRequest{Writes: make([]*kaisov1.Write, len(writes))}
	bytes := 0
	for i, w := range writes {
		if e := w.check(); e != nil {
			return nil, e.at(i)
		}
		request.Writes[i], _ = w.toWire()
		bytes += len(w.key) + len(w.value)
	}
	if e := checkBatchSize(len(writes), bytes); e != nil {
		return nil, e
	}
	var response kaisov1.BatchResponse
	if err := k.write(k.newBudget(ctx), kindBatch, position{key: writes[0].key}, request, &response); err != nil {
		return nil, err
	}
	results := make([]WriteResult, len(response.GetResults()))
	for i, result := range response.GetResults() {
		results[i] = WriteResult{Version: result.GetVersion(), Counter: result.GetCounter()}
	}
	return results, nil
}

func (k *Keyspace) writeOne(ctx context.Context, w Write, response proto.Message) error {
	if e := w.check(); e != nil {
		return e
	}
	_, request := w.toWire()
	return k.write(k.newBudget(ctx), w.kind, position{key: w.key}, request, response)
}

func (k *Keyspace) write(b budget, kind protowire.Number, at position, request, response proto.Message) error {
	c := k.newCall(b)
	defer c.release()
	c.prepare(kind, request, response)
	c.isWrite = true
	return c.run(at)
}

// WriteResult is what a write left behind.
type WriteResult struct {
	// Version is the key's new version: 0 after a Delete, and after a Touch of an absent key.
	Version uint64
	// Counter is the result of an Increment.
	Counter int64
}

// Write is one step of a batch. It refers to its key and value, and does not copy them.
type Write struct {
	kind       protowire.Number
	key, value []byte
	delta      int64
	options    []WriteOption
}

// Put is [Keyspace.Put] as a step of a batch.
func Put(key, value []byte, options ...WriteOption) Write {
	return Write{kind: kindPut, key: key, value: value, options: options}
}

// Delete is [Keyspace.Delete] as a step of a batch.
func Delete(key []byte, options ...WriteOption) Write {
	return Write{kind: kindDelete, key: key, options: options}
}

// Increment is [Keyspace.Increment] as a step of a batch.
func Increment(key []byte, delta int64, options ...WriteOption) Write {
	return Write{kind: kindIncrement, key: key, delta: delta, options: options}
}

// Touch is [Keyspace.Touch] as a step of a batch, where an absent key is no error.
func Touch(key []byte, options ...WriteOption) Write {
	return Write{kind: kindTouch, key: key, options: options}
}

func (w Write) check() *Error {
	if e := checkKey(w.key); e != nil {
		return e
	}
	merged, invalid := mergeOptions(w.options)
	if invalid != nil {
		return invalid
	}
	if w.kind == kindDelete && merged.expiry != nil {
		return newError(ErrInvalid, "a delete takes no expiry")
	}
	return checkLimit("value_bytes", "the value has %d bytes", len(w.value), limits.ValueBytes)
}

// toWire returns a checked write as a step of a batch, and as a request of its own.
func (w Write) toWire() (step *kaisov1.Write, request proto.Message) {
	o, _ := mergeOptions(w.options)
	switch w.kind {
	case kindPut:
		r := &kaisov1.PutRequest{Key: w.key, Value: w.value, Condition: o.condition, Expiry: o.expiry}
		return &kaisov1.Write{Kind: &kaisov1.Write_Put{Put: r}}, r
	case kindDelete:
		r := &kaisov1.DeleteRequest{Key: w.key, Condition: o.condition}
		return &kaisov1.Write{Kind: &kaisov1.Write_Delete{Delete: r}}, r
	case kindIncrement:
		r := &kaisov1.IncrementRequest{Key: w.key, Delta: w.delta, Condition: o.condition, Expiry: o.expiry}
		return &kaisov1.Write{Kind: &kaisov1.Write_Increment{Increment: r}}, r
	default:
		r := &kaisov1.TouchRequest{Key: w.key, Condition: o.condition, Expiry: o.expiry}
		return &kaisov1.Write{Kind: &kaisov1.Write_Touch{Touch: r}}, r
	}
}
