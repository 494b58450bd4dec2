package api

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func getCall(key string) *kaisov1.Call {
	return &kaisov1.Call{Request: &kaisov1.Call_Get{Get: &kaisov1.GetRequest{Key: []byte(key)}}}
}

func incrementCall(id *kaisov1.WriteId) *kaisov1.Call {
	return &kaisov1.Call{Request: &kaisov1.Call_Increment{Increment: &kaisov1.IncrementRequest{Key: k, Delta: 1, WriteId: id}}}
}

// send opens a stream and sends the calls in one message, numbered from 0.
func (r *rig) send(calls ...*kaisov1.Call) kaisov1.KeyValueService_PackClient {
	pack := &kaisov1.PackRequest{}
	for i, call := range calls {
		pack.Calls = append(pack.Calls, &kaisov1.Call{Id: uint64(i), Request: call.Request, TimeoutMs: call.TimeoutMs})
	}
	stream := must(r.Pack(r.ctx))
	r.ok(stream.Send(pack))
	return stream
}

// collect returns the replies by their IDs, and the error that ended the stream.
func (r *rig) collect(stream kaisov1.KeyValueService_PackClient, calls int) ([]*kaisov1.Reply, error) {
	replies := make([]*kaisov1.Reply, calls)
	for {
		response, err := stream.Recv()
		if err != nil {
			return replies, err
		}
		for _, reply := range response.Replies {
			r.equal(replies[reply.Id] == nil, true)
			replies[reply.Id] = reply
		}
	}
}

// pack requires one reply to each call, although the client closes its side at once.
func (r *rig) pack(calls ...*kaisov1.Call) []*kaisov1.Reply {
	r.Helper()
	stream := r.send(calls...)
	r.ok(stream.CloseSend())
	replies, err := r.collect(stream, len(calls))
	if !errors.Is(err, io.EOF) || slices.Contains(replies, nil) {
		r.Fatalf("the stream ended with %v; the first call unanswered is %d", err, slices.Index(replies, nil))
	}
	return replies
}

func TestOneBadCallDoesNotFailItsPack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "a", "1", nil)
	replies := r.pack(getCall(""), &kaisov1.Call{}, getCall("a"), getCall("none"),
		&kaisov1.Call{Request: &kaisov1.Call_Scan{Scan: &kaisov1.ScanRequest{Keyspace: "none"}}},
		&kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: [][]byte{[]byte("a")}}}})
	r.equal([]any{
		replies[0].GetError().GetCode(), replies[1].GetError().GetCode(), string(replies[2].GetGet().Entry.Value),
		replies[3].GetGet().Entry == nil, replies[4].GetError().GetCode(), string(replies[5].GetMultiGet().Results[0].Entry.Value),
	}, "[ERROR_CODE_INVALID_REQUEST ERROR_CODE_UNSUPPORTED 1 true ERROR_CODE_UNKNOWN_KEYSPACE 1]")
}

func TestPackHasALimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	calls := slices.Repeat([]*kaisov1.Call{incrementCall(nil)}, limits.PackCalls+1)
	r.equal(r.refused("LIMIT_EXCEEDED", errorOf(r.send(calls...).Recv())).Limit, "pack_calls")
	r.pack(calls[1:]...)
	r.equal(r.value("k"), fmt.Sprint(limits.PackCalls))
}

func TestPackReadsKeysFromASlowDevice(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var writes []*kaisov1.Write
	var calls []*kaisov1.Call
	value := func(i int) string { return strings.Repeat(fmt.Sprint(i), 1000) }
	for i := range 1000 {
		writes, calls = append(writes, putStep(fmt.Sprint("g/", i), []byte(value(i)))), append(calls, getCall(fmt.Sprint("g/", i)))
	}
	r.ok(errorOf(r.batch(writes...)))
	r.restart() // Empties the memtables and the block cache.
	for i, reply := range r.pack(calls...) {
		r.equal(string(reply.GetGet().GetEntry().GetValue()), value(i))
	}
}

