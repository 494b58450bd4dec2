package api

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/replica"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (r *rig) usage() admission.Limits { return r.server.service.admission.Usage() }

func (r *rig) awaitNothingHeld() {
	r.Helper()
	r.eventually("all memory to be given back", func() bool { u := r.usage(); return u.MessageMemory == 0 && u.ReadMemory == 0 && u.Streams == 0 })
}

// stranger is a client on a connection of its own. Its window is small, so what it does not read stays with the server.
func (r *rig) stranger() (client kaisov1.KeyValueServiceClient, leave func()) {
	connection := dialWithWindow(r.connection.Target(), 64<<10)
	r.Cleanup(func() { connection.Close() })
	return kaisov1.NewKeyValueServiceClient(connection), func() { connection.Close() }
}

func low(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "kaiso-priority", "low")
}

func packOf(call *kaisov1.Call, count int) *kaisov1.PackRequest {
	return &kaisov1.PackRequest{Calls: slices.Repeat([]*kaisov1.Call{call}, count)}
}

func timed(call *kaisov1.Call, timeoutMs uint32) *kaisov1.Call {
	return &kaisov1.Call{TimeoutMs: timeoutMs, Request: call.Request}
}

// takeTurns makes the node as busy as a flood would.
func (r *rig) takeTurns() (release func()) {
	turns := r.server.service.turns
	for range cap(turns.all) {
		turns.wait(admission.Normal)
	}
	return func() {
		for range cap(turns.all) {
			turns.leave(admission.Normal)
		}
	}
}

// holdShard stops the loop of a keyspace's first shard.
func (r *rig) holdShard(name string) (release func()) {
	keyspace, _ := r.shards.Keyspace(name, nil)
	target, _ := keyspace.ShardOf([]byte("a"), nil)
	held, released := make(chan struct{}), make(chan struct{})
	target.Propose(&replica.Proposal{Command: kaisov1.WriteCommand{Call: incrementCall(nil)}, Deadline: time.Now(), Done: func(*kaisov1.Reply) {
		close(held)
		<-released
	}})
	<-held
	release = sync.OnceFunc(func() { close(released) })
	r.Cleanup(release)
	return release
}

func TestABusyNodeShedsOldCallsAndAnswersHealthChecks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	release := r.takeTurns()
	stream := r.send(timed(incrementCall(nil), 40), incrementCall(nil), timed(getCall("none"), 40), timed(incrementCall(nil), 600_000))
	r.ok(stream.CloseSend())
	r.eventually("the pack to queue", func() bool { return r.usage().ReadMemory > 0 })
	r.ok(errorOf(grpc_health_v1.NewHealthClient(r.connection).Check(r.ctx, &grpc_health_v1.HealthCheckRequest{})))
	time.Sleep(11 * time.Millisecond)
	release()
	replies, _ := r.collect(stream, 4)
	shed := replies[0].GetError()
	r.equal([]any{shed.GetCode(), shed.GetLimit(), shed.GetOutcome(), shed.GetRetryAfter().AsDuration(), replies[2].GetError().GetLimit(), r.value("k")},
		"[ERROR_CODE_OVERLOADED queue_time OUTCOME_NOT_APPLIED 10ms queue_time 2]")
	r.awaitNothingHeld()
}

func TestQueuedCallsShareTheNodesMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.bounds.ReadMemory = 1 << 20 })
	release := r.takeTurns()
	pack := packOf(getCall(strings.Repeat("k", 1000)), 100)
	for range 4 {
		client, _ := r.stranger()
		stream := must(client.Pack(r.ctx))
		for range 10 {
			r.ok(stream.Send(pack))
		}
		r.equal(must(stream.Recv()).Replies[0].GetError().GetLimit(), "node_queue_memory")
	}
	r.equal(r.usage().ReadMemory <= r.bounds.ReadMemory, true)
	small := r.send(getCall("k"))
	release()
	r.equal(must(small.Recv()).Replies[0].GetGet() != nil, true)
}

func TestCallsThatQueuedForHalfTheirTimeDoNotRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	scan := &kaisov1.Call{Request: &kaisov1.Call_Scan{Scan: &kaisov1.ScanRequest{}}}
	releaseReads, releaseWrites := r.occupy(), r.holdShard("")
	stream := r.send(scan, scan, timed(scan, 2000), timed(scan, 100), timed(incrementCall(nil), 2000), timed(incrementCall(nil), 100), getCall("k"))
	r.ok(stream.CloseSend())
	r.ok(errorOf(stream.Recv()))
	time.Sleep(1010 * time.Millisecond)
	releaseReads()
	releaseWrites()
	replies, _ := r.collect(stream, 7)
	for _, reply := range replies[2:6] {
		// On a busy machine, any of them may be past its deadline or have been shed at once.
		if e := reply.GetError(); reply != nil && e.GetLimit() != "queue_time" && e.GetCode() != kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED {
			t.Errorf("a late call got %v", reply)
		}
	}
	r.equal([]any{replies[0].GetScan() != nil, r.value("k")}, []any{true, absent})
}

