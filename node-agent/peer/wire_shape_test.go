package peer

import (
	"fmt"
	"io"
	"log"
	"runtime"
	"testing"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// newMember gives member 1 of three in term 2. As a leader, it has committed an entry of that term.
func newMember(t *testing.T, leading bool) *raft.RawNode {
	t.Helper()
	storage := raft.NewMemoryStorage()
	must(t, storage.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: []uint64{1, 2, 3}},
	}}))
	must(t, storage.SetHardState(&raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))}))
	node, err := raft.NewRawNode(&raft.Config{
		ID: 1, ElectionTick: 10, HeartbeatTick: 1, Storage: storage, MaxInflightMsgs: 1,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	must(t, err)
	must(t, node.Campaign())
	if !leading {
		must(t, hear(t, node, storage, &kaisov1.RaftMessage{Type: int32(raftpb.MsgHeartbeat), From: 2}))
		return node
	}
	must(t, hear(t, node, storage, &kaisov1.RaftMessage{Type: int32(raftpb.MsgVoteResp), From: 2}))
	must(t, hear(t, node, storage, &kaisov1.RaftMessage{Type: int32(raftpb.MsgAppResp), From: 2, Index: 2}))
	if status := node.BasicStatus(); status.RaftState != raft.StateLeader || status.GetCommit() != 2 {
		t.Fatalf("the member is %v, and has committed %d", status.RaftState, status.GetCommit())
	}
	return node
}

// hear first stores what is ready, if there is a storage.
func hear(t *testing.T, node *raft.RawNode, storage *raft.MemoryStorage, sent *kaisov1.RaftMessage) error {
	t.Helper()
	if storage != nil {
		ready := node.Ready()
		must(t, storage.Append(ready.Entries))
		node.Advance(ready)
	}
	sent.To, sent.Term = 1, 2
	m, err := decode(sent)
	if err != nil {
		return err
	}
	return node.Step(m)
}

// A replica survives the panics that Raft means, but not a runtime error.
func TestNoShapeThatPassesMakesRaftIndexOutOfRange(t *testing.T) {
	t.Parallel()
	try := func(leading bool, sent *kaisov1.RaftMessage) {
		node := newMember(t, leading)
		shown := fmt.Sprint(sent)
		defer func() {
			if cause, fatal := recover().(runtime.Error); fatal {
				t.Errorf("leading %t, {%s}: %v", leading, shown, cause)
			}
		}()
		_ = hear(t, node, nil, sent)
		// A read is looked at only once it is confirmed.
		_ = hear(t, node, nil, &kaisov1.RaftMessage{Type: int32(raftpb.MsgReadIndex), From: 3, Entries: []*kaisov1.RaftEntry{{}}})
		first := []byte{1, 0, 0, 0, 0, 0, 0, 0}
		_ = hear(t, node, nil, &kaisov1.RaftMessage{Type: int32(raftpb.MsgHeartbeatResp), From: 3, Context: first})
	}
	for kind := int32(-1); int(kind) <= len(raftpb.MessageType_name); kind++ {
		for _, entries := range [][]*kaisov1.RaftEntry{nil, {{}}, {{}, {}}} {
			for _, contextBytes := range []int{0, 1, 7, 8, 9} {
				for from := range uint64(3) {
					sent := &kaisov1.RaftMessage{Type: kind, From: from, Entries: entries, Context: make([]byte, contextBytes)}
					try(false, sent)
					try(true, sent)
				}
			}
		}
	}
}
