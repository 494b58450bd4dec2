package api

import (
	"bytes"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func encodedGets(requests ...*kaisov1.GetRequest) []byte {
	pack := &kaisov1.PackRequest{}
	for i, request := range requests {
		pack.Calls = append(pack.Calls, &kaisov1.Call{Id: uint64(i), TimeoutMs: 500, Request: &kaisov1.Call_Get{Get: request}})
	}
	encoded, _ := proto.Marshal(pack)
	return encoded
}

var plainGet = &kaisov1.GetRequest{Keyspace: "orders", Key: []byte("k"), Route: &kaisov1.Route{KeyspaceId: 1, ShardId: 300, Epoch: 2}}

// The key and the value come before the keyspace, and the route before the write's ID.
var putAsTheSDKWritesIt = []byte("\x0a\x1c\x08\x01\x10\x64\x2a\x16\x12\x01k\x1a\x01v\x0a\x01o\x7a\x04\x08\x01\x10\x02\x72\x05\x0a\x01c\x10\x09")

func FuzzPackDecoder(f *testing.F) {
	f.Add(encodedGets(plainGet, &kaisov1.GetRequest{Route: &kaisov1.Route{}}, &kaisov1.GetRequest{Key: []byte("k")}, plainGet))
	f.Add(append(encodedGets(&kaisov1.GetRequest{MaxStaleness: durationpb.New(time.Second), Route: plainGet.Route}), 0x10, 1))
	f.Add([]byte("\x0a\x0e\x08\x01\x1a\x0a\x12\x01k\x0a\x01\xff\x7a\x02\x08\x01"))
	f.Add(putAsTheSDKWritesIt)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		decoder := packDecoders.Get().(*packDecoder)
		defer decoder.release()
		var want kaisov1.PackRequest
		wantErr := decoding.Unmarshal(encoded, &want)
		calls, err := decoder.decode(encoded)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&kaisov1.PackRequest{Calls: calls}, &want) {
			t.Fatalf("got %v and %v; Protobuf gives %v and %v", calls, err, &want, wantErr)
		}
	})
}

func TestPlainGetAllocatesOnlyItsKey(t *testing.T) {
	encoded, decoder := encodedGets(plainGet), new(packDecoder)
	if allocations := testing.AllocsPerRun(10, func() {
		decoder.calls = decoder.calls[:0]
		_, _ = decoder.decode(encoded)
	}); allocations != 1 {
		t.Errorf("it takes %v allocations", allocations)
	}
}

func TestPlainPutTakesTwoAllocationsAndOutlivesItsPack(t *testing.T) {
	encoded, decoder := bytes.Clone(putAsTheSDKWritesIt), new(packDecoder)
	if allocations := testing.AllocsPerRun(10, func() {
		decoder.calls = decoder.calls[:0]
		_, _ = decoder.decode(encoded)
	}); allocations != 2 {
		t.Errorf("it takes %v allocations", allocations)
	}
	clear(encoded)
	if put := decoder.calls[0].GetPut(); put.Keyspace+string(put.Key)+string(put.Value)+string(put.WriteId.ClientId) != "okvc" {
		t.Errorf("it became %v", put)
	}
}

func TestFramesDecodeToTheirReplies(t *testing.T) {
	for id, entry := range []*kaisov1.Entry{
		{}, nil, {Value: []byte("v"), Version: 1}, {Value: make([]byte, 121), Version: 1 << 40}, {Value: make([]byte, 1<<14), Version: 9},
		{Value: []byte("v"), Version: 1, ExpiresAt: timestamppb.Now()}, {Key: []byte("k"), Version: 1},
	} {
		reply := &kaisov1.Reply{Id: uint64(id) << 6, Response: &kaisov1.Reply_Get{Get: &kaisov1.GetResponse{Entry: entry}}}
		var f frame
		var got kaisov1.PackResponse
		size := sizeOf(reply)
		if err := f.add(reply, size); err != nil || len(f) != framedSize(size) || proto.Unmarshal(f, &got) != nil || !proto.Equal(got.Replies[0], reply) {
			t.Errorf("entry %d became %v: %v", id, &got, err)
		}
	}
}
