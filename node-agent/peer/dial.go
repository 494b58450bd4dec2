package peer

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/limits"
)

// socketBufferBytes lets a pack of 1 KiB values cross in one system call.
const socketBufferBytes = 256 << 10

// dial returns a connection for one stream, which has timeouts of its own and so needs no keepalive.
func (n *Network) dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+endpoint,
		grpc.WithTransportCredentials(n.options.Keyring.Dialing("", certs.Node)),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(limits.StreamWindowBytes),
		grpc.WithStaticConnWindowSize(limits.ConnectionWindowBytes),
		grpc.WithWriteBufferSize(socketBufferBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{encoding.GetCodecV2(protocodec.Name)})),
	)
}

// codec is gRPC's Protobuf codec, but encodes into buffers.Pool.
type codec struct {
	encoding.CodecV2
}

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	buffer := buffers.Pool.Get(0)
	encoded, err := proto.MarshalOptions{}.MarshalAppend((*buffer)[:0], message.(proto.Message))
	*buffer = encoded
	return mem.BufferSlice{mem.NewBuffer(buffer, buffers.Pool)}, err
}
