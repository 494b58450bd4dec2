package replica

import (
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"kaiso.dev/kaiso/node-agent/peer"
)

// An unwell replica stands for election only after this long without a leader.
const reluctantTicks = 5 * electionTicks

func (l *loop) receive(m inbound) {
	message := m.Raft
	c := l.contacts[message.GetFrom()]
	if c == nil { // A member that this replica has yet to learn of may lead it.
		c = &contact{nodeID: m.fromNodeID}
		l.contacts[message.GetFrom()] = c
	}
	c.missed = 0
	if m.Absent {
		l.rouse()
		l.fillAbsent(message.GetFrom())
		return
	}
	if c.answeredAt = time.Now(); message.GetType() == raftpb.MsgPreVote && !l.isMember() {
		l.fillAbsent(message.GetFrom())
	} else {
		c.absentSince = time.Time{}
	}
	if message.GetType() == raftpb.MsgHeartbeatResp {
		l.noteWitness(message)
	} else if !m.Sleep {
		l.rouse()
	}
	if message.GetType() == raftpb.MsgAppResp {
		l.noteScribe(message)
	}
	if l.admits(message) {
		_ = l.raft.Step(message) // It fails only for a sender that is no member.
	}
	if m.Sleep {
		l.followToSleep(message)
	}
}

func (l *loop) admits(m *raftpb.Message) bool {
	switch m.GetType() {
	case raftpb.MsgApp:
		// With nothing left to apply, only the leader's entries can bring the log room again.
		return len(m.Entries) == 0 || l.appliedTo.Index >= l.commit || l.makeRoom() == nil
	case raftpb.MsgHeartbeat:
		if m.GetCommit() > l.lastIndex {
			// It may have forgotten votes too. Without a log it stays lost after a restart.
			l.halted = errors.Join(errForgetful, l.node.CommitLog.Remove(l.shardID))
		}
		return l.halted == nil
	case raftpb.MsgReadIndex:
		l.witnesses.reset() // The heartbeat also tells the one who asks how far it may apply.
		return l.serving()
	case raftpb.MsgTimeoutNow:
		return !l.unwell()
	case raftpb.MsgSnap, raftpb.MsgProp:
		return false
	default:
		return !raft.IsLocalMsg(m.GetType())
	}
}

func (l *loop) dispatch(ready raft.Ready) {
	// Raft would ask for votes at once. A candidate could then win before its term is durable, crash,
	// and win the same term again. The append that holds the term comes after them in the list.
	var candidacy []*raftpb.Message
	for _, m := range ready.Messages {
		switch {
		case m.GetType() == raftpb.MsgVote:
			candidacy = append(candidacy, m)
		case m.GetTo() == raft.LocalAppendThread:
			l.appendToLog(ready.HardState, m.Entries, append(m.Responses, candidacy...))
		case m.GetTo() == raft.LocalApplyThread:
			l.unapplied = append(l.unapplied, applyJob{m.Entries, l.takeCommitted(m.Entries), m.Responses})
		default:
			l.send(m)
		}
	}
}

// appendToLog lets votes and acknowledgements leave only once what they speak of is durable.
func (l *loop) appendToLog(hard *raftpb.HardState, entries []*raftpb.Entry, responses []*raftpb.Message) {
	l.log.Append(hard, entries, func(err error) {
		if err != nil {
			l.mail.post(func(l *loop) { l.halted = fmt.Errorf("%w: %w", ErrLogFailed, err) })
		} else if len(responses) > 0 {
			l.mail.release(responses)
		}
	})
}

func (l *loop) send(m *raftpb.Message) {
	to := l.contacts[m.GetTo()]
	switch {
	case m.GetTo() == l.id:
		_ = l.raft.Step(m) // It fails only once this replica is no member.
	case to == nil:
	case m.GetType() == raftpb.MsgSnap:
		l.sendSnapshot(m.GetTo(), m.GetSnapshot().GetMetadata().GetIndex())
	case m.GetType() == raftpb.MsgPreVote && l.orphanTicks < reluctantTicks && l.unwell():
	case m.GetType() == raftpb.MsgHeartbeat && l.witnesses.spares(m):
	case m.GetType() == raftpb.MsgApp && l.canWait(to, m):
	case !l.node.Peers.Send(to.nodeID, peer.Message{ShardID: l.shardID, Raft: m, Unhurried: l.unhurried(m)}):
		l.raft.ReportUnreachable(m.GetTo())
	}
}

// canWait reports whether an append brings a follower nothing but a new commit index. The next append
// or heartbeat brings that too, which saves half of a busy group's messages. Changes do not wait.
func (l *loop) canWait(to *contact, m *raftpb.Message) bool {
	news := m.GetCommit() > to.offeredCommit
	to.offeredCommit = m.GetCommit()
	return news && len(m.Entries) == 0 && l.appliedTo.Index >= l.changeIndex && l.progressOf(m.GetTo()).State == tracker.StateReplicate
}
