package host

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func bytesOf(paths []string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestShardsShareOneLogOnTheFastestTier(t *testing.T) {
	c := newCluster(t, 1, 1, "m")
	n, value := c.nodes[0], strings.Repeat("v", 100_000)
	c.write(put("a", value))
	c.write(put("z", value))
	n.crash()
	c.equal([]bool{len(n.files("fast", "log", "*")) > 0, len(n.files("slow", "log", "*")) > 0}, "[true false]")
	if inRocksDB := bytesOf(append(n.files("*", "shard-*", "*.log"), n.files("*", "shard-*", "*.sst")...)); inRocksDB > 50_000 {
		t.Fatalf("RocksDB holds %d bytes, so the commit log is not what keeps the writes", inRocksDB)
	}
	n.start()
	c.equal([]bool{n.value("a") == value, n.value("z") == value}, "[true true]")
}

func TestTheLogIsBoundedAndCutOnlyBelowWhatIsFlushed(t *testing.T) {
	c := newCluster(t, 1, 1, "m")
	n := c.nodes[0]
	c.write(put("idle", "kept"))
	c.overflowLog("z")
	if size := bytesOf(n.files("*", "log", "*")); size > 2*testLogBytes {
		t.Errorf("the log takes %d bytes", size)
	}
	n.crash()
	n.start()
	c.equal([]any{n.value("idle"), len(n.value("z000")), len(n.value("z127"))}, "[kept 65536 65536]")
}

func TestReplayAppliesEachWriteOnce(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	count := func() {
		call := increment("n")
		call.GetIncrement().WriteId = nil // A session would hide a second apply.
		c.write(call)
	}
	count()
	// The flush now holds an entry that the log does not know to be committed.
	c.ok(n.first().Flush())
	n.crash()
	n.start()
	count()
	count()
	n.crash()
	n.start()
	c.equal(n.value("n"), 3)
}

func TestReplayShowsEachEntryTheWritesBeforeIt(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	for _, call := range []*kaisov1.Call{put("a", "1"), put("a", "10"), increment("a"), put("b", "20"), increment("b"), put("c", "last")} {
		c.write(call)
	}
	n.crash()
	n.start()
	c.equal([]any{n.value("a"), n.value("b"), n.value("c"), c.write(put("d", "")).GetPut().GetVersion()}, "[11 21 last 7]")
}

func TestALoneLeaderReadsNothingBeforeItHasCaughtUp(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	for round := range 5 {
		for i := range 100 {
			c.write(put("k", fmt.Sprint(round, "/", i)))
		}
		n.crash()
		n.start()
		c.equal(n.value("k"), fmt.Sprint(round, "/99"))
	}
}

func TestLargeEffectsOfOneEntrySurviveACrashWhole(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.write(put("big", strings.Repeat("v", 1<<20)))
	var replies []<-chan *kaisov1.Reply
	for range 40 {
		replies = append(replies, propose(n.first(), &kaisov1.Call{Request: &kaisov1.Call_Touch{Touch: &kaisov1.TouchRequest{Key: []byte("big")}}}))
	}
	for i, reply := range replies {
		c.equal((<-reply).GetTouch().GetVersion(), i+2)
	}
	n.crash()
	n.start()
	c.equal(c.write(put("next", "")).GetPut().GetVersion(), 42)
}

func (n *node) damageLog() {
	for _, segment := range n.files("*", "log", "*") {
		n.c.ok(os.Remove(segment))
	}
}

func TestAReplicaThatLostItsLogNeverVotesAgain(t *testing.T) {
	c := newCluster(t, 3, 3)
	a, b, behind := c.nodes[0], c.nodes[1], c.nodes[2]
	behind.value("k")
	c.isolate(behind)
	c.write(put("k", "acknowledged"), a, b)
	a.stop()
	b.crash()
	b.damageLog()
	b.start()
	c.heal()
	c.assign() // It still shows the founding descriptor.
	c.never("a replica without the write leads", func() bool { return behind.report(1).Leading || b.report(1).Leading })
	c.equal(b.report(1).Lost, true)

	a.start()
	c.order(1, remove(b))
	c.add(1, b)
	c.equal([]any{b.value("k"), b.report(1).ReplicaId}, "[acknowledged 4]")
}

func TestADamagedLogIsKeptIfItIsTheOnlyCopy(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.write(put("k", "v"))
	n.crash()
	whole := n.image()
	n.damageLog()
	if err := n.tryStart(); err == nil || !strings.Contains(err.Error(), "shard 1 has no majority without this node") {
		t.Fatalf("got %v", err)
	}
	for _, segment := range (&node{folder: whole}).files("*", "log", "*") {
		c.ok(os.Rename(segment, strings.Replace(segment, whole, n.folder, 1)))
	}
	n.start()
	c.equal(n.value("k"), "v")
}

// appendToLog adds entries of the last term to a stopped node's log of shard 1. It can mark the first as committed.
func (n *node) appendToLog(committed bool, entries ...*raftpb.Entry) {
	storage := must(store.Open(n.config()))
	defer storage.Close()
	log := must(raftlog.Open(storage, raftlog.Options{MaxBytes: testLogBytes, Log: slog.New(slog.DiscardHandler)}))
	defer log.Close()
	group, appended := log.Group(1), make(chan error, 1)
	hard := group.HardState()
	for i, entry := range entries {
		entry.Index, entry.Term = new(must(group.LastIndex())+uint64(i+1)), hard.Term
	}
	if committed {
		hard.Commit = entries[0].Index
	}
	group.Append(hard, entries, func(err error) { appended <- err })
	n.c.ok(<-appended)
}

// holdLog keeps the node's commit log from finishing any sync. It spends a term of a shard on that.
func (n *node) holdLog(shardID uint64) (release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	group := n.node.CommitLog.Group(shardID)
	hard := group.HardState()
	hard.Term = new(hard.GetTerm() + 1)
	group.Append(hard, nil, func(error) {
		close(held)
		<-released
	})
	<-held
	release = sync.OnceFunc(func() { close(released) })
	n.c.Cleanup(release)
	return release
}

func TestAFollowerAcknowledgesOnlyWhatItHasSynced(t *testing.T) {
	c := newCluster(t, 2, 2, "m")
	c.nodes[1].value("z")
	release := c.nodes[1].holdLog(2)
	reply := propose(c.nodes[0].first(), put("k", "v"))
	c.never("a write was acknowledged on one disk of two", func() bool { return len(reply) > 0 && (<-reply).GetError() == nil })
	release()
	c.equal(c.write(put("k", "later")).GetError(), nil)
}

// Or it could crash, win the same term again, and put other entries at the same places.
func TestACandidateLeadsOnlyOnceItsTermIsDurable(t *testing.T) {
	c := newCluster(t, 3, 3, "m")
	heir := c.nodes[1]
	c.write(put("k", "v"))
	heir.value("k")
	heir.value("z")
	time.Sleep(time.Second) // Until the leader knows that it has every entry.
	release := heir.holdLog(2)
	c.give(1, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_LeaderNodeId{LeaderNodeId: heir.id}})
	c.never("it leads a term that it could forget", func() bool { return heir.first().Leader() == heir.id })
	release()
	c.leader(1, heir)
}

