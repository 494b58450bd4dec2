package admission

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	priorityKey   = "kaiso-priority"
	metadataBytes = 16 << 10
	// Each connection may hold these whatever the others do, so that small calls always get through.
	floorBytes, floorStreams = 32 << 10, 2
	// These bound a connection's health checks and watches, and the size of their requests.
	maxProbes, probeBytes = 16, 1 << 10
	// leastReplyBytes is above the size of buffer that gRPC drops without giving it back.
	leastReplyBytes = 1<<10 + 1
)

// Limits are those of one server, for all of its clients together.
type Limits struct {
	Connections int
	// Streams includes unary calls.
	Streams int
	// MessageBytes bounds one message, and MessageMemory all that are being received or wait to be sent.
	MessageBytes, MessageMemory int
	// ReadMemory is for the server's own queues. See Client.Reads.
	ReadMemory int
}

// Guard holds a gRPC server to its limits. The server must take its Options, serve the result of
// its Listen, and have every service registered through it.
type Guard struct {
	limits                           Limits
	codec                            encoding.CodecV2
	connections                      connections
	messages, reads, streams, probes *Pool
	principalOf                      func(context.Context) string
}

// principalOf is empty on a server that does not identify its callers.
func principalOf(ctx context.Context) string {
	if caller := access.CallerOf(ctx); caller != nil {
		return caller.String()
	}
	return ""
}

// NewGuard returns a guard whose server uses the codec.
func NewGuard(limits Limits, codec encoding.CodecV2) *Guard {
	return &Guard{
		limits: limits, codec: codec, connections: connections{limit: limits.Connections}, principalOf: principalOf,
		messages: NewPool(limits.MessageMemory, floorBytes), reads: NewPool(limits.ReadMemory, floorBytes),
		streams: NewPool(limits.Streams, floorStreams), probes: NewPool(0, maxProbes),
	}
}

// Usage is what clients hold just now, of each limit that they share.
func (g *Guard) Usage() Limits {
	g.connections.mu.Lock()
	defer g.connections.mu.Unlock()
	return Limits{Connections: g.connections.counts[ofClient], Streams: g.streams.Used(), MessageMemory: g.messages.Used(), ReadMemory: g.reads.Used()}
}

// Options also let a handler send a mem.Buffer, as a message that is already encoded.
func (g *Guard) Options() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(passingCodec{g.codec}), grpc.MaxRecvMsgSize(g.limits.MessageBytes), grpc.MaxHeaderListSize(metadataBytes),
	}
}

type passingCodec struct{ encoding.CodecV2 }

func (c passingCodec) Marshal(message any) (mem.BufferSlice, error) {
	if buffer, ok := message.(mem.Buffer); ok {
		return mem.BufferSlice{buffer}, nil
	}
	return c.CodecV2.Marshal(message)
}

func (g *Guard) decoder(message any) func([]byte) error {
	return func(encoded []byte) error {
		if err := g.codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded)}, message); err != nil {
			return apierror.ToStatus(apierror.Invalid("the message cannot be decoded: %v", err))
		}
		return nil
	}
}

// Registrar adds services to a server, for one kind of caller.
type Registrar struct {
	*grpc.Server
	guard *Guard
	kind  standing
}

// Clients registers the services to which all the limits apply.
func (g *Guard) Clients(server *grpc.Server) Registrar { return Registrar{server, g, ofClient} }

// Probes registers the health service, which clients cannot crowd out.
func (g *Guard) Probes(server *grpc.Server) Registrar { return Registrar{server, g, newcomer} }

// Peers registers the streams of other servers, to which no limit of the guard's applies.
func (g *Guard) Peers(server *grpc.Server) Registrar { return Registrar{server, g, ofPeer} }

// RegisterService implements grpc.ServiceRegistrar.
func (r Registrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Methods, guarded.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		guarded.Methods[i].Handler = r.unary(method.Handler)
	}
	for i, method := range service.Streams {
		guarded.Streams[i].Handler = r.streaming(method)
	}
	r.Server.RegisterService(&guarded, implementation)
}

// admit counts a stream in an account, to which the caller must give it back.
func (r Registrar) admit(ctx context.Context) (*Client, *Account, *kaisov1.Error) {
	g := r.guard
	switch c := g.connections.of(ctx); {
	case c == nil:
		return nil, nil, apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, "the connection has ended")
	case r.kind == newcomer:
		if !c.probes.Take(1, Normal) {
			return nil, nil, apierror.Overloaded("connection_health_checks", "this connection has %d health checks open: end one", maxProbes)
		}
		return newClient(ctx, c, probeBytes), &c.probes, nil
	case c.standing.Load() == newcomer && !g.connections.promote(c, ofClient, g.principalOf(ctx)):
		return nil, nil, apierror.Overloaded("node_connections", "the server has its limit of %d connections, or this principal "+
			"its half of them: share one client in each program, and close those that are idle", g.limits.Connections)
	default:
		client := newClient(ctx, c, g.limits.MessageBytes)
		if !c.streams.Take(1, client.Priority) {
			return nil, nil, apierror.Overloaded("node_streams",
				"this connection's share of the server's %d streams and unary calls is in use: make fewer at once", g.limits.Streams)
		}
		return client, &c.streams, nil
	}
}

func (r Registrar) unary(handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		client, streams, refusal := r.admit(ctx)
		if refusal != nil {
			return nil, apierror.ToStatus(refusal)
		}
		defer streams.Give(1)
		decode := func(request any) error { return client.receiveOnly(r.guard.decoder(request)) }
		response, err := handle(service, context.WithValue(ctx, clientKey{}, client), decode, intercept)
		if err != nil {
			return nil, err
		}
		// gRPC keeps a reply after its handler has returned, for as long as the client does not read it.
		message := response.(proto.Message)
		var lender mem.BufferPool = unaryLender{client.Messages}
		if r.kind == newcomer {
			lender = probeLender{streams}
		}
		buffer := lender.Get(max(proto.Size(message), leastReplyBytes))
		if *buffer, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*buffer)[:0], message); err != nil {
			lender.Put(buffer)
			return nil, err
		}
		if r.kind == newcomer || len(*buffer) > floorBytes {
			return Lend(buffer, lender), nil
		}
		// Small replies are spared Lend's cost. One that gRPC drops counts until its connection ends.
		return mem.NewBuffer(buffer, lender), nil
	}
}

func (r Registrar) streaming(method grpc.StreamDesc) grpc.StreamHandler {
	return func(service any, transport grpc.ServerStream) error {
		ctx := transport.Context()
		if r.kind == ofPeer {
			if c := r.guard.connections.of(ctx); c != nil {
				r.guard.connections.promote(c, ofPeer, "")
			}
			return method.Handler(service, transport)
		}
		client, streams, refusal := r.admit(ctx)
		if refusal != nil {
			return apierror.ToStatus(refusal)
		}
		defer streams.Give(1)
		s := &stream{ServerStream: transport, ctx: context.WithValue(ctx, clientKey{}, client), guard: r.guard, client: client, many: method.ClientStreams}
		defer func() { client.Messages.Give(s.window) }()
		return method.Handler(service, s)
	}
}
