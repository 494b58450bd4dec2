package host

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (n *node) instances() int { return len(must(n.storage.Instances())) }

func TestAMovedShardKeepsItsKeysVersionsAndSessions(t *testing.T) {
	c := newCluster(t, 2, 1)
	from, to := c.nodes[0], c.nodes[1]
	counted := increment("n")
	first := c.write(counted).GetIncrement()
	c.add(1, to)
	c.order(1, remove(from))
	c.eventually("the old replica to go", func() bool { return from.instances() == 0 })
	from.stop()
	to.crash()
	to.start()
	c.equal(c.write(counted).GetIncrement(), first)
	c.equal(c.write(put("k", "v")).GetPut().GetVersion(), first.Version+1)
}

func TestAFollowerBehindTheLogGetsASnapshot(t *testing.T) {
	c := newCluster(t, 3, 3)
	behind := c.nodes[2]
	behind.value("k")
	before := behind.table.Load().slots[1].Instance
	behind.stop()
	c.overflowLog("k")
	behind.start()
	c.equal(len(behind.value("k127")), 64<<10)
	c.eventually("its old instance to go", func() bool { return behind.table.Load().slots[1].Instance != before && behind.instances() == 1 })

	c.nodes[0].stop()
	c.write(put("k", "after"))
	behind.crash()
	behind.start()
	c.equal([]any{behind.value("k"), len(behind.value("k000")), behind.report(1).ReplicaId}, "[after 65536 3]")
}

func TestALearnerIsPromotedOnlyOnceItHasTheData(t *testing.T) {
	c := newCluster(t, 2, 1)
	leader, learner := c.nodes[0], c.nodes[1]
	c.isolate(learner)
	c.order(1, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_AddLearnerNodeId{AddLearnerNodeId: learner.id}})
	c.give(1, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_PromoteNodeId{PromoteNodeId: learner.id}})
	c.write(put("k", "v"))
	c.never("an empty learner was promoted", func() bool { return leader.report(1).Shard.Epoch > 2 })
	c.equal(leader.report(1).LaggingReplicaIds, "[2]")
	c.heal()
	c.await(1)
	c.equal(learner.value("k"), "v")
}

func TestARemovalThatWouldCostTheMajorityWaits(t *testing.T) {
	c := newCluster(t, 3, 3)
	leader := c.nodes[0]
	c.nodes[2].stop()
	c.eventually("the leader to miss it", func() bool { return len(c.leader(1).report(1).LaggingReplicaIds) == 1 })
	time.Sleep(time.Second) // Until its last answer is long past.
	c.give(1, remove(c.nodes[1]))
	c.never("a working replica was removed beside a dead one", func() bool { return leader.report(1).Shard.Epoch > 1 })
	c.order(1, remove(c.nodes[2]))
}

func TestOnlyARemovalOrATombstoneDeletesAReplica(t *testing.T) {
	c := newCluster(t, 1, 1)
	n, keyspaces := c.nodes[0], c.assignment.Keyspaces
	c.write(put("k", "kept"))
	c.assignment.Keyspaces = nil
	c.assign()
	n.stop()
	n.start()
	c.never("an absent record deleted the replica", func() bool { return n.instances() == 0 })
	c.equal([]any{n.read("k", current), n.report(1).Shard.KeyspaceId}, "[UNKNOWN_KEYSPACE 1]")

	c.assignment.Keyspaces, keyspaces[0].Deleted = keyspaces, true
	c.assign()
	c.equal(n.read("k", current), "UNKNOWN_KEYSPACE")
	keyspaces[0].Deleted = false
	c.assign()
	c.equal(n.value("k"), "kept")

	c.assignment.PurgedKeyspaceIds = []uint64{1}
	c.assign()
	c.eventually("the purge", func() bool { return n.instances() == 0 && len(n.Report()) == 0 })
}

func TestARemovedReplicaIsNotFoundedAgain(t *testing.T) {
	c := newCluster(t, 3, 3)
	removed, founding := c.nodes[2], c.record(1).Shard
	c.order(1, remove(removed))
	c.eventually("the replica to go", func() bool { return removed.instances() == 0 })
	// As from a restored etcd, and after the node has forgotten the keyspace.
	c.ok(removed.Assign(&kaisov1.Assignment{ClusterId: "cluster"}))
	c.record(1).Shard = founding
	c.ok(removed.Assign(c.assignment))
	c.equal(removed.instances(), 0)
}

func TestUnfinishedInstancesAreDroppedButALostRosterIsRefused(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.write(put("k", "kept"))
	must(n.storage.OpenOrCreateInstance("shard-7-99", store.LSM)).Close()
	n.stop()
	n.start()
	c.equal([]any{n.instances(), n.value("k")}, "[1 kept]")
	n.stop()
	c.ok(os.Remove(n.files("*", "record-roster")[0]))
	c.equal([]any{strings.Contains(fmt.Sprint(n.tryStart()), `"roster"`), len(n.files("slow", "shard-1-*"))}, "[true 1]")
}

func TestAShardOutlivesALeaderThatForgotARemoval(t *testing.T) {
	c := newCluster(t, 2, 2)
	stays, removed := c.nodes[0], c.nodes[1]
	c.write(put("k", "v"))
	removed.value("k")
	removed.stop()
	stays.stop()
	order := remove(removed)
	order.Epoch = 1
	removal := func() *raftpb.Entry {
		return &raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: must(proto.Marshal(&raftpb.ConfChange{
			Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(2)),
			Context: must(proto.Marshal(&kaisov1.LogCommand{FeatureLevel: 1, Kind: &kaisov1.LogCommand_Change{Change: order}})),
		}))}
	}
	// The leader died after it had sent the next entry, with the news of the commit, and before its own sync.
	stays.appendToLog(false, removal())
	removed.appendToLog(true, removal(), &raftpb.Entry{})
	stays.start()
	removed.start()
	c.assign()
	c.equal([]any{c.leader(1).report(1).Shard.Epoch, stays.value("k")}, "[2 v]")
}

func TestADescriptorIsFlushedBeforeItIsReported(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.order(1, remove(c.nodes[2]))
	n := c.leader(1)
	c.isolate(n)
	n.crash()
	n.start()
	c.equal(n.report(1).Shard.Epoch, 2)
}

func TestARestoredEtcdTakesNoShardBack(t *testing.T) {
	c := newCluster(t, 2, 1)
	outsider, founding := c.nodes[1], proto.CloneOf(c.assignment)
	c.order(1, splitAtM())
	c.ok(outsider.Assign(founding))
	routes, _ := outsider.Routes("default")
	c.equal(len(routes.Keyspace.Shards), 2)
}