func TestTheNodeBoundsItsWaitingReads(t *testing.T) {
	g := newGate(0)
	g.waiting.Store(maxWaitingReads)
	if refusal := g.enter(t.Context()); refusal.GetLimit() != "node_read_queue" {
		t.Errorf("got %v", refusal)
	}
}

// The clients' windows must be small. If they could take what the pool holds, it might empty with no connection closed.
func TestClientsThatStopReadingShareBoundedMemoryAndLoseIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.bounds.MessageMemory = 32 << 20 })
	r.put("", "large", strings.Repeat("v", 256<<10), nil)
	r.put("", "k", "small", nil)
	multiGet := &kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: [][]byte{[]byte("large")}}}}
	var leavers []func()
	for i := range 8 {
		client, leave := r.stranger()
		r.ok(must(client.Pack(r.ctx)).Send(packOf([]*kaisov1.Call{getCall("large"), multiGet}[i%2], 300)))
		leavers = append(leavers, leave)
	}
	r.eventually("memory to run short", func() bool { return r.usage().MessageMemory > r.bounds.MessageMemory/2 })
	r.eventually("the stalled connections to be closed", func() bool {
		r.equal(r.value("k"), "small")
		// Reads that run at the same moment may each overdraw it by what they read.
		if held := r.usage().MessageMemory; held > 3*r.bounds.MessageMemory {
			t.Fatalf("the clients hold %d MiB, of the 600 that they asked for", held>>20)
		}
		return r.usage().Connections < 1+len(leavers) && r.usage().MessageMemory <= r.bounds.MessageMemory/2
	})
	r.equal(len(r.value("large")), 256<<10)
	for _, leave := range leavers {
		leave()
	}
	r.awaitNothingHeld()
}

// packOfLongRefusals returns 2 KiB of calls whose replies take over 300 KiB, since each lists the keyspaces.
func (r *rig) packOfLongRefusals() *kaisov1.PackRequest {
	assignment := r.assignment()
	for i := range uint64(20) {
		routes := &kaisov1.KeyspaceRoutes{Name: fmt.Sprintf("%063d", i), Id: 100 + i}
		assignment.Keyspaces = append(assignment.Keyspaces, &kaisov1.KeyspaceAssignment{Routes: routes})
	}
	r.ok(r.shards.Assign(assignment))
	return packOf(&kaisov1.Call{Request: &kaisov1.Call_Get{Get: &kaisov1.GetRequest{Keyspace: "x"}}}, 256)
}

// This and the next are not parallel: a client that reads nothing for five seconds loses its whole connection.
func TestAClientThatOnlySendsLosesItsStream(t *testing.T) {
	for limit, memory := range map[string]int{"node_message_memory": 8 << 20, "stream_replies": 1 << 30} {
		r := newRig(t, func(r *rig) { r.bounds.MessageMemory = memory })
		stream, pack := must(r.Pack(r.ctx)), r.packOfLongRefusals()
		pack.Calls = append(pack.Calls, incrementCall(nil))
		watcher, _ := r.stranger()
		for sent := 1; r.usage().MessageMemory < min(memory*3/4, unreadBytes); sent++ {
			r.ok(stream.Send(pack))
			r.eventually("the pack to be answered", func() bool {
				return string(must(watcher.Get(r.ctx, &kaisov1.GetRequest{Key: k})).GetEntry().GetValue()) == fmt.Sprint(sent)
			})
		}
		for range 20 {
			r.ok(stream.Send(pack))
		}
		// The client may read only once the server has dealt with those. It has taken them when a whole window has followed.
		filler := packOf(getCall(strings.Repeat("k", limits.KeyBytes)), 1)
		for range (limits.StreamWindowBytes + 1<<20) / limits.KeyBytes {
			r.ok(stream.Send(filler))
		}
		r.ok(stream.CloseSend())
		r.eventually("the backlog to end", func() bool { return r.usage().ReadMemory == 0 })
		r.equal(r.refused("OVERLOADED", statusOf(stream)).Limit, limit)
		r.awaitNothingHeld()
	}
}

// statusOf skips a stream's replies.
func statusOf(stream kaisov1.KeyValueService_PackClient) (err error) {
	for err == nil {
		err = stream.RecvMsg(&kaisov1.DeleteResponse{})
	}
	return err
}

func TestABacklogDoesNotBecomeUnboundedReplies(t *testing.T) {
	for limit, memory := range map[string]int{"node_message_memory": 8 << 20, "stream_replies": 1 << 30} {
		r := newRig(t, func(r *rig) { r.bounds.MessageMemory = memory })
		release := r.takeTurns()
		const packs = 500
		stream, pack := must(r.Pack(r.ctx)), r.packOfLongRefusals()
		for range packs {
			r.ok(stream.Send(pack))
		}
		r.ok(stream.CloseSend())
		r.eventually("the packs to queue", func() bool { return r.usage().ReadMemory >= packs*(proto.Size(pack)+callOverhead) })
		release()
		r.eventually("the backlog to end", func() bool { return r.usage().ReadMemory == 0 })
		r.equal(r.usage().MessageMemory < min(memory, unreadBytes), true)
		e := r.refused("OVERLOADED", statusOf(stream))
		r.equal([]any{e.Limit, e.Outcome}, []any{limit, kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED})
		r.awaitNothingHeld()
	}
}