// occupy takes all of the node's slots for bulk reads, as slow calls would.
func (r *rig) occupy() (release func()) {
	g := r.server.service.gates[bulkRead]
	for range cap(g.slots) {
		g.slots <- struct{}{}
	}
	return func() {
		for range cap(g.slots) {
			g.leave()
		}
	}
}

func TestBulkCallsDoNotHoldUpSmallOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	scan := func(limit, timeoutMs uint32) *kaisov1.Call {
		return &kaisov1.Call{TimeoutMs: timeoutMs, Request: &kaisov1.Call_Scan{Scan: &kaisov1.ScanRequest{Limit: limit}}}
	}
	release := r.occupy()
	stream := r.send(scan(0, 0), scan(0, 1), scan(5, 0), getCall("k"), incrementCall(nil))
	early := map[uint64]kaisov1.ErrorCode{}
	for len(early) < 4 {
		for _, reply := range must(stream.Recv()).Replies {
			early[reply.Id] = reply.GetError().GetCode()
		}
	}
	if early[1] == kaisov1.ErrorCode_ERROR_CODE_OVERLOADED { // It was still queued at half of its time.
		early[1] = kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED
	}
	r.equal(early, map[uint64]kaisov1.ErrorCode{1: kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED, 2: 0, 3: 0, 4: 0})
	release()
	r.equal(must(stream.Recv()).Replies[0].GetScan() != nil, true)
}

func TestAFullLaneRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.bounds.ReadMemory = 128 << 20 })
	defer r.occupy()()
	keys := slices.Repeat([][]byte{make([]byte, limits.KeyBytes)}, 512)
	call := &kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: keys}}}
	e := must(r.send(slices.Repeat([]*kaisov1.Call{call}, 8)...).Recv()).Replies[0].GetError()
	r.equal([]any{e.GetCode(), e.GetLimit(), e.GetRetry()}, "[ERROR_CODE_OVERLOADED stream_queue RETRY_AFTER_BACKOFF]")
}

// It measures the whole heap, so it is not parallel.
func TestAClientThatStopsReadingHoldsBoundedMemory(t *testing.T) {
	r := newRig(t)
	r.put("", "k", strings.Repeat("v", 1<<20), nil)
	heapMiB := func() int {
		runtime.GC()
		runtime.GC() // Empties the pools.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 20)
	}
	before := heapMiB()
	stream := r.send(slices.Repeat([]*kaisov1.Call{getCall("k")}, 1000)...)
	for range 10 {
		time.Sleep(100 * time.Millisecond)
		r.equal(r.pack(getCall("k"), getCall("k"))[1].GetGet() != nil, true) // Other streams go on.
		if held := heapMiB() - before; held > 150 {
			t.Fatalf("the stream holds %d MiB", held)
		}
	}
	for range 100 {
		r.equal(len(must(stream.Recv()).Replies[0].GetGet().Entry.Value), 1<<20)
	}
}

// It is not parallel, since Stop waits only for drainTimeout.
func TestStopAnswersCallsThenEndsEveryStream(t *testing.T) {
	r := newRig(t)
	watch := must(grpc_health_v1.NewHealthClient(r.connection).Watch(r.ctx, &grpc_health_v1.HealthCheckRequest{}))
	r.equal(must(watch.Recv()).Status, "SERVING")
	reflection := must(grpc_reflection_v1.NewServerReflectionClient(r.connection).ServerReflectionInfo(r.ctx))
	r.ok(reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	r.contains(must(reflection.Recv()).String(), "kaiso.v1.KeyValueService", "kaiso.v1.RouteService")
	release := r.occupy()
	stream := r.send(&kaisov1.Call{Request: &kaisov1.Call_Scan{Scan: &kaisov1.ScanRequest{}}}, getCall("k"))
	r.ok(errorOf(stream.Recv()))

	go r.server.Stop()
	// Only the agent's own ending carries its details: a forced one would not.
	r.refused("UNAVAILABLE", errorOf(reflection.Recv()))
	release()
	replies, err := r.collect(stream, 2)
	r.refused("UNAVAILABLE", err)
	r.equal(replies[0].GetScan() != nil, true)
	for err = nil; err == nil; {
		_, err = watch.Recv()
	}
	r.equal(status.Code(err), codes.Unavailable)
}
