package control

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestRefusedSchemeIsReportedAndAGoodOneClearsIt(t *testing.T) {
	n, scheme := startWithoutController(t)
	n.etcd.Write(n.push(scheme, 1, "tape"))
	if report := n.awaitProblem("tape"); report.Storage.Scheme.Version != 0 {
		t.Errorf("in force: %v", report.Storage.Scheme)
	}
	n.etcd.Write(n.push(scheme, 2, "slow"))
	n.awaitReport("scheme 2", func(r *kaisov1.NodeReport) bool {
		return r.Storage.Scheme.Version == 2 && r.Storage.Scheme.Levels[6].Tier == "slow" && len(r.Problems) == 0
	})
}

func TestSeesChangesThatWereCompactedWhileItWasAway(t *testing.T) {
	n, scheme := startWithoutController(t)
	n.etcd.Write(n.push(scheme, 1, "tape"))
	n.awaitProblem("tape")

	n.relay.setCut(true)
	n.etcd.Write(ours(7), etcdschema.NodePlans.Key("peer").Put(&kaisov1.NodePlan{Address: &kaisov1.NodeAddress{NodeId: "peer"}}))
	n.etcd.Write(etcdschema.Schemes.Key(n.id).Delete())
	if _, err := n.etcd.Client.Compact(t.Context(), n.etcd.Write(clientv3.OpPut("/other", "")), clientv3.WithCompactPhysical()); err != nil {
		t.Fatal(err)
	}
	n.relay.setCut(false)
	if got := n.awaitVersion(7); len(got.Nodes) != 1 {
		t.Errorf("it took %v", got)
	}
}

func TestRefusesAnotherClusterAndANewerFormat(t *testing.T) {
	n, _ := startWithoutController(t)
	before := n.awaitVersion(1)
	n.etcd.Write(etcdschema.Cluster.Put(&kaisov1.ClusterRecord{ClusterId: "theirs", AssignmentVersion: 2}))
	n.awaitProblem("the tiers belong to cluster ours, but etcd holds cluster theirs")
	newer, _ := proto.Marshal(&kaisov1.StoredRecord{FormatVersion: etcdschema.FormatVersion + 1})
	n.etcd.Write(ours(3), clientv3.OpPut(string(etcdschema.Shards.ID(1)), string(newer)))
	n.awaitProblem("has format 2")
	if assigned := n.assigned.Load(); assigned != before {
		t.Errorf("it took %v", assigned)
	}
}

func TestRegistersAgainWhenItsRecordIsRemoved(t *testing.T) {
	n, scheme := startWithoutController(t)
	n.etcd.Write(etcdschema.Nodes.Key(n.id).Delete(), n.push(scheme, 1, "slow"))
	n.etcd.Await("the record", func(s etcdschema.Snapshot) bool { return etcdschema.Nodes.Key(n.id).In(s) != nil })
}

func TestFailedProfileIsAnswered(t *testing.T) {
	n, _ := startWithoutController(t)
	n.etcd.Write(etcdschema.ProfileOrders.Key(n.id).Put(&kaisov1.ProfileOrder{Id: 5, Tier: "tape"}))
	result := n.awaitReport("an answer", func(r *kaisov1.NodeReport) bool { return r.ProfileResult != nil }).ProfileResult
	if result.OrderId != 5 || !strings.Contains(result.Problem, "tape") {
		t.Errorf("got %v", result)
	}
}

func TestLosingEveryLeaseMovesNothing(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	nodes := []*node{startNode(t, etcd), startNode(t, etcd), startNode(t, etcd), startNode(t, etcd)}
	startController(t, etcd)
	for _, n := range nodes {
		n.awaitReport("a scheme and routes", func(r *kaisov1.NodeReport) bool {
			assigned := n.assigned.Load()
			return r.Storage.Scheme.Version > 0 && len(assigned.GetNodes()) == 4 && len(assigned.GetKeyspaces()) == 1
		})
	}
	record := nodes[0].assigned.Load().Keyspaces[0].Shards[0]
	var follower *node
	for _, n := range nodes {
		for _, m := range record.Shard.Members {
			if m.NodeId == n.id {
				n.become("", &kaisov1.ShardReport{Shard: record.Shard, ReplicaId: m.ReplicaId, Leading: n.id == record.LeaderNodeId})
			}
			if m.NodeId == n.id && n.id != record.LeaderNodeId {
				follower = n
			}
		}
	}
	etcd.Await("the replicas", func(s etcdschema.Snapshot) bool { return len(etcdschema.Replicas.In(s)) == 3 })
	// The controller's removal of an order that cannot be answered shows that it has planned again.
	awaitRound := func() {
		order := etcdschema.ProfileOrders.Key("nobody")
		for range 2 {
			etcd.Write(order.Put(&kaisov1.ProfileOrder{Id: 1}))
			etcd.Await("a round", func(s etcdschema.Snapshot) bool { return order.In(s) == nil })
		}
	}
	awaitRound() // What it makes of the first reports is no answer to the loss of leases.

	// One node stays away past the grace period, though its leader still hears from it.
	revokedAt := etcd.Write(clientv3.OpPut("/other", ""))
	follower.relay.setCut(true)
	etcd.RevokeLeases()
	etcd.Await("the others' return", func(s etcdschema.Snapshot) bool {
		return len(etcdschema.Presences.In(s)) == 3 && len(etcdschema.Candidates.In(s)) == 1 && !etcdschema.NodeConditions.Key(follower.id).In(s).Live
	})
	awaitRound()
	follower.relay.setCut(false)
	for key, entry := range etcd.Await("everyone's return", func(s etcdschema.Snapshot) bool { return len(etcdschema.Presences.In(s)) == 4 }).Under(etcdschema.Root) {
		if etcdschema.IsDecision(key) && !strings.HasPrefix(key, string(etcdschema.NodeConditions)) && entry.Modified > revokedAt {
			t.Errorf("%s changed to %v", key, entry.Record)
		}
	}
}

