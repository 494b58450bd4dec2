package api

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// codec is gRPC's Protobuf codec, except that it does not
// decode more of a list than it takes to see that the list is too long.
type codec struct {
	encoding.CodecV2
}

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(proto.Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(buffers.Pool)
	defer buffer.Free()
	encoded := buffer.ReadOnlyData()
	switch message.(type) {
	case *kaisov1.BatchRequest, *kaisov1.MultiGetRequest:
		encoded = clipList(encoded, keysField, limits.BatchKeys)
	}
	return decoding.Unmarshal(encoded, request)
}
