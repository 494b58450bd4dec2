package host

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestASplitSharesFilesAndHandsOnVersionsAndSessions(t *testing.T) {
	c := newCluster(t, 3, 3)
	n := c.nodes[0]
	left, right := increment("a"), increment("z")
	c.write(put("y", strings.Repeat("v", 100_000)))
	firstLeft, firstRight := c.write(left).GetIncrement(), c.write(right).GetIncrement()
	c.order(1, splitAtM())

	var shared bool
	for _, table := range n.files("*", "shard-2-*", "*.sst") {
		for _, parents := range n.files("*", "shard-1-*", filepath.Base(table)) {
			info := must(os.Stat(table))
			shared = shared || info.Size() > 100_000 && os.SameFile(info, must(os.Stat(parents)))
		}
	}
	c.equal(shared, true)
	c.equal([]any{c.write(left).GetIncrement(), c.write(right).GetIncrement()}, []any{firstLeft, firstRight})
	c.equal(c.write(put("z", "later")).GetPut().GetVersion(), firstRight.Version+1)
	for _, n := range c.nodes {
		c.equal([]any{n.value("a"), n.value("z"), len(n.value("y"))}, "[1 later 100000]")
	}
}

func TestCallsRoutedBeforeASplitAreRefusedAfterIt(t *testing.T) {
	c := newCluster(t, 1, 1)
	c.write(put("z", "v"))
	parent := c.nodes[0].first()
	c.order(1, splitAtM())
	refusal := (<-propose(parent, put("z", "lost"))).GetError()
	c.equal([]any{codeOf(refusal), refusal.Outcome, c.lookUp(parent, "z")}, "[WRONG_SHARD OUTCOME_NOT_APPLIED WRONG_SHARD]")
	c.equal(c.nodes[0].value("z"), "v")
}

func TestReplayNeverRecreatesAChild(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.write(put("z", "before"))
	before := &node{folder: n.image()}
	c.order(1, splitAtM())
	c.write(put("z", "after"))
	// As if the crash had come before the parent's flush.
	n.crash()
	for _, folder := range before.files("*", "shard-1-*") {
		place := strings.Replace(folder, before.folder, n.folder, 1)
		c.ok(os.RemoveAll(place))
		c.ok(os.Rename(folder, place))
	}
	n.start()
	c.eventually("the parent to split again", func() bool { return n.report(1).Shard.Epoch == 2 })
	c.equal([]any{n.value("z"), n.instances()}, "[after 2]")
}

func TestAgentsRouteByASplitThatTheControllerMissed(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.give(1, splitAtM())
	c.leader(2)
	n.stop()
	n.start()
	c.write(put("z", "v"))
	routes, _ := n.Routes("default")
	var got []string
	for _, route := range routes.Keyspace.Shards {
		got = append(got, fmt.Sprintf("%d@%d:%s-%s", route.ShardId, route.Epoch, route.Start, route.End))
	}
	c.equal(got, "[1@2:-m 2@2:m-]")
}

func TestAFollowerThatCatchesUpSplitsOffTheWritesJustBefore(t *testing.T) {
	c := newCluster(t, 3, 3)
	behind := c.nodes[2]
	behind.value("k")
	behind.stop()
	c.write(put("a", "left"))
	c.write(put("z", "right"))
	c.order(1, splitAtM())
	behind.start()
	c.assign()
	c.eventually("the follower to split", func() bool { return behind.report(1).Shard.Epoch == 2 })
	c.equal([]any{behind.value("a"), behind.value("z")}, "[left right]")
}

func TestAMemberThatMissedASplitIsFilledEvenWithoutALeader(t *testing.T) {
	c := newCluster(t, 3, 3)
	behind := c.nodes[2]
	behind.value("k")
	behind.stop()
	c.order(1, splitAtM())
	c.write(put("z", "v"))
	c.overflowLog("a")
	c.nodes[0].stop()
	behind.start()
	c.assign()
	c.equal([]any{behind.value("z"), len(behind.value("a127"))}, "[v 65536]")
}

