package api

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/wire"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// plainPutBytes bounds the copy that is made in vain of a put which turns out not to be plain.
const plainPutBytes = 8 << 10

var decoding = proto.UnmarshalOptions{DiscardUnknown: true}

// packDecoder decodes as Protobuf does. But most calls are plain gets, for which it reuses its
// messages and allocates only the key. Those messages last until release, and their keys for good.
type packDecoder struct {
	calls    []*kaisov1.Call
	gets     []*decodedGet
	keyspace string // That of the last get, which the next is likely to share.
}

type decodedGet struct {
	call    kaisov1.Call
	kind    kaisov1.Call_Get
	request kaisov1.GetRequest
	route   kaisov1.Route
}

var packDecoders = sync.Pool{New: func() any { return new(packDecoder) }}

func (d *packDecoder) release() {
	for _, get := range d.gets[:min(len(d.gets), len(d.calls))] {
		get.request.Key = nil
	}
	d.calls = slices.Delete(d.calls, 0, len(d.calls))
	packDecoders.Put(d)
}

func (d *packDecoder) decode(encoded []byte) ([]*kaisov1.Call, error) {
	for gets := 0; len(encoded) > 0; {
		number, content, size := nextField(encoded)
		if size < 0 || number != packedField || content == nil {
			var rest kaisov1.PackRequest
			err := decoding.Unmarshal(encoded, &rest)
			return append(slices.Clip(d.calls), rest.Calls...), err
		}
		if gets == len(d.gets) {
			d.gets = append(d.gets, new(decodedGet))
		}
		call := &d.gets[gets].call
		if d.decodeGet(content, d.gets[gets]) {
			gets++
		} else if call = decodePut(content); call == nil {
			call = new(kaisov1.Call)
			if err := decoding.Unmarshal(content, call); err != nil {
				return nil, err
			}
		}
		d.calls, encoded = append(d.calls, call), encoded[size:]
	}
	return d.calls, nil
}

// decodePut returns nil for any call but a plain put. That outlives the pack, so it has a copy of its bytes.
func decodePut(encoded []byte) *kaisov1.Call {
	if len(encoded) > plainPutBytes || !shard.IsPut(encoded) {
		return nil
	}
	return new(shard.PlainPut).Decode(bytes.Clone(encoded))
}

// decodeGet takes a get with a route and no options, whose fields come in the order in which the Go SDK
// or a Protobuf library writes them. It returns false for any other call.
func (d *packDecoder) decodeGet(encoded []byte, into *decodedGet) bool {
	call := wire.Reader{Rest: encoded}
	id, timeout, request := call.Varint(idField), call.Varint(timeoutField), wire.Reader{Rest: call.Bytes(getField)}
	keyspace, key := request.Bytes(keyspaceField), request.Bytes(getKeyField)
	if keyspace == nil {
		keyspace = request.Bytes(keyspaceField)
	}
	route := wire.Reader{Rest: request.Bytes(routeField)}
	routed := route.Rest != nil
	keyspaceID, shardID, epoch := route.Varint(1), route.Varint(2), route.Varint(3)
	if !routed || len(call.Rest)+len(request.Rest)+len(route.Rest) > 0 || !utf8.Valid(keyspace) {
		return false
	}
	if string(keyspace) != d.keyspace {
		d.keyspace = string(keyspace)
	}
	*into = decodedGet{
		call:    kaisov1.Call{Id: id, TimeoutMs: uint32(timeout), Request: &into.kind},
		kind:    kaisov1.Call_Get{Get: &into.request},
		request: kaisov1.GetRequest{Keyspace: d.keyspace, Key: bytes.Clone(key), Route: &into.route},
		route:   kaisov1.Route{KeyspaceId: keyspaceID, ShardId: shardID, Epoch: epoch},
	}
	return true
}
