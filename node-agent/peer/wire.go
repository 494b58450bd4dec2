package peer

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxPackMessages = 4096
	// packBytes bounds a request, unless it is one larger message.
	packBytes = 1 << 20
	// A heartbeat that confirms reads carries their count.
	readCountBytes = 8
)

// sizeBound is at least the size of a request with only this message.
func (m Message) sizeBound() int {
	const messageOverhead, entryOverhead = 160, 48
	size := messageOverhead + len(m.Raft.GetContext())
	if snapshot := m.Raft.GetSnapshot(); snapshot != nil {
		size += proto.Size(snapshot)
	}
	for _, entry := range m.Raft.GetEntries() {
		size += entryOverhead + len(entry.GetData())
	}
	return size
}

// packer builds requests in memory that it reuses.
type packer struct {
	request kaisov1.DeliverRequest
	shards  recycler[kaisov1.ShardMessage]
	rafts   recycler[kaisov1.RaftMessage]
	entries recycler[kaisov1.RaftEntry]
}

// recycler hands out zeroed values, which are good until reset.
type recycler[T any] struct {
	all  []*T
	used int
}

func (r *recycler[T]) next(count int) []*T {
	for len(r.all) < r.used+count {
		r.all = append(r.all, new(T))
	}
	r.used += count
	return r.all[r.used-count : r.used]
}

func (r *recycler[T]) reset() {
	var zero T
	for _, value := range r.all[:r.used] {
		*value = zero
	}
	r.used = 0
}

// fill puts as many of the messages in the request as belong in one, and returns the rest.
func (p *packer) fill(messages []Message) (rest []Message, bytes int, err error) {
	count := 0
	for _, m := range messages[:min(len(messages), maxPackMessages)] {
		size := m.sizeBound()
		if count > 0 && bytes+size > packBytes {
			break
		}
		count, bytes = count+1, bytes+size
	}
	p.request.Messages = p.shards.next(count)
	for i, to := range p.request.Messages {
		m := messages[i]
		to.ShardId, to.Sleep, to.Absent = m.ShardID, m.Sleep, m.Absent
		if m.Raft == nil {
			continue
		}
		if to.Raft, err = p.encode(m.Raft); err != nil {
			return nil, 0, err
		}
	}
	return messages[count:], bytes, nil
}

func (p *packer) encode(m *raftpb.Message) (to *kaisov1.RaftMessage, err error) {
	to = p.rafts.next(1)[0]
	to.Type, to.To, to.From, to.Term = int32(m.GetType()), m.GetTo(), m.GetFrom(), m.GetTerm()
	to.LogTerm, to.Index, to.Commit = m.GetLogTerm(), m.GetIndex(), m.GetCommit()
	to.Reject, to.RejectHint, to.Context = m.GetReject(), m.GetRejectHint(), m.GetContext()
	to.Entries = p.entries.next(len(m.GetEntries()))
	for i, entry := range m.GetEntries() {
		e := to.Entries[i]
		e.Type, e.Term, e.Index, e.Data = int32(entry.GetType()), entry.GetTerm(), entry.GetIndex(), entry.GetData()
	}
	if m.GetSnapshot() != nil {
		to.Snapshot, err = proto.Marshal(m.GetSnapshot())
	}
	return to, err
}

// reset lets go of the messages' bytes.
func (p *packer) reset() {
	p.shards.reset()
	p.rafts.reset()
	p.entries.reset()
}

// unpack appends a request's messages. They point into the request, which saves an allocation for each number.
func unpack(messages []Message, request *kaisov1.DeliverRequest) ([]Message, error) {
	if count := len(request.GetMessages()); count > maxPackMessages {
		return nil, fmt.Errorf("a request has %d messages; the limit is %d", count, maxPackMessages)
	}
	messages = slices.Grow(messages, len(request.GetMessages()))
	for _, from := range request.GetMessages() {
		raft, err := decode(from.GetRaft())
		if err != nil {
			return nil, fmt.Errorf("a message for shard %d is malformed: %w", from.GetShardId(), err)
		}
		messages = append(messages, Message{ShardID: from.GetShardId(), Raft: raft, Sleep: from.GetSleep(), Absent: from.GetAbsent()})
	}
	return messages, nil
}

func decode(from *kaisov1.RaftMessage) (m *raftpb.Message, err error) {
	if from == nil {
		return nil, nil
	}
	if err := checkShape(from); err != nil {
		return nil, err
	}
	m = &raftpb.Message{
		Type: (*raftpb.MessageType)(&from.Type), To: &from.To, From: &from.From, Term: &from.Term,
		LogTerm: &from.LogTerm, Index: &from.Index, Commit: &from.Commit,
		Reject: &from.Reject, RejectHint: &from.RejectHint, Context: from.Context,
	}
	if len(from.Entries) > 0 {
		m.Entries = make([]*raftpb.Entry, len(from.Entries))
	}
	for i, e := range from.Entries {
		m.Entries[i] = &raftpb.Entry{Type: (*raftpb.EntryType)(&e.Type), Term: &e.Term, Index: &e.Index, Data: e.Data}
	}
	if from.Snapshot != nil {
		m.Snapshot = &raftpb.Snapshot{}
		err = proto.Unmarshal(from.Snapshot, m.Snapshot)
	}
	return m, err
}

// checkShape refuses the shapes that Raft would index without looking, which would end the process. It believes the numbers.
// A type above the known ones passes, since Raft ignores it and a later release may send it.
func checkShape(m *kaisov1.RaftMessage) error {
	switch kind := raftpb.MessageType(m.Type); {
	case kind < 0:
		return fmt.Errorf("it has the unknown type %d", kind)
	case kind == raftpb.MsgReadIndex && len(m.Entries) != 1:
		return fmt.Errorf("a read has %d entries, not one", len(m.Entries))
	case (kind == raftpb.MsgHeartbeat || kind == raftpb.MsgHeartbeatResp) && len(m.Context) != 0 && len(m.Context) != readCountBytes:
		return fmt.Errorf("a heartbeat's context has %d bytes, not %d", len(m.Context), readCountBytes)
	}
	for _, e := range m.Entries {
		// Once stored, such an entry would keep the commit log from opening.
		if e.Type < int32(raftpb.EntryNormal) || e.Type > int32(raftpb.EntryConfChangeV2) {
			return fmt.Errorf("an entry has the unknown type %d", e.Type)
		}
	}
	return nil
}
