package peer

import (
	"bytes"
	"context"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestEveryFieldArrives(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	big := func(n uint64) *uint64 { return new(1<<63 + n) }
	raft := &raftpb.Message{
		Type: raftpb.MsgSnap.Enum(), To: big(1), From: big(2), Term: big(3), LogTerm: big(4), Index: big(5), Commit: big(6),
		Reject: new(true), RejectHint: big(7), Context: []byte("context"),
		Entries:  []*raftpb.Entry{{Type: raftpb.EntryConfChangeV2.Enum(), Term: big(8), Index: big(9), Data: []byte("data")}},
		Snapshot: &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: big(10)}},
	}
	const localFields = 2 // Vote and Responses.
	if raft.ProtoReflect().Descriptor().Fields().Len() != (&kaisov1.RaftMessage{}).ProtoReflect().Descriptor().Fields().Len()+localFields {
		t.Fatal("raftpb.Message has changed, and RaftMessage must follow")
	}
	for _, want := range []Message{{ShardID: 1 << 63, Raft: raft, Sleep: true}, {ShardID: 2, Absent: true}} {
		var p packer
		if _, bound, _ := p.fill([]Message{want}); bound < proto.Size(&p.request) {
			t.Errorf("%d bytes are past their bound of %d", proto.Size(&p.request), bound)
		}
		a.Send("b", want)
		got := await(t, b.delivered)
		if !proto.Equal(got.Raft, want.Raft) {
			t.Errorf("got %v, want %v", got.Raft, want.Raft)
		}
		if got.Raft = want.Raft; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestWaitingMessagesArePackedInOrder(t *testing.T) {
	t.Parallel()
	a, b := start(t, "a"), start(t, "b")
	a.learn(b)
	const count = 10_000
	for i := range uint64(count) {
		a.find("b").outbox.put(withEntry(i, []byte{byte(i)}))
	}
	a.Send("b", withEntry(count, nil))
	var kept []Message
	for range count {
		kept = append(kept, await(t, b.delivered))
	}
	for i, m := range kept {
		if m.ShardID != uint64(i) || m.Raft.GetEntries()[0].GetData()[0] != byte(i) {
			t.Fatalf("message %d is %+v", i, m)
		}
	}
	if largest := b.largest.Load(); largest != maxPackMessages {
		t.Errorf("the largest pack had %d messages", largest)
	}
}

func TestTheLargestEntryArrivesAndALargerIsDropped(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	data := bytes.Repeat([]byte("0123456789abcdef"), limits.MessageBytes/16)
	if a.Send("b", withEntry(2, data)) || !a.Send("b", withEntry(3, data[:33<<20])) {
		t.Fatal("the wrong message was taken")
	}
	if got := await(t, b.delivered); !bytes.Equal(got.Raft.GetEntries()[0].GetData(), data[:33<<20]) {
		t.Error("the entry differs")
	}
}

func TestAnOutboxIsBounded(t *testing.T) {
	t.Parallel()
	for want, m := range map[int]Message{maxQueuedMessages: {}, 2: withEntry(1, make([]byte, 33<<20))} {
		o := newOutbox()
		o.setOpen(true)
		count := 0
		for ; o.put(m); count++ {
			continue
		}
		taken := o.take(nil)
		if count != want || o.put(m) {
			t.Errorf("it took %d messages, want %d until they are sent", count, want)
		}
		if o.release(taken); !o.put(m) {
			t.Error("it has no room after they were sent")
		}
	}
}

func TestStateFollowsThePeer(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	if a.Send("stranger", Message{}) || a.State("stranger").Up {
		t.Error("an unknown node is reachable")
	}
	becomes := func(want State, change func()) {
		t.Helper()
		before := a.changes.Load()
		change()
		eventually(t, "the state is known", func() bool { return a.State("b") == want && a.changes.Load() > before })
	}
	becomes(State{Up: true, Sick: true}, func() { b.sick.Store(true) })
	becomes(State{Up: true}, func() { b.sick.Store(false) })
	becomes(State{}, b.shutDown)
	eventually(t, "messages are refused", func() bool { return !a.Send("b", Message{}) })
}

func TestASilentPeerGoesDownAndItsStreamIsReopened(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	before := b.streams.Load()
	func() {
		b.gate.Lock()
		defer b.gate.Unlock()
		a.Send("b", Message{})
		eventually(t, "a is down", func() bool { return !b.State("a").Up })
		eventually(t, "a opens a new stream", func() bool { return b.streams.Load() > before })
	}()
	eventually(t, "a is up", func() bool { return b.State("a").Up })
	reach(t, a, b)
}

func TestAPeersOwnAddressWinsUntilTheListChanges(t *testing.T) {
	t.Parallel()
	a, old := pair(t)
	old.shutDown()
	moved := start(t, "b")
	moved.learn(a)
	reach(t, moved, a)
	a.learn(old)
	reach(t, a, moved)

	moved.shutDown()
	listed := start(t, "b")
	a.learn(listed)
	reach(t, a, listed)

	listed.shutDown()
	eventually(t, "b is forgotten", func() bool {
		a.learn()
		return a.Endpoint("b") == "" && !a.Send("b", Message{})
	})
}

// openRaw opens a stream as a would, but with some of the metadata replaced.
func openRaw(t *testing.T, a, b *node, changes ...string) (context.Context, kaisov1.PeerServiceClient) {
	connection, err := a.dial(b.options.Endpoint)
	must(t, err)
	t.Cleanup(func() { connection.Close() })
	md, _ := metadata.FromOutgoingContext(a.greet(t.Context(), "b"))
	for i := 0; i < len(changes); i += 2 {
		md.Set(changes[i], changes[i+1])
	}
	return metadata.NewOutgoingContext(t.Context(), md), kaisov1.NewPeerServiceClient(connection)
}

func ping(t *testing.T, a, b *node, request *kaisov1.DeliverRequest, changes ...string) error {
	ctx, client := openRaw(t, a, b, changes...)
	stream, err := client.Deliver(ctx)
	must(t, err)
	_ = stream.Send(request) // Recv has the cause.
	_, err = stream.Recv()
	return err
}

func TestARestartIsNoticedWhileTheOldStreamIsOpen(t *testing.T) {
	t.Parallel()
	b := start(t, "b")
	a := start(t, "a", func(n *node) { n.stop() }) // It only lends its address.
	must(t, ping(t, a, b, &kaisov1.DeliverRequest{}))
	before := b.changes.Load()
	must(t, ping(t, a, b, &kaisov1.DeliverRequest{}, incarnationKey, "another"))
	if b.changes.Load() == before {
		t.Error("the handler was not told")
	}
}

func TestStrangersAndBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	a, b := start(t, "a"), start(t, "b")
	one := &kaisov1.DeliverRequest{Messages: []*kaisov1.ShardMessage{{}}}
	for _, c := range [][]string{
		{clusterKey, "other", `not "other"`},
		{toKey, "c", `is node "b", not "c"`},
		{versionKey, "2", "upgrade it"},
		{endpointKey, "nowhere", "HOST:PORT"},
		{nodeKey, string(bytes.Repeat([]byte("a"), 1000)), "at most 300 bytes"},
	} {
		wantError(t, ping(t, a, b, one, c[:2]...), c[2])
		ctx, client := openRaw(t, a, b, c[:2]...)
		stream, err := client.SendSnapshot(ctx)
		must(t, err)
		_, err = stream.Recv()
		wantError(t, err, c[2])
	}
	if b.Endpoint("a") != "" {
		t.Error("a stranger's address was taken")
	}
	wantError(t, ping(t, a, b, &kaisov1.DeliverRequest{Messages: make([]*kaisov1.ShardMessage, maxPackMessages+1)}), "the limit is 4096")
	one.Messages[0].Raft = &kaisov1.RaftMessage{Snapshot: []byte{0xff}}
	wantError(t, ping(t, a, b, one), "malformed")
	for want, misshapen := range map[string]*kaisov1.RaftMessage{
		"an entry has the unknown type -1": {Entries: []*kaisov1.RaftEntry{{Type: -1}}},
		"an entry has the unknown type 3":  {Entries: []*kaisov1.RaftEntry{{Type: 3}}},
		"it has the unknown type -1":       {Type: -1},
		"a read has 0 entries":             {Type: int32(raftpb.MsgReadIndex)},
		"context has 7 bytes":              {Type: int32(raftpb.MsgHeartbeat), Context: make([]byte, 7)},
		"context has 1 bytes":              {Type: int32(raftpb.MsgHeartbeatResp), Context: []byte{1}},
	} {
		one.Messages[0].Raft = misshapen
		wantError(t, ping(t, a, b, one), want)
	}
	if len(b.delivered) > 0 {
		t.Error("something was delivered")
	}
}

func TestNothingIsDeliveredAfterClose(t *testing.T) {
	t.Parallel()
	a, b := pair(t)
	b.Close()
	changes := b.changes.Load()
	eventually(t, "a is refused", func() bool { return !a.Send("b", Message{}) })
	if len(b.delivered) > 0 || b.changes.Load() != changes || b.Send("a", Message{}) {
		t.Error("the network still works")
	}
}
