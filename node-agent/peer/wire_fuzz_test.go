package peer

import (
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Whatever frame is accepted, its messages can be sent on unchanged, within their bound.
func FuzzFrame(f *testing.F) {
	snapshot, _ := proto.Marshal(&raftpb.Snapshot{Data: []byte("state")})
	seed, _ := proto.Marshal(&kaisov1.DeliverRequest{Messages: []*kaisov1.ShardMessage{
		{ShardId: 1, Absent: true},
		{ShardId: 2, Raft: &kaisov1.RaftMessage{Type: 3, To: 1, From: 2, Term: 5, Entries: []*kaisov1.RaftEntry{{Term: 5, Index: 9, Data: []byte("put")}}}},
		{ShardId: 3, Raft: &kaisov1.RaftMessage{Type: 7, Context: []byte("read"), Snapshot: snapshot}},
	}})
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, frame []byte) {
		receive := func(frame []byte) ([]Message, error) {
			var request kaisov1.DeliverRequest
			if err := proto.Unmarshal(frame, &request); err != nil {
				return nil, err
			}
			return unpack(nil, &request)
		}
		messages, _ := receive(frame)
		for p := new(packer); len(messages) > 0; p.reset() {
			rest, bound, err := p.fill(messages)
			sent, _ := proto.Marshal(&p.request)
			received, receiveErr := receive(sent)
			if err != nil || receiveErr != nil || len(sent) > bound || len(received)+len(rest) != len(messages) {
				t.Fatalf("%d messages arrived in %d bytes, of at most %d: %v, %v", len(received), len(sent), bound, err, receiveErr)
			}
			for i, got := range received {
				if want := messages[i]; got.ShardID != want.ShardID || got.Sleep != want.Sleep || got.Absent != want.Absent || !proto.Equal(got.Raft, want.Raft) {
					t.Fatalf("%v became %v", want, got)
				}
			}
			messages = rest
		}
	})
}