func TestAssignsOnlyWholeAndChangedAssignments(t *testing.T) {
	n, _ := startWithoutController(t)
	shard := func(id uint64, start, end, reason string) clientv3.Op {
		descriptor := &kaisov1.ShardDescriptor{KeyspaceId: 1, ShardId: id, Start: []byte(start), End: []byte(end)}
		return etcdschema.Shards.ID(id).Put(&kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: descriptor}, Reason: reason})
	}
	n.etcd.Write(ours(2), etcdschema.Keyspaces.ID(1).Put(&kaisov1.KeyspaceRecord{Id: 1}), shard(2, "", "m", ""),
		etcdschema.Keyspaces.ID(2).Put(&kaisov1.KeyspaceRecord{Id: 2, Purged: true}))
	n.awaitProblem("leave a gap")
	n.etcd.Write(ours(3), shard(1, "m", "", ""))
	if got := n.awaitVersion(3); got.Keyspaces[0].Shards[0].Shard.ShardId != 2 || len(got.Keyspaces[0].Shards) != 2 || got.PurgedKeyspaceIds[0] != 2 {
		t.Errorf("it took %v", got)
	}
	assigns := n.assigns.Load()
	n.etcd.Write(ours(4), shard(1, "m", "", "only the controller cares"))
	if n.awaitVersion(4); n.assigns.Load() != assigns {
		t.Error("a change of the version alone was assigned")
	}
}

func TestExcludedNodeDoesNotRejoin(t *testing.T) {
	for want, exclusion := range map[string]func(nodeID string) clientv3.Op{
		"was removed for good": func(id string) clientv3.Op { return etcdschema.NodePlans.Key(id).Put(&kaisov1.NodePlan{Removed: true}) },
		"run a newer kaiso-agent": func(string) clientv3.Op {
			return etcdschema.Cluster.Put(&kaisov1.ClusterRecord{ClusterId: "ours", AssignmentVersion: 2, FeatureLevel: features.Supported + 1})
		},
	} {
		t.Run(want, func(t *testing.T) {
			n, _ := startWithoutController(t)
			n.etcd.Await("its presence", func(s etcdschema.Snapshot) bool { return len(etcdschema.Presences.In(s)) == 1 })
			n.etcd.Write(exclusion(n.id), etcdschema.Nodes.Key(n.id).Delete())
			for _, err := range []error{<-n.ended, <-n.run()} {
				if !errors.Is(err, ErrExcluded) || !strings.Contains(err.Error(), want) {
					t.Errorf("the link ended with %v", err)
				}
			}
			if nodes := etcdschema.Nodes.In(n.etcd.Await("etcd", func(etcdschema.Snapshot) bool { return true })); len(nodes) > 0 {
				t.Errorf("it registered again: %v", nodes)
			}
		})
	}
}

func TestEveryReplicaIsReportedAndNoneThatIsGone(t *testing.T) {
	n, _ := startWithoutController(t)
	n.awaitReport("its last IDs", func(r *kaisov1.NodeReport) bool { return r.LastKeyspaceId == 3 && r.LastShardId == 9 })
	var replicas []*kaisov1.ShardReport
	for id := range uint64(500) {
		replicas = append(replicas, &kaisov1.ShardReport{
			Shard:   &kaisov1.ShardDescriptor{ShardId: id, Start: bytes.Repeat([]byte("k"), 8<<10), End: bytes.Repeat([]byte("l"), 8<<10)},
			Problem: "x" + strings.Repeat("é", maxTextBytes),
		})
	}
	table := etcdschema.Replicas.Of(n.id)
	n.become("", replicas...)
	n.etcd.Await("every replica", func(s etcdschema.Snapshot) bool { return len(table.In(s)) == len(replicas) })
	n.become("a device hangs", replicas[7])
	n.etcd.Await("one replica, and the sickness", func(s etcdschema.Snapshot) bool {
		return len(table.In(s)) == 1 && table.ID(7).In(s) != nil && etcdschema.Reports.Key(n.id).In(s).Sickness == "a device hangs"
	})

	n.etcd.Write(table.ID(9).Put(&kaisov1.ShardReport{Leading: true}))
	n.etcd.RevokeLeases()
	if back := n.etcd.Await("its return", func(s etcdschema.Snapshot) bool { return len(etcdschema.Presences.In(s)) == 1 }); len(table.In(back)) != 1 {
		t.Error("it is present with a report from before")
	}
}

func TestReportIsBounded(t *testing.T) {
	tier := &kaisov1.TierReport{}
	for range 1000 {
		tier.Devices = append(tier.Devices, &kaisov1.DeviceReport{Path: strings.Repeat("p", 1000)})
	}
	report := &kaisov1.NodeReport{Storage: &kaisov1.StorageReport{Tiers: []*kaisov1.TierReport{tier}}}
	if shrink(report); proto.Size(report) > int(maxReportBytes) || len(report.Problems) != 1 {
		t.Errorf("%d bytes, problems %q", proto.Size(report), report.Problems)
	}
}
