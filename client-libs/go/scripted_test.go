package kaiso_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// scripted is an agent that gives the answers a healthy one cannot be made to give.
type scripted struct {
	kaisov1.UnimplementedKeyValueServiceServer
	kaisov1.UnimplementedRouteServiceServer
	endpoint string
	kill     func()
	// routes is nil while it knows no keyspace.
	routes atomic.Pointer[kaisov1.GetRoutesResponse]
	// answer returns nil to leave a call unanswered.
	answer func(*kaisov1.Call) *kaisov1.Reply
	// frozen makes it note calls, but answer nothing.
	frozen  atomic.Bool
	delayMs atomic.Int64
	asked   atomic.Int64 // For routes.

	mu    sync.Mutex
	calls []*kaisov1.Call
}

func startScripted(t *testing.T, answer func(*kaisov1.Call) *kaisov1.Reply) *scripted {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &scripted{endpoint: listener.Addr().String(), answer: answer}
	s.routeTo(s)
	server := grpc.NewServer()
	kaisov1.RegisterKeyValueServiceServer(server, s)
	kaisov1.RegisterRouteServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	s.kill = server.Stop
	t.Cleanup(s.kill)
	return s
}

// routeTo gives each owner a shard. The second shard begins at "m".
func (s *scripted) routeTo(owners ...*scripted) {
	routes := &kaisov1.GetRoutesResponse{Keyspace: &kaisov1.KeyspaceRoutes{Name: "default", Id: 1}}
	bounds := [][]byte{nil, []byte("m"), nil}
	bounds[len(owners)] = nil
	for i, owner := range owners {
		routes.Nodes = append(routes.Nodes, &kaisov1.NodeAddress{NodeId: owner.endpoint, Endpoint: owner.endpoint})
		routes.Keyspace.Shards = append(routes.Keyspace.Shards, &kaisov1.ShardRoute{
			ShardId: uint64(i + 1), Epoch: uint64(len(owners)), Start: bounds[i], End: bounds[i+1], ReplicaNodeIds: []string{owner.endpoint}})
	}
	s.routes.Store(routes)
}

func (s *scripted) GetRoutes(ctx context.Context, _ *kaisov1.GetRoutesRequest) (*kaisov1.GetRoutesResponse, error) {
	s.asked.Add(1)
	if s.frozen.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if routes := s.routes.Load(); routes != nil {
		return routes, nil
	}
	return nil, apierror.ToStatus(refusal(kaisov1.ErrorCode_ERROR_CODE_UNKNOWN_KEYSPACE).GetError())
}

func (s *scripted) Pack(stream kaisov1.KeyValueService_PackServer) error {
	for {
		pack, err := stream.Recv()
		if err != nil {
			return err
		}
		var replies []*kaisov1.Reply
		for _, call := range pack.GetCalls() {
			s.mu.Lock()
			s.calls = append(s.calls, call)
			s.mu.Unlock()
			if reply := s.answer(call); reply != nil {
				reply.Id = call.GetId()
				replies = append(replies, reply)
			}
		}
		if s.frozen.Load() {
			continue
		}
		time.Sleep(time.Duration(s.delayMs.Load()) * time.Millisecond)
		if err := stream.Send(&kaisov1.PackResponse{Replies: replies}); err != nil {
			return err
		}
	}
}

func (s *scripted) received() []*kaisov1.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

func refusal(code kaisov1.ErrorCode) *kaisov1.Reply {
	return &kaisov1.Reply{Response: &kaisov1.Reply_Error{Error: apierror.New(code, "scripted %v", code)}}
}

func silence(*kaisov1.Call) *kaisov1.Reply { return nil }

// succeed accepts a put, and gives each key of a read as its value.
func succeed(call *kaisov1.Call) *kaisov1.Reply {
	switch {
	case call.GetPut() != nil:
		return &kaisov1.Reply{Response: &kaisov1.Reply_Put{Put: &kaisov1.PutResponse{Version: 1}}}
	case call.GetGet() != nil:
		return &kaisov1.Reply{Response: &kaisov1.Reply_Get{Get: &kaisov1.GetResponse{Entry: &kaisov1.Entry{Value: call.GetGet().GetKey()}}}}
	}
	response := new(kaisov1.MultiGetResponse)
	for _, key := range call.GetMultiGet().GetKeys() {
		response.Results = append(response.Results, &kaisov1.KeyResult{Entry: &kaisov1.Entry{Value: key}})
	}
	return &kaisov1.Reply{Response: &kaisov1.Reply_MultiGet{MultiGet: response}}
}

