package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestEachLimitIsExact(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	zeros := make([]byte, limits.ValueBytes+1)
	for _, c := range []struct {
		limit string
		size  int
		call  func(size int) error
	}{
		{"key_bytes", limits.KeyBytes, func(n int) error { return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: zeros[:n]})) }},
		{"key_bytes", limits.KeyBytes, func(n int) error { return errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Key: zeros[:n]})) }},
		{"key_bytes", limits.KeyBytes + 1, func(n int) error {
			return errorOf(r.Scan(r.ctx, &kaisov1.ScanRequest{Range: &kaisov1.KeyRange{End: zeros[:n]}}))
		}},
		{"value_bytes", limits.ValueBytes, func(n int) error { return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Value: zeros[:n]})) }},
		{"page_bytes", limits.PageBytes, func(n int) error { return errorOf(r.Scan(r.ctx, &kaisov1.ScanRequest{PageBytes: uint32(n)})) }},
		{"batch_keys", limits.BatchKeys, func(n int) error {
			return errorOf(r.batch(slices.Repeat([]*kaisov1.Write{putStep("b", nil)}, n)...))
		}},
		{"batch_keys", limits.BatchKeys, func(n int) error {
			return errorOf(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: slices.Repeat([][]byte{[]byte("b")}, n)}))
		}},
		{"batch_bytes", limits.BatchBytes, func(n int) error {
			quarter := putStep("b", zeros[:limits.ValueBytes-1])
			return errorOf(r.batch(quarter, quarter, quarter, putStep("b", zeros[:n-3*limits.ValueBytes-1])))
		}},
	} {
		r.ok(c.call(c.size))
		r.equal(r.refused("LIMIT_EXCEEDED", c.call(c.size+1)).Limit, c.limit)
	}
}

func TestLargeValuesCannotMultiply(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "k", strings.Repeat("v", limits.ValueBytes), nil)
	var sizes []any
	for _, result := range must(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: slices.Repeat([][]byte{k}, 6)})).Results {
		sizes = append(sizes, fmt.Sprint(len(result.Entry.GetValue())>>20, result.Error.GetLimit()))
	}
	r.equal(sizes, "[8 8 8 8 0batch_bytes 0batch_bytes]")

	touch := &kaisov1.Write{Kind: &kaisov1.Write_Touch{Touch: &kaisov1.TouchRequest{Key: k}}}
	e := r.refused("LIMIT_EXCEEDED", errorOf(r.batch(slices.Repeat([]*kaisov1.Write{touch}, 1000)...)))
	r.equal(e.Limit, "batch_bytes")
}

func TestMalformedRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "k", "kept", nil)
	put := func(expiry *kaisov1.Expiry, id *kaisov1.WriteId) error {
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Expiry: expiry, WriteId: id}))
	}
	client := make([]byte, limits.ClientIDBytes)
	named := putStep("k", nil)
	named.GetPut().Keyspace = "default"
	for cause, err := range map[string]error{
		"key is empty":          errorOf(r.Put(r.ctx, &kaisov1.PutRequest{})),
		"key 1 of the MultiGet": errorOf(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: [][]byte{k, nil}})),
		"max_staleness":         errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Key: k, MaxStaleness: durationpb.New(-1)})),
		"must be positive":      put(ttl(0), nil),
		"time to live":          put(ttl(-1), nil),
		"years 1 to 9999":       put(&kaisov1.Expiry{Kind: &kaisov1.Expiry_At{At: &timestamppb.Timestamp{Seconds: 1 << 60}}}, nil),
		"only be true":          put(&kaisov1.Expiry{Kind: &kaisov1.Expiry_Never{}}, nil),
		"client_id":             put(nil, &kaisov1.WriteId{ClientId: k, Sequence: 1}),
		"sequence is 0":         put(nil, &kaisov1.WriteId{ClientId: client}),
		"lowest_unanswered":     put(nil, &kaisov1.WriteId{ClientId: client, Sequence: 1, LowestUnanswered: 2}),
		"batch is empty":        errorOf(r.batch()),
		"set put":               errorOf(r.batch(&kaisov1.Write{})),
		"belong on the batch":   errorOf(r.batch(named)),
		"all_keys":              errorOf(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{Range: &kaisov1.KeyRange{}})),
	} {
		r.contains(r.refused("INVALID_REQUEST", err).Message, cause)
	}
	r.equal(r.value("k"), "kept")
}

func TestAConditionOrExpiryOfALaterReleaseIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "k", "kept", nil)
	later := protowire.AppendVarint(protowire.AppendTag(nil, 13, protowire.VarintType), 1)
	condition, expiry, k := &kaisov1.Condition{}, &kaisov1.Expiry{}, []byte("k")
	condition.ProtoReflect().SetUnknown(later)
	expiry.ProtoReflect().SetUnknown(later)
	step := putStep("k", nil)
	step.GetPut().Condition = condition
	for _, err := range []error{
		errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Condition: condition})),
		errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Expiry: expiry})),
		errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: k, Condition: condition})),
		errorOf(r.batch(step)),
	} {
		r.contains(r.refused("UNSUPPORTED", err).Message, "upgrade the agent")
	}
	r.equal(r.value("k"), "kept")
}
