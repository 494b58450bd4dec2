package kaiso

import (
	"context"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/wire"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// socketBufferBytes lets a whole pack cross in one system call.
	socketBufferBytes = 256 << 10
	// redialPause spaces out connections to an agent that is down, however many calls want it.
	redialPause = 20 * time.Millisecond
)

// dial makes a connection for one stream or one request for routes. None is used after a
// failure, so that gRPC's own backoff never delays the return to a restarted agent.
func (c *Client) dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+endpoint, append(slices.Clip(c.dialing),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: limits.KeepaliveTime, Timeout: limits.KeepaliveTimeout}),
		grpc.WithStaticStreamWindowSize(limits.StreamWindowBytes),
		grpc.WithStaticConnWindowSize(limits.ConnectionWindowBytes),
		grpc.WithReadBufferSize(socketBufferBytes),
		grpc.WithWriteBufferSize(socketBufferBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes)),
	)...)
}

// stream connects and carries the lane's calls until the stream breaks, and returns why it did.
func (l *lane) stream() *Error {
	conn, err := l.agent.client.dial(l.agent.endpoint)
	if err != nil {
		return fromTransport(l.agent.endpoint, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(l.agent.client.lifetime)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		kaisov1.KeyValueService_Pack_FullMethodName, grpc.ForceCodecV2(wire.Codec{}))
	if err != nil {
		pause(ctx, redialPause)
		return fromTransport(l.agent.endpoint, err)
	}

	senderDone := make(chan struct{})
	go func() {
		defer close(senderDone)
		l.send(ctx, stream)
	}()
	err = l.receive(stream)
	cancel()
	<-senderDone
	return fromTransport(l.agent.endpoint, err)
}

func (l *lane) send(ctx context.Context, stream grpc.ClientStream) {
	for {
		select {
		case <-l.hasUnsent:
		case <-ctx.Done():
			return
		}
		// The scheduler runs a woken goroutine next, ahead of the other callers that the last
		// replies woke. Waiting for those, and yielding to the last, lets their calls join this message.
		l.woken.await()
		runtime.Gosched()
		pack := buffers.Pool.Get(0)
		if *pack = l.takePack(*pack); len(*pack) == 0 {
			buffers.Pool.Put(pack)
		} else if stream.SendMsg(pack) != nil {
			return // receive learns the cause.
		}
	}
}

func (l *lane) receive(stream grpc.ClientStream) error {
	var pack []byte
	for {
		if err := stream.RecvMsg(&pack); err != nil {
			return err
		}
		l.agent.heard.Add(1)
		l.agent.suspect.Store(false)
		if err := eachReply(pack, l.deliver); err != nil {
			return err
		}
		if cap(pack) > buffers.KeptBytes {
			pack = nil
		}
	}
}

func (l *lane) deliver(r reply) {
	if c := l.claim(r.id); c != nil {
		l.woken.wake(c, r.decodeFor(c))
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
