package wire

import (
	"slices"

	"google.golang.org/grpc/mem"

	"kaiso.dev/kaiso/internal/buffers"
)

// Codec passes encoded messages, as *[]byte, to and from gRPC.
type Codec struct{}

// Name is that of the usual codec, whose bytes these are.
func (Codec) Name() string { return "proto" }

// Marshal takes a buffer from buffers.Pool, where gRPC returns it once it is written.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.NewBuffer(v.(*[]byte), buffers.Pool)}, nil
}

// Unmarshal reuses the memory of its target.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	pack := v.(*[]byte)
	*pack = slices.Grow((*pack)[:0], data.Len())[:data.Len()]
	data.CopyTo(*pack)
	return nil
}
