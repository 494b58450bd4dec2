package api

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func multiGetCall(keys int) *kaisov1.Call {
	return &kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: slices.Repeat([][]byte{k}, keys)}}}
}

func TestAPackHasALimitOnItsKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := slices.Repeat([]*kaisov1.Call{multiGetCall(limits.BatchKeys)}, limits.PackKeys/limits.BatchKeys)
	calls = append(calls, incrementCall(nil))
	r.pack(calls...)
	r.equal(r.refused("LIMIT_EXCEEDED", errorOf(r.send(append(calls, multiGetCall(1))...).Recv())).Limit, "pack_keys")
	r.equal(r.value("k"), "1")
	r.equal(r.pack(multiGetCall(limits.BatchKeys + 1))[0].GetError().GetLimit(), "batch_keys")
}

func TestAPackOfEmptyElementsIsRefusedUndecoded(t *testing.T) {
	for _, call := range []*kaisov1.Call{
		{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: make([][]byte, limits.BatchKeys)}}},
		{Request: &kaisov1.Call_Batch{Batch: &kaisov1.BatchRequest{Writes: slices.Repeat([]*kaisov1.Write{{}}, limits.BatchKeys)}}},
	} {
		encoded := bytes.Repeat(must(proto.Marshal(&kaisov1.PackRequest{Calls: []*kaisov1.Call{call}})), 100)
		if _, refusal := checkPack(encoded); refusal.GetLimit() != "pack_keys" {
			t.Errorf("%T: the refusal is %v", call.Request, refusal)
		}
	}
}