func TestFollowsARedirectAndRemembersIt(t *testing.T) {
	leader := startScripted(t, succeed)
	follower := startScripted(t, func(*kaisov1.Call) *kaisov1.Reply {
		reply := refusal(kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER)
		reply.GetError().LeaderEndpoint = leader.endpoint
		return reply
	})
	keyspace := connect(t, follower.endpoint)
	must(keyspace.Put(t.Context(), b("a"), nil))
	must(keyspace.Put(t.Context(), b("a"), nil))
	if len(follower.received()) != 1 || len(leader.received()) != 2 {
		t.Fatalf("the follower got %v, and the leader %v", follower.received(), leader.received())
	}
	if id := leader.received()[0].GetPut().GetWriteId(); id.GetResentAfter() != nil {
		t.Errorf("a write that was not applied came again as %v", id)
	}
}

func TestMultiGetRegroupsAfterASplitAndOutlivesASilentShard(t *testing.T) {
	low, high := startScripted(t, succeed), startScripted(t, silence)
	var parent atomic.Pointer[scripted]
	parent.Store(startScripted(t, func(*kaisov1.Call) *kaisov1.Reply {
		parent.Load().routeTo(low, high)
		return refusal(kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD)
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	results := must(connect(t, parent.Load().endpoint).MultiGet(ctx, [][]byte{b("b"), b("z"), b("a")}))
	if string(results[0].Value) != "b" || string(results[2].Value) != "a" {
		t.Errorf("got %+v", results)
	}
	wantError(t, results[1].Err, context.DeadlineExceeded, notApplied)
}

// oneKeyShard answers range calls for a shard that holds one key. The shards meet at "m".
func oneKeyShard(key string) func(*kaisov1.Call) *kaisov1.Reply {
	return func(call *kaisov1.Call) *kaisov1.Reply {
		var resume *kaisov1.Resume
		if isLow := key < "m"; isLow != call.GetScan().GetReverse() {
			resume = &kaisov1.Resume{Token: b("token"), RoutingKey: b("m")}
		}
		switch {
		case call.GetScan() != nil:
			return &kaisov1.Reply{Response: &kaisov1.Reply_Scan{Scan: &kaisov1.ScanResponse{Entries: []*kaisov1.Entry{{Key: b(key)}}, Resume: resume}}}
		case resume != nil:
			return &kaisov1.Reply{Response: &kaisov1.Reply_DeleteRange{DeleteRange: &kaisov1.DeleteRangeResponse{Resume: resume}}}
		}
		return refusal(kaisov1.ErrorCode_ERROR_CODE_CORRUPT)
	}
}

func TestRangesCrossShards(t *testing.T) {
	low, high := startScripted(t, oneKeyShard("a")), startScripted(t, oneKeyShard("z"))
	low.routeTo(low, high)
	keyspace := connect(t, low.endpoint)
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{}, "a z")
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{Reverse: true}, "z a")
	wantKeys(t, keyspace, kaiso.Range{Prefix: b("z")}, kaiso.ScanOptions{}, "z")
	// The second shard refuses, after the first has done its part.
	wantError(t, keyspace.DeleteAll(t.Context()), kaiso.ErrCorrupt, mayHaveApplied)
}

func TestExpiredSessionIsACause(t *testing.T) {
	server := startScripted(t, func(*kaisov1.Call) *kaisov1.Reply {
		reply := refusal(kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED)
		reply.GetError().Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
		return reply
	})
	_, err := connect(t, server.endpoint).Put(t.Context(), b("k"), b("v"))
	wantError(t, err, kaiso.ErrSessionExpired, mayHaveApplied)
}

func TestDoubtOutlastsALaterRefusal(t *testing.T) {
	var attempts atomic.Int32
	server := startScripted(t, func(*kaisov1.Call) *kaisov1.Reply {
		if attempts.Add(1) > 1 {
			return refusal(kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED)
		}
		reply := refusal(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE)
		reply.GetError().Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
		return reply
	})
	_, err := connect(t, server.endpoint).Put(t.Context(), b("a"), nil)
	wantError(t, err, kaiso.ErrConditionFailed, mayHaveApplied)
	first, second := server.received()[0].GetPut().GetWriteId(), server.received()[1].GetPut().GetWriteId()
	if first.GetResentAfter() != nil || second.GetResentAfter().AsDuration() <= 0 || first.GetSequence() != second.GetSequence() {
		t.Errorf("sent %v, then %v", first, second)
	}
}

func TestBackoffEndsAtTheDefaultDeadlineWithTheCause(t *testing.T) {
	server := startScripted(t, func(*kaisov1.Call) *kaisov1.Reply { return refusal(kaisov1.ErrorCode_ERROR_CODE_OVERLOADED) })
	keyspace := connectWith(t, kaiso.Config{Endpoints: []string{server.endpoint}, Timeout: time.Second})
	_, err := keyspace.Get(context.Background(), b("a"))
	wantError(t, err, context.DeadlineExceeded, notApplied)
	wantError(t, err, kaiso.ErrOverloaded, notApplied)
	if attempts := len(server.received()); attempts < 2 || attempts > 20 {
		t.Errorf("made %d attempts", attempts)
	}
}

func TestAnUnansweredWriteHoldsLowestUnansweredBack(t *testing.T) {
	server := startScripted(t, func(call *kaisov1.Call) *kaisov1.Reply {
		if string(call.GetPut().GetKey()) == "stuck" {
			return nil
		}
		return succeed(call)
	})
	keyspace := connect(t, server.endpoint)
	ctx, cancel := context.WithCancel(t.Context())
	stuck := background(func() error { return errorOf(keyspace.Put(ctx, b("stuck"), nil)) })
	eventually(t, "the first write arrives", func() bool { return len(server.received()) == 1 })
	must(keyspace.Put(t.Context(), b("second"), nil))
	cancel()
	wantError(t, <-stuck, context.Canceled, mayHaveApplied)
	must(keyspace.Put(t.Context(), b("third"), nil))
	for i, want := range []uint64{1, 1, 3} {
		if id := server.received()[i].GetPut().GetWriteId(); id.GetLowestUnanswered() != want {
			t.Errorf("write %d: got %v, want lowest %d", i+1, id, want)
		}
	}
}

func TestBulkCallsAreBoundedAndDoNotHoldUpSmallOnes(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	server := startScripted(t, func(call *kaisov1.Call) *kaisov1.Reply {
		if call.GetPut() != nil {
			<-release // Blocks the whole stream.
		}
		return succeed(call)
	})
	client := must(kaiso.New(kaiso.Config{Endpoints: []string{server.endpoint}, MaxInFlight: 1}))
	keyspace, large := client.Keyspace(""), make([]byte, 1<<20)
	stuck := background(func() error { return errorOf(keyspace.Put(t.Context(), b("a"), large)) })
	eventually(t, "the bulk call arrives", func() bool { return len(server.received()) == 1 })

	must(keyspace.Get(t.Context(), b("a")))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(keyspace.Put(ctx, b("b"), large)), context.DeadlineExceeded, notApplied)

	client.Close()
	wantError(t, <-stuck, kaiso.ErrClosed, mayHaveApplied)
	wantError(t, errorOf(keyspace.Put(t.Context(), b("c"), nil)), kaiso.ErrClosed, notApplied)
}

