package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/replica"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// scrub returns the nodes' reports of a scrub that all have made at one entry.
func (c *cluster) scrub(shardID uint64, meanwhile func()) (reports []*kaisov1.ScrubReport) {
	c.Helper()
	record := c.record(shardID)
	record.ScrubId++
	c.assign()
	c.eventually("the scrub", func() bool {
		meanwhile()
		reports = nil
		for _, n := range c.nodes {
			if report := n.report(shardID).GetScrub(); report.GetDone() && report.ScrubId == record.ScrubId {
				reports = append(reports, report)
			}
		}
		return len(reports) == len(c.nodes)
	})
	return reports
}

func TestReplicasAgreeUnderWritesAtTheirPace(t *testing.T) {
	c := newCluster(t, 3, 3)
	const rate, keys, valueBytes = 1 << 20, 24, 64 << 10
	for _, n := range c.nodes {
		n.node.ScrubPace = replica.NewScrubPace(rate)
	}
	for i := range keys {
		c.write(put(fmt.Sprint("a", i), strings.Repeat("v", valueBytes)))
	}
	c.write(put("z", "goes to the child"))
	c.write(fleeting("brief", time.Millisecond))
	c.order(1, splitAtM())
	for _, n := range c.nodes {
		n.value("a0") // It has caught up, so no snapshot will take it past the scrub.
	}

	began, writes := time.Now(), 0
	reports := c.scrub(1, func() {
		// One replica drops what has expired, and the others keep it.
		writes++
		c.write(fleeting(fmt.Sprint("b", writes%5), 20*time.Millisecond))
		if writes%20 == 0 {
			c.ok(c.nodes[1].first().Compact())
		}
	})
	for i, n := range c.nodes {
		c.equal(proto.Equal(reports[i], reports[0]) && reports[i].Keys >= keys && reports[i].Damage == "", true)
		if read, damaged := n.Scrubbing(); read < keys*valueBytes || damaged > 0 || time.Since(began).Seconds() < float64(read)/rate-0.25 {
			t.Errorf("%s has read %d bytes in %s, and has %d damaged replicas", n.name, read, time.Since(began), damaged)
		}
	}
}

// recoverOn orders a recovery, waits for it, and publishes the result.
func (c *cluster) recoverOn(shardID uint64, n *node) {
	c.Helper()
	record := c.record(shardID)
	next := proto.CloneOf(record.Shard)
	next.Epoch, next.FirstReplicaId, next.LastReplicaId = next.Epoch+1000, 1000, 1000
	next.Members = []*kaisov1.Member{{ReplicaId: 1000, NodeId: n.id}}
	c.give(shardID, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_Recovery{Recovery: &kaisov1.Recovery{Shard: next}}})
	c.eventually("the recovery", func() bool { return n.report(shardID).GetLeading() && n.report(shardID).ReplicaId == 1000 })
	record.Shard, record.Order = next, nil
	c.assign()
}

func TestRecoveryKeepsTheLogsTailAndOldMembersStandDown(t *testing.T) {
	c := newCluster(t, 3, 3)
	a, b, survivor := c.nodes[0], c.nodes[1], c.nodes[2]
	version := c.write(put("k", "committed")).GetPut().GetVersion()
	c.equal(survivor.value("k"), "committed")
	a.stop()
	b.stop()

	// As if it had stored a write, and the leader had died between acknowledging that and telling of the commit.
	c.appendUncommitted(survivor, &kaisov1.LogCommand{
		Kind: &kaisov1.LogCommand_Writes{Writes: &kaisov1.WriteCommands{Commands: []*kaisov1.WriteCommand{{Call: put("tail", "acknowledged")}}}},
	})
	c.recoverOn(1, survivor)
	c.equal(survivor.value("tail"), "acknowledged")
	c.equal(c.write(put("k", "recovered"), survivor).GetPut().GetVersion() > version+1<<32, true)

	// They are a majority of the old group, and hear nothing from the controller.
	a.start()
	b.start()
	for _, old := range []*node{a, b} {
		old.network.SetAddresses([]*kaisov1.NodeAddress{a.self, b.self, survivor.self})
	}
	for _, old := range []*node{a, b} {
		c.eventually("word from the survivor", func() bool { return old.table.Load().slots[1].givenUp() })
		c.equal(strings.Contains(old.try(put("k", "old group")).GetError().GetMessage(), errGivenUp.Error()), true)
	}
	c.assign()
	c.eventually("the old replicas' removal", func() bool { return a.report(1) == nil && b.report(1) == nil })
	c.add(1, a)
	c.equal(a.value("k"), "recovered")
	survivor.stop()
	survivor.start()
	c.assign()
	c.equal(survivor.value("tail"), "acknowledged")
}

func (c *cluster) appendUncommitted(n *node, command *kaisov1.LogCommand) {
	n.Host.stop(1, errStopping)
	log := n.node.CommitLog.Group(1)
	last, data := must(log.LastIndex()), must(proto.Marshal(command))
	stored := make(chan error, 1)
	log.Append(nil, []*raftpb.Entry{{Index: new(last + 1), Term: new(must(log.Term(last))), Data: data}}, func(err error) { stored <- err })
	c.ok(<-stored)
}

func TestBothHalvesAreRecoveredFromAReplicaThatMissedTheSplit(t *testing.T) {
	c := newCluster(t, 3, 3)
	survivor := c.nodes[2]
	c.write(put("a", "left"))
	c.write(put("z", "right"))
	c.equal(survivor.value("z"), "right")
	survivor.stop()
	c.order(1, splitAtM())
	c.nodes[0].stop()
	c.nodes[1].stop()
	survivor.start()
	c.recoverOn(2, survivor)
	c.recoverOn(1, survivor)
	c.equal([]string{survivor.value("a"), survivor.value("z")}, []string{"left", "right"})
	c.equal(c.lookUp(survivor.first(), "z"), "WRONG_SHARD")
}

func TestSplitInTheSurvivorsLogLosesNeitherHalf(t *testing.T) {
	c := newCluster(t, 3, 3)
	survivor, split := c.nodes[2], splitAtM()
	c.write(put("a", "left"))
	c.write(put("z", "right"))
	c.equal(survivor.value("z"), "right")
	c.nodes[0].stop()
	c.nodes[1].stop()
	split.Epoch = 1
	c.appendUncommitted(survivor, &kaisov1.LogCommand{Kind: &kaisov1.LogCommand_Change{Change: split}})
	c.recoverOn(1, survivor)
	c.keyspace().Shards = []*kaisov1.ShardRecord{{Shard: survivor.report(1).GetShard()}, {Shard: survivor.report(2).GetShard()}}
	c.equal(string(c.record(1).Shard.End), "m")
	c.recoverOn(2, survivor)
	c.equal([]string{survivor.value("a"), survivor.value("z")}, []string{"left", "right"})
}

func TestReplicaThatLostItsLogCanBeTheSurvivor(t *testing.T) {
	c := newCluster(t, 1, 1)
	n := c.nodes[0]
	c.write(put("k", "flushed"))
	c.ok(n.first().Flush())
	n.Host.stop(1, errStopping)
	c.ok(n.node.CommitLog.Remove(1))
	n.stop()
	n.start()
	c.equal(n.report(1).GetLost(), true)
	c.recoverOn(1, n)
	c.equal(n.value("k"), "flushed")
}
