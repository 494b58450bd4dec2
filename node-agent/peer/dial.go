package peer

import (
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
)

// socketBufferBytes lets a pack of 1 KiB values cross in one system call.
const socketBufferBytes = 256 << 10

// dial returns a connection for one stream, which has timeouts of its own and so needs no keepalive.
func dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+endpoint,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(limits.StreamWindowBytes),
		grpc.WithStaticConnWindowSize(limits.ConnectionWindowBytes),
		grpc.WithWriteBufferSize(socketBufferBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{encoding.GetCodecV2(protocodec.Name)})),
	)
}

// codec is gRPC's Protobuf codec, except that it does not clear a whole mebibyte for each message above 32 KiB.
type codec struct {
	encoding.CodecV2
}

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	buffer := buffers.Get().(*[]byte)
	encoded, err := proto.MarshalOptions{}.MarshalAppend((*buffer)[:0], message.(proto.Message))
	*buffer = encoded
	return mem.BufferSlice{mem.NewBuffer(buffer, bufferPool{})}, err
}

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 4<<10)) }}

// bufferPool takes buffers back from gRPC, once they are on the wire.
type bufferPool struct{}

func (bufferPool) Get(size int) *[]byte { return new(make([]byte, size)) }

func (bufferPool) Put(buffer *[]byte) {
	if cap(*buffer) <= 2*packBytes {
		buffers.Put(buffer)
	}
}