func TestTheDefaultDeadlineEndsEachSilentCall(t *testing.T) {
	server := startScripted(t, silence)
	keyspace := connectWith(t, kaiso.Config{Endpoints: []string{server.endpoint}, Timeout: time.Second})
	first := background(func() error { return errorOf(keyspace.Put(context.Background(), b("a"), nil)) })
	eventually(t, "the first call arrives", func() bool { return len(server.received()) == 1 })
	wantError(t, errorOf(keyspace.Get(context.Background(), b("a"))), context.DeadlineExceeded, notApplied)
	wantError(t, <-first, context.DeadlineExceeded, mayHaveApplied)
	if left := server.received()[0].GetTimeoutMs(); left == 0 || left > 1001 {
		t.Errorf("the agent was told of %d ms", left)
	}
}

func TestASilentEndpointDoesNotHideALiveOne(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	keyspace := connectWith(t, kaiso.Config{Endpoints: []string{silent.Addr().String(), startScripted(t, succeed).endpoint}})
	must(keyspace.Get(t.Context(), b("a")))
}

func TestAServerThatIsNoAgentIsNotRetried(t *testing.T) {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	_, err := connect(t, listener.Addr().String()).Get(t.Context(), b("a"))
	wantMessage(t, err, "is not a Kaiso agent")
	if errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("it was retried: %v", err)
	}
}
