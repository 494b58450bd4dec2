package api

import (
	"iter"
	"sync"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// codec is gRPC's Protobuf codec, except that it sends frames as they are, and does not
// decode more of a list than it takes to see that the list is too long.
type codec struct {
	encoding.CodecV2
}

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if f, ok := message.(*frame); ok {
		return mem.BufferSlice{mem.NewBuffer((*[]byte)(f), framePool{})}, nil
	}
	return c.CodecV2.Marshal(message)
}

// incomingPack is a PackRequest, or else the reason why it was not decoded.
type incomingPack struct {
	kaisov1.PackRequest
	refusal *kaisov1.Error
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(proto.Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(buffers.Pool)
	defer buffer.Free()
	encoded := buffer.ReadOnlyData()
	switch message := message.(type) {
	case *incomingPack:
		if message.refusal = checkPack(encoded); message.refusal != nil {
			return nil
		}
	case *kaisov1.BatchRequest, *kaisov1.MultiGetRequest:
		encoded = clipList(encoded, keysField, limits.BatchKeys)
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, request)
}

// Field numbers of kv.proto.
const (
	packedField   = 1 // PackRequest.calls and PackResponse.replies.
	keysField     = 2 // BatchRequest.writes and MultiGetRequest.keys.
	multiGetField = 4 // In Call.
	batchField    = 9 // In Call.
)

// minElementBytes is what an empty element of a list takes on the wire.
const minElementBytes = 2

// checkPack counts an encoded pack's calls and keys, unless it is too short to hold too many.
// It counts the keys of all calls together, since each may keep within its own limit.
func checkPack(encoded []byte) *kaisov1.Error {
	if len(encoded) <= minElementBytes*limits.PackCalls {
		return nil
	}
	calls, keys, countKeys := 0, 0, len(encoded) > minElementBytes*limits.PackKeys
	for number, call := range fields(encoded) {
		if number != packedField {
			continue
		}
		if calls++; calls > limits.PackCalls {
			return apierror.Limit("pack_calls",
				"a message has more than the limit of %d calls, and none of them ran: split it", limits.PackCalls)
		}
		if countKeys {
			keys += keysOfCall(call)
		}
		if keys > limits.PackKeys {
			return apierror.Limit("pack_keys",
				"a message's Batch and MultiGet calls have more than the limit of %d keys, and no call of it ran: split it", limits.PackKeys)
		}
	}
	return nil
}

// keysOfCall looks at every request in a call, since Protobuf merges those that repeat.
func keysOfCall(call []byte) (keys int) {
	for kind, request := range fields(call) {
		if kind != multiGetField && kind != batchField {
			continue
		}
		for number := range fields(request) {
			if number == keysField {
				keys++
			}
		}
	}
	return keys
}

// fields yields a message's length-delimited fields. It stops at damage, which the decoder reports.
func fields(encoded []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := encoded; len(rest) > 0; {
			number, wireType, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			if wireType == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(rest)
				if content, _ := protowire.ConsumeBytes(rest[tagSize:]); !yield(number, content) {
					return
				}
			}
			rest = rest[size:]
		}
	}
}

// clipList cuts a message after the element that takes a list past its limit. Two bytes on
// the wire can decode to a hundred, so a message of 40 MiB could otherwise take gigabytes.
func clipList(encoded []byte, list protowire.Number, limit int) []byte {
	if len(encoded) <= minElementBytes*limit {
		return encoded
	}
	for end, count := 0, 0; end < len(encoded); {
		number, _, size := protowire.ConsumeField(encoded[end:])
		if size < 0 {
			break // The decoder reports it.
		}
		if end += size; number == list {
			if count++; count > limit {
				return encoded[:end]
			}
		}
	}
	return encoded
}

// frame is an encoded PackResponse. Replies are encoded straight into it, so that a value
// is copied once between the storage library's buffer and gRPC's.
type frame []byte

// frameBytes is the size of a frame that many small replies share.
const frameBytes = 256 << 10

var frames = sync.Pool{New: func() any { return new(make([]byte, 0, frameBytes)) }}

func newFrame() *frame { return (*frame)(frames.Get().(*[]byte)) }

// add appends a reply whose proto.Size has just been taken.
func (f *frame) add(reply *kaisov1.Reply, size int) (err error) {
	header := protowire.AppendVarint(protowire.AppendTag(*f, packedField, protowire.BytesType), uint64(size))
	*f, err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(header, reply)
	return err
}

func framedSize(size int) int { return protowire.SizeTag(packedField) + protowire.SizeBytes(size) }

// framePool takes frames back from gRPC, once they are on the wire.
type framePool struct{}

func (framePool) Get(size int) *[]byte { return new(make([]byte, size)) }

func (framePool) Put(buffer *[]byte) {
	if cap(*buffer) == frameBytes {
		*buffer = (*buffer)[:0]
		frames.Put(buffer)
	}
}
