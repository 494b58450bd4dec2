package host

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/replica"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestALeaderThatIsCutOffAcknowledgesAndReadsNothing(t *testing.T) {
	c := newCluster(t, 3, 3)
	old, others := c.nodes[0], c.nodes[1:]
	c.write(put("k", "first"))
	c.isolate(old)
	write := propose(old.first(), put("lonely", "v"))
	c.equal(slices.Contains([]string{"NOT_LEADER", "UNAVAILABLE"}, old.read("k", replica.Linearizable)), true)
	c.equal(codeOf((<-write).GetError()), "NOT_LEADER")

	c.write(put("k", "second"), others...)
	c.heal()
	c.equal([]string{old.value("k"), old.value("lonely")}, []string{"second", absent})
}

// One of the two is the follower that the leader has come to rely on.
func TestCrowdedWritesOutlastEitherFollowerAndReachBoth(t *testing.T) {
	c := newCluster(t, 3, 3)
	var written atomic.Uint64
	var done atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer done.Store(true)
	for range 16 {
		writers.Go(func() {
			for !done.Load() {
				c.write(increment("n"))
				written.Add(1)
			}
		})
	}
	goOn := func() {
		goal := written.Load() + 3000
		c.eventually("more writes", func() bool { return written.Load() >= goal })
	}
	for _, follower := range c.nodes[1:] {
		goOn()
		c.isolate(follower)
		goOn()
		c.heal()
		follower.value("n")
	}
	done.Store(true)
	writers.Wait()
	for _, n := range c.nodes {
		c.equal(n.value("n"), written.Load())
	}
}

func TestOnlyFollowersCountAWriteAsFollowed(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.write(put("k", "v"))
	for i, n := range c.nodes {
		n.value("k")
		c.equal(n.Followed(), min(i, 1))
	}
}

func TestAFollowerNamesItsLeader(t *testing.T) {
	c := newCluster(t, 3, 3)
	follower := c.nodes[1]
	follower.value("k")
	refusal := follower.try(put("k", "v")).GetError()
	c.equal([]any{codeOf(refusal), refusal.Outcome, refusal.LeaderEndpoint}, []any{"NOT_LEADER", "OUTCOME_NOT_APPLIED", c.leader(1).self.Endpoint})
	c.equal(follower.read("k", replica.Linearizable), "NOT_LEADER")
}

func TestAStaleReadIsNoOlderThanAsked(t *testing.T) {
	c := newCluster(t, 3, 3)
	follower := c.nodes[2]
	for i := range 50 {
		c.write(put("k", fmt.Sprint(i)))
		c.equal(follower.value("k"), i)
	}
	c.isolate(follower)
	c.write(put("k", "newer"))
	c.equal(follower.read("k", time.Hour), 49)
	c.equal(slices.Contains([]string{"NOT_LEADER", "UNAVAILABLE"}, follower.read("k", current)), true)
}

func TestAReturningMemberDoesNotDeposeTheLeader(t *testing.T) {
	c := newCluster(t, 3, 3)
	cutOff := c.nodes[2]
	cutOff.value("k")
	term := cutOff.report(1).Term
	c.isolate(cutOff)
	c.never("a member without a majority raised its term", func() bool { return cutOff.report(1).Term > term })
}

func TestSleepingFollowersNoticeTheirLeadersDeath(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.write(put("k", "v"))
	time.Sleep(time.Second)
	began := time.Now()
	c.nodes[0].stop()
	c.leader(1)
	// No call has come to wake them, and their own alarm is set for much later.
	c.equal(time.Since(began) < 30*time.Second, true)
}

func TestAResendAppliesOnceUnderANewLeader(t *testing.T) {
	c := newCluster(t, 3, 3)
	call := increment("n")
	first := c.write(call).GetIncrement()
	c.nodes[0].stop()
	c.equal(c.write(call).GetIncrement(), first)
	c.equal(c.write(increment("n")).GetIncrement().GetValue(), 2)
}

func TestKeysExpireByTheShardsTimeAlone(t *testing.T) {
	c := newCluster(t, 3, 3)
	leader, early, late := c.nodes[0], c.nodes[1], c.nodes[2]
	early.skewMs.Store(10 * time.Hour.Milliseconds())
	c.write(fleeting("k", time.Hour))
	ifAbsent := put("k", "usurper")
	ifAbsent.GetPut().Condition = &kaisov1.Condition{Kind: &kaisov1.Condition_Exists{}}
	c.equal(codeOf(c.write(ifAbsent).GetError()), "CONDITION_FAILED")
	early.value("other")
	c.equal(early.read("k", current), "NOT_LEADER") // Its clock alone may not decide.
	early.skewMs.Store(0)
	c.equal(early.value("k"), "fleeting")

	leader.skewMs.Store(2 * time.Hour.Milliseconds())
	c.equal(leader.value("k"), absent)
	leader.stop()
	c.equal(late.value("k"), absent)
}

func TestANodeIsFoundAtANewAddressWithoutTheController(t *testing.T) {
	c := newCluster(t, 3, 3)
	moved := c.nodes[1]
	c.write(put("k", "first"))
	moved.stop()
	moved.start()
	c.nodes[2].stop()
	c.write(put("k", "second"))
	c.equal(moved.value("k"), "second")
	routes, _ := c.nodes[0].Routes("default")
	c.equal(slices.ContainsFunc(routes.Nodes, func(a *kaisov1.NodeAddress) bool { return a.Endpoint == moved.self.Endpoint }), true)
}

func TestAStoppingNodeHandsItsLeadershipsOn(t *testing.T) {
	c := newCluster(t, 3, 3, "m")
	c.nodes[0].Resign(c.within())
	c.leader(1, c.nodes[1:]...)
	c.leader(2, c.nodes[1:]...)
}

func TestAFullQueueRefusesAndLateWritesAreNotApplied(t *testing.T) {
	small := put("k", "")
	for name, call := range map[string]*kaisov1.Call{
		"many":  small,
		"large": put("k", strings.Repeat("v", limits.ValueBytes)),
		"batches": {Request: &kaisov1.Call_Batch{Batch: &kaisov1.BatchRequest{
			Writes: slices.Repeat([]*kaisov1.Write{{Kind: &kaisov1.Write_Put{Put: small.GetPut()}}}, limits.BatchKeys),
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1, 1)
			r, stalled, release := c.nodes[0].first(), make(chan struct{}), make(chan struct{})
			replies := make(chan *kaisov1.Reply, 20_000)
			late := func(done func(*kaisov1.Reply)) {
				r.Propose(&replica.Proposal{Command: kaisov1.WriteCommand{Call: call}, Deadline: time.Now(), Done: done})
			}
			late(func(*kaisov1.Reply) { // It holds up the loop.
				close(stalled)
				<-release
			})
			<-stalled
			sent := 0
			for ; len(replies) == 0 && sent < map[string]int{"many": 17_000, "large": 10, "batches": 30}[name]; sent++ {
				late(func(reply *kaisov1.Reply) { replies <- reply })
			}
			close(release)
			c.equal(codeOf((<-replies).GetError()), "OVERLOADED")
			for range sent - 1 {
				c.equal(codeOf((<-replies).GetError()), "DEADLINE_EXCEEDED")
			}
			c.equal(c.write(small).GetPut().GetVersion(), 1)
		})
	}
}