func TestALargeShardIsCutBetweenGroups(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.keyspace().Split = &kaisov1.SplitRule{Bytes: 1 << 20}
	c.assign()
	fill := func(group string, keys int) {
		for i := range keys {
			c.write(put(fmt.Sprint(group, i), rand.Text()+strings.Repeat("v", 32<<10)))
		}
	}
	fill("giant/", 64)
	c.eventually("an oversized group", func() bool { return string(n.report(1).OversizedGroup) == "giant/" })
	c.equal(len(n.report(1).SplitKey), 0)
	fill("small/", 2)
	c.eventually("a cut after it", func() bool { return string(n.report(1).SplitKey) == "small/" })
	fill("first/", 2)
	c.eventually("a cut before it", func() bool { return string(n.report(1).SplitKey) == "giant/" })
}

func TestABusyShardIsCutInTheMiddleOfItsCalls(t *testing.T) {
	c := newCluster(t, 1, 1, "m")
	n := c.nodes[0]
	c.keyspace().Split = &kaisov1.SplitRule{CallsPerSecond: 10}
	c.assign()
	c.eventually("a cut", func() bool {
		for i := range 1000 {
			n.replicaFor(fmt.Append(nil, i%10, "/", i))
			n.replicaFor(fmt.Append(nil, "one-group/", i))
		}
		n.skewMs.Add(100 * time.Millisecond.Milliseconds())
		return n.report(1).SplitKey != nil
	})
	c.equal([]any{slices.Contains([]string{"4/", "5/", "6/"}, string(n.report(1).SplitKey)), len(n.report(2).SplitKey)}, "[true 0]")
}

func TestALeaderReadsNothingWhileAChildThatItHasNotMadeMayServe(t *testing.T) {
	c := newCluster(t, 3, 3)
	slow := c.nodes[0]
	c.write(put("z", "old"))
	held, release := make(chan struct{}), make(chan struct{})
	slow.first().Propose(&replica.Proposal{Done: func(*kaisov1.Reply) { // It holds up the applier.
		close(held)
		<-release
	}})
	<-held
	c.give(1, splitAtM())
	c.write(put("z", "new"), c.leader(2))
	stale := slow.read("z", replica.Linearizable) == "old"
	close(release)
	c.equal([]any{stale, slow.value("z")}, "[false new]")
}

func TestASplitAndASnapshotOfItsChildExcludeEachOther(t *testing.T) {
	c := newCluster(t, 1, 1)
	n, order := c.nodes[0], splitAtM()
	c.write(put("z", "v"))
	order.Epoch = 1
	_, child := shard.After(c.record(1).Shard, order)
	_, _, err := n.acceptSnapshot(child)
	c.equal(err, "this node is about to split the shard off")

	_, release, _ := n.claim(2) // As a snapshot on its way would.
	c.give(1, order)
	c.eventually("the split to wait", func() bool { return strings.Contains(n.report(1).Problem, "split off shard 2") })
	release()
	c.await(1)
	c.equal(n.value("z"), "v")
	c.equal(n.logged.has(`level=WARN msg="the replica cannot apply writes"`), true)
	c.equal(n.logged.has("level=ERROR"), false)
}

func TestASplitThatWaitedAndThenFailsLogsAnError(t *testing.T) {
	c := newCluster(t, 1, 1)
	n, order := c.nodes[0], splitAtM()
	order.Epoch = 1
	_, release, _ := n.claim(2)
	defer release()
	c.give(1, order)
	c.eventually("the split to wait", func() bool { return n.logged.has(`level=WARN msg="the replica cannot apply writes"`) })

	n.setSlot(slot{RosterEntry: &kaisov1.RosterEntry{KeyspaceId: 2, ShardId: 2, ReplicaId: 1}})
	c.eventually("the error", func() bool { return n.logged.has(`level=ERROR msg="the replica cannot apply writes"`) })
}