func TestAnUnknownCommandStopsTheReplica(t *testing.T) {
	writes := func(call *kaisov1.Call) *kaisov1.LogCommand_Writes {
		return &kaisov1.LogCommand_Writes{Writes: &kaisov1.WriteCommands{Commands: []*kaisov1.WriteCommand{{Call: call}}}}
	}
	for name, unknown := range map[string]*kaisov1.LogCommand{
		"level": {FeatureLevel: features.Supported + 1, Kind: writes(put("k", "newer"))},
		"kind":  {FeatureLevel: features.Supported},
		"write": {FeatureLevel: features.Supported, Kind: writes(&kaisov1.Call{})},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1, 1)
			n := c.nodes[0]
			c.write(put("k", "before"))
			n.stop()
			n.appendToLog(false, &raftpb.Entry{Data: must(proto.Marshal(unknown))})
			n.start()
			c.eventually("the replica to stop", func() bool { return strings.Contains(n.report(1).Problem, "run a newer kaiso-agent") })
			c.equal([]any{n.read("k", replica.Linearizable), codeOf(n.try(put("k", "after")).GetError()), n.report(1).Lost},
				"[UNAVAILABLE UNAVAILABLE false]")
		})
	}
}

func TestAHigherFeatureLevelIsRefused(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.assignment.FeatureLevel = features.Supported + 1
	c.equal(strings.Contains(fmt.Sprint(n.Assign(c.assignment)), "run a newer kaiso-agent"), true)
	c.ok(saveRecord(n.storage, assignmentRecord, c.assignment)) // As a newer agent would have.
	n.stop()
	c.equal(strings.Contains(fmt.Sprint(n.tryStart()), "run a newer kaiso-agent"), true)
}

func TestAnIdleShardsTimeGoesOn(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	n.stop()
	n.tickEvery = 100 * time.Millisecond
	n.start()
	c.write(fleeting("k", 200*time.Millisecond))
	expiresMs := time.Now().Add(200 * time.Millisecond).UnixMilli()
	c.eventually("the shard's time to pass the expiry", func() bool { return n.first().TimeMs() > expiresMs })
}

func TestAReplicaWhoseFilesWentBackIsLost(t *testing.T) {
	c := newCluster(t, 3, 3)
	n := c.nodes[2]
	n.value("k")
	earlier := n.image()
	c.write(put("k", "v"))
	c.equal(n.value("k"), "v")
	time.Sleep(time.Second) // Until the leader has its acknowledgement.
	n.stop()
	n.folder = earlier
	n.start()
	c.eventually("the loss to show", func() bool { return n.report(1).Lost })
	c.isolate(n)
	n.stop()
	n.start()
	c.equal(n.report(1).Lost, true)
}