func TestAStalledShardTakesOnlyItsShareOfWriteMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.writeBytes = 1 << 20 })
	release := r.holdShard("")
	put := &kaisov1.Call{Request: &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Key: k, Value: make([]byte, 32<<10)}}}
	stream := r.send(slices.Repeat([]*kaisov1.Call{put}, 40)...)
	r.equal(must(stream.Recv()).Replies[0].GetError().GetLimit(), "node_write_memory")
	r.put("fleeting", "k", strings.Repeat("v", 60<<10), nil)
	release()
	r.eventually("room for a write that is larger than the node's memory for them", func() bool {
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Value: make([]byte, 2<<20)})) == nil
	})
}

func TestSessionsAreCutToTheNodesMemory(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.sessionBytes = 64 << 10 })
	r.advance(time.Hour)
	var calls []*kaisov1.Call
	for client := range 200 {
		calls = append(calls, incrementCall(writeID(client+2, 1, 1)))
	}
	r.ok(errorOf(r.count(writeID(0, 1, 1))))
	r.pack(calls...)
	r.advance(30 * time.Second)
	r.equal(must(r.count(writeID(1, 1, 1))), 202)
	r.equal(must(r.count(nil)), 203)
	for range 2 {
		r.refused("SESSION_EXPIRED", errorOf(r.count(resent(writeID(0, 1, 1), 30*time.Second))))
		r.equal(must(r.count(resent(writeID(1, 1, 1), time.Second))), 202)
		r.sessionBytes = 0 // So only the log can say what was forgotten.
		r.restart()
	}
}

func TestLowPriorityHasGatesAndTurnsOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g, turns := r.server.service.lowGates[bulkRead], r.server.service.turns
	r.equal(g.enter(r.ctx) == nil, true)
	for range cap(turns.low) {
		turns.wait(admission.Low)
	}
	scanned, stream := make(chan error, 1), must(r.Pack(low(r.ctx)))
	r.ok(stream.Send(packOf(incrementCall(nil), 1)))
	go func() { scanned <- errorOf(r.Scan(low(r.ctx), &kaisov1.ScanRequest{})) }()
	r.eventually("the scan to wait", func() bool { return g.waiting.Load() == 1 })

	r.ok(errorOf(r.Scan(r.ctx, &kaisov1.ScanRequest{})))
	r.equal(r.pack(incrementCall(nil))[0].GetIncrement().GetValue(), 1)
	g.leave()
	for range cap(turns.low) {
		turns.leave(admission.Low)
	}
	r.ok(<-scanned)
	r.equal(must(stream.Recv()).Replies[0].GetIncrement().GetValue(), 2)
}

func TestWithdrawAgreesWithTheDecoder(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 2000 {
		var pack, before, after kaisov1.PackRequest
		for range random.IntN(5) {
			pack.Calls = append(pack.Calls, &kaisov1.Call{Id: random.Uint64() >> random.IntN(65), TimeoutMs: random.Uint32N(3), Request: getCall("k").Request})
		}
		encoded := must(proto.Marshal(&pack))
		if len(encoded) > 0 && random.IntN(2) == 0 {
			encoded[random.IntN(len(encoded))] = byte(random.Uint32())
		}
		calls, _ := checkPack(encoded)
		damaged := proto.Unmarshal(encoded, &before) != nil
		ids, rest := withdraw(slices.Clone(encoded), func(timeout time.Duration) bool { return timeout == time.Millisecond })
		left, _ := checkPack(rest)
		var want []uint64
		for _, call := range before.Calls {
			if call.TimeoutMs == 1 {
				want = append(want, call.Id)
			}
		}
		if len(ids)+left != calls || !damaged && (proto.Unmarshal(rest, &after) != nil || len(after.Calls) != left || !slices.Equal(ids, want)) {
			t.Fatalf("of the %d calls in %x it took %v and left %x", calls, encoded, ids, rest)
		}
	}
}

func TestADamagedPackEndsItsStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pack := packOf(incrementCall(nil), 1)
	pack.ProtoReflect().SetUnknown([]byte{0x0a, 0x05})
	stream := must(r.Pack(r.ctx))
	r.ok(stream.Send(pack))
	replies, err := r.collect(stream, 1)
	r.equal(fmt.Sprint(replies[0].GetError().GetCode(), apierror.FromStatus(err).GetCode()), "ERROR_CODE_INVALID_REQUEST ERROR_CODE_INVALID_REQUEST")
	r.equal(r.value("k"), absent)
}
