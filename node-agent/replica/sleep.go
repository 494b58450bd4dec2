package replica

import (
	"math/rand/v2"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"kaiso.dev/kaiso/internal/beat"
	"kaiso.dev/kaiso/node-agent/peer"
	"kaiso.dev/kaiso/node-agent/shard"
)

// An idle group stops ticking. Its nodes' own pings then stand in for its heartbeats. Sleep
// can only delay an election: no read or write relies on it.
const (
	ticksBeforeSleep = 3
	// A leader looks up after at most this long, and its followers if it has not for much longer.
	leaderNap   = 30 * time.Second
	followerNap = 75 * time.Second
	napSteps    = 10
	// silenceTicks is how long a node has been silent by the time that it counts as down.
	silenceTicks = 5
)

type sleeping struct {
	asleep    bool
	idleTicks int
}

// rouse starts the ticks again.
func (l *loop) rouse() {
	l.idleTicks = 0
	if !l.asleep {
		return
	}
	l.asleep = false
	l.timer.Reset(rand.N(tickLength))
	if l.role == raft.StateFollower && !l.leaderIsUp() {
		for range silenceTicks {
			l.raft.Tick()
		}
	}
}

func (l *loop) leaderIsUp() bool {
	leader := l.contacts[l.lead]
	return leader != nil && l.node.Peers.State(leader.nodeID).Up
}

func (l *loop) sleepIfIdle() {
	if !l.idle() {
		l.idleTicks = 0
	} else if l.idleTicks++; l.idleTicks >= ticksBeforeSleep {
		l.heartbeat(true)
		nap := min(leaderNap, l.node.TickEvery)
		l.asleep, l.idleTicks = true, ticksBeforeSleep-2
		l.timer.Reset(napOf(nap))
	}
}

// napOf is from half of the longest nap to all of it. A node's leaders wake in a few groups, whose messages travel together.
func napOf(longest time.Duration) time.Duration {
	step := longest / napSteps
	return beat.After(longest/2+rand.N(longest/2-step), step)
}

// idle reports whether a leader has nothing to do, and every member that can hear it has all of its log.
func (l *loop) idle() bool {
	if !l.serving() || l.appliedTo.Index < l.lastIndex || len(l.queue) > 0 || l.readsWait() ||
		l.orderStands() || !l.mayPropose() || l.unwell() && !l.sole {
		return false
	}
	settled, voters := true, 0
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		switch {
		case id != l.id && l.silent(id):
		case progress.Match < l.lastIndex || id != l.id && l.contacts[id].missed > 1:
			settled = false
		case !progress.IsLearner:
			voters++
		}
	})
	return settled && voters > len(shard.Voters(l.members))/2
}

func (l *loop) heartbeat(sleep bool) {
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id != l.id {
			l.node.Peers.Send(l.contacts[id].nodeID, peer.Message{ShardID: l.shardID, Sleep: sleep, Raft: &raftpb.Message{
				Type: raftpb.MsgHeartbeat.Enum(), From: new(l.id), To: new(id), Term: new(l.term), Commit: new(min(progress.Match, l.commit)),
			}})
		}
	})
}

func (l *loop) followToSleep(heartbeat *raftpb.Message) {
	l.advance()
	current := l.role == raft.StateFollower && l.lead == heartbeat.GetFrom() && l.term == heartbeat.GetTerm()
	if current && l.lastIndex == heartbeat.GetCommit() && !l.readsWait() && l.leaderIsUp() {
		l.asleep = true
		l.timer.Reset(followerNap)
	} else {
		l.rouse()
	}
}

// wakeFollowers is a stopping leader's last act. Its node lives on, so nothing else would wake them.
func (l *loop) wakeFollowers() {
	if l.role == raft.StateLeader {
		l.heartbeat(false)
	}
}
