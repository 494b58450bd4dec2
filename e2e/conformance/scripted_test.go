package conformance_test

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// scriptedAgent is the stage for answers that a real agent cannot be made to give on cue, and for looking at the wire.
type scriptedAgent struct {
	kaisov1.UnimplementedKeyValueServiceServer
	kaisov1.UnimplementedRouteServiceServer
	endpoint string

	mu sync.Mutex
	// script has a line for each call. The last one serves all later calls too.
	script                 []any
	calls                  []any
	lastCall               time.Time
	priority               string
	inFlight, mostInFlight int
}

func serve(t *testing.T, server *grpc.Server) (endpoint string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (a *scriptedAgent) prepare(t *testing.T, _ testCase, v variables) {
	server := grpc.NewServer()
	kaisov1.RegisterKeyValueServiceServer(server, a)
	kaisov1.RegisterRouteServiceServer(server, a)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endpoint = serve(t, server)
	v["keyspace"], v["endpoints"], v["otherServer"] = "default", []string{a.endpoint}, serve(t, grpc.NewServer())
}

func (a *scriptedAgent) act(t *testing.T, action string, arguments object) object {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch action {
	case "script":
		a.script, a.calls = arguments["lines"].([]any), nil
	case "inspect":
	default:
		t.Fatalf("unknown action %q", action)
	}
	return object{"calls": slices.Clone(a.calls), "count": len(a.calls), "priority": a.priority, "mostInFlight": a.mostInFlight}
}

func (a *scriptedAgent) GetRoutes(context.Context, *kaisov1.GetRoutesRequest) (*kaisov1.GetRoutesResponse, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	shard := &kaisov1.ShardRoute{ShardId: 5, Epoch: 6, LeaderNodeId: "n", ReplicaNodeIds: []string{"n"}}
	return &kaisov1.GetRoutesResponse{
		Nodes:    []*kaisov1.NodeAddress{{NodeId: "n", Endpoint: a.endpoint}},
		Keyspace: &kaisov1.KeyspaceRoutes{Name: "default", Id: 4, Shards: []*kaisov1.ShardRoute{shard}},
	}, nil
}

func (a *scriptedAgent) Pack(stream kaisov1.KeyValueService_PackServer) error {
	for {
		pack, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, call := range pack.Calls {
			line := a.note(stream.Context(), call)
			switch {
			case line["hangUp"] != nil:
				return status.Error(codes.Unavailable, "the script hangs up")
			case line["bareStatus"] != nil:
				return status.Error(codes.Code(line["bareStatus"].(int)), "a proxy ends the stream")
			case line["refuseStream"] != nil:
				return apierror.ToStatus(fromCase(line["refuseStream"], &kaisov1.Error{}))
			case line["reply"] != nil:
				reply := fromCase(line["reply"], &kaisov1.Reply{})
				reply.Id = call.Id
				delayMs, _ := line["afterMs"].(int)
				time.AfterFunc(time.Duration(delayMs)*time.Millisecond, func() { a.send(stream, reply) })
			}
		}
	}
}

// note records a call, and returns its line of the script.
func (a *scriptedAgent) note(ctx context.Context, call *kaisov1.Call) object {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen := object{"sinceLastMs": time.Since(a.lastCall).Milliseconds()}
	decoder := json.NewDecoder(strings.NewReader(protojson.Format(call)))
	decoder.UseNumber()
	_ = decoder.Decode(&seen) // It was just encoded.
	a.calls, a.lastCall = append(a.calls, seen), time.Now()
	a.priority = strings.Join(metadata.ValueFromIncomingContext(ctx, "kaiso-priority"), ",")
	a.inFlight++
	a.mostInFlight = max(a.mostInFlight, a.inFlight)
	return a.script[min(len(a.calls), len(a.script))-1].(object)
}

func (a *scriptedAgent) send(stream kaisov1.KeyValueService_PackServer, reply *kaisov1.Reply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inFlight--
	_ = stream.Send(&kaisov1.PackResponse{Replies: []*kaisov1.Reply{reply}}) // The client may have left.
}

func fromCase[M proto.Message](fields any, message M) M {
	return must(message, protojson.Unmarshal(must(json.Marshal(fields)), message))
}
