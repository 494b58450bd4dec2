package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// scriptOf runs commands as a transcript has them, and leaves the world for a test to change by hand.
func scriptOf(t *testing.T, commands ...string) *script {
	s := &script{world: newWorld(t)}
	s.run(commands...)
	return s
}

func (s *script) run(commands ...string) {
	for _, command := range commands {
		if err := s.do(strings.Fields(command)); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *script) expect(got any, want string) {
	s.t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) || want == "" && text != "" {
		s.t.Errorf("got %q, want %q", text, want)
	}
}

// scrub has shard 1's replicas on a, b and so on report these digests. "!" is damage, and "-" no report.
func (s *script) scrub(digests string) {
	s.commit(must(AskScrubs(s.Cluster, "k", 0, s.Now)).Changes)
	s.commit(Scrubs(s.Cluster, 0))
	for i, digest := range digests {
		report := &kaisov1.ScrubReport{ScrubId: s.Shards[1].Record.ScrubId, Index: 9, Done: true, Digest: []byte{byte(digest)}}
		if digest == '!' {
			report.Digest, report.Damage = nil, "7.sst"
		}
		if digest != '-' {
			s.Nodes[string(rune('a'+i))].Replicas[1].Scrub = report
		}
	}
	s.commit(Scrubs(s.Cluster, 0))
}

func TestOnlyASoundMajorityCondemns(t *testing.T) {
	for digests, want := range map[string]struct{ rebuilt, problem string }{
		"xxx": {}, "!xx": {rebuilt: "a"}, "xyx": {rebuilt: "b"}, "x!yxx": {rebuilt: "bc"}, "xx-": {}, "x": {},
		"!": {problem: "its only replica is corrupt"}, "x!!": {problem: "no sound majority"}, "xyz": {problem: "no sound majority"},
		"!x-": {problem: "no sound majority"}, "xx!y-": {problem: "no sound majority"},
	} {
		t.Run(digests, func(t *testing.T) {
			s := scriptOf(t)
			for i := range digests {
				s.run("node " + string(rune('a'+i)))
			}
			s.run(fmt.Sprint("keyspace k replicas: ", len(digests)), "run 3s")
			if down := strings.Index(digests, "-"); down >= 0 {
				s.run("stop "+string(rune('a'+down)), "run 2s")
			}
			s.scrub(digests)
			s.expect(must(AskScrubs(s.Cluster, "k", 0, s.Now)).Pending, "")
			s.run("run 1m")
			status, rebuilt := Status(s.Cluster).Shards[0], ""
			for _, m := range status.Members {
				if m.ReplicaId > uint64(len(digests)) {
					rebuilt += m.NodeId
				}
			}
			if len(rebuilt) != len(want.rebuilt) || strings.Trim(rebuilt, want.rebuilt) != "" || len(status.ReplicaNodeIds) != len(digests) {
				t.Errorf("the shard is now %v", status)
			}
			s.expect(status.Problem, want.problem)
		})
	}
}

func TestCondemnedReplicaStaysWhileTheMajorityNeedsIt(t *testing.T) {
	s := scriptOf(t, "node a", "node b", "node c", "keyspace k replicas: 3", "run 3s")
	s.scrub("x!x")
	s.run("stop c", "run 1m")
	s.expect(s.Shards[1].Record.Shard.Epoch == 1 && s.Shards[1].Record.Order == nil, "true")
	s.run("start c", "run 1m")
	s.expect(s.Shards[1].Record.Shard.LastReplicaId, "4")
}

func TestOnlySoundReplicaIsTheLastToBeSurplus(t *testing.T) {
	for _, digests := range []string{"x!!", "!x!", "!!x"} {
		s := scriptOf(t, "node a", "node b", "node c", "keyspace k replicas: 3", "run 3s")
		s.scrub(digests)
		s.run("keyspace k replicas: 1", "run 1m")
		s.expect(Status(s.Cluster).Shards[0].ReplicaNodeIds, fmt.Sprintf("[%c]", 'a'+strings.Index(digests, "x")))
	}
}

func TestScrubsTakeTurnsAndComeWhenDue(t *testing.T) {
	s := scriptOf(t, "node a", "node b", "node c", "keyspace k replicas: 3, partitioning: hash, initialShards: 3", "run 3s")
	running := func(period time.Duration) (ids string) {
		s.commit(Scrubs(s.Cluster, period))
		for _, plan := range byKey(s.Shards) {
			if plan.Record.ScrubId != 0 {
				ids += fmt.Sprint(plan.Record.Shard.ShardId)
			}
		}
		return "[" + ids + "]"
	}
	s.expect(running(time.Hour), "[]")
	s.run("skip 1h")
	s.expect(running(0), "[]")
	s.Nodes["b"].Replicas[3].Damage = "7.sst"
	s.expect(running(time.Hour), "[3]")
	s.expect(running(time.Hour), "[3]")

	// No replica has begun it, so it is ordered again.
	first := s.Shards[3].Record.ScrubId
	s.run("run 30s")
	s.expect(running(time.Hour), "[]")
	s.expect(running(time.Hour), "[3]")
	s.expect(s.Shards[3].Record.ScrubId != first, "true")
}

func TestRecoveryOfAShard(t *testing.T) {
	s := scriptOf(t, "node a", "node b", "node c", "node d", "node e", "keyspace k replicas: 5", "run 3s")
	request := &kaisov1.RecoverShardRequest{ShardId: 1}
	ask := func() string {
		changes, response, err := RecoverShard(s.Cluster, request)
		s.commit(changes)
		return fmt.Sprint(response.GetLoss(), response.GetPending(), err)
	}
	s.expect(ask(), "it has a majority")
	s.run("unlease a", "unlease b", "unlease c", "run 2s")
	s.expect(ask(), "still has a leader")

	s.Nodes["a"].Replicas[1].AppliedIndex = 30
	s.Nodes["d"].Replicas[1].LogEnd = &kaisov1.LogEnd{Term: 1, Index: 25}
	s.Nodes["e"].Replicas[1].LogEnd = &kaisov1.LogEnd{Term: 2, Index: 20}
	s.expect(ask(), "starts again on e, whose log ends at entry 20. Another had reached entry 30")
	s.expect(s.Shards[1].Record.Order == nil, "true")
	request.AcceptedEpoch = 2
	s.expect(ask(), "has changed meanwhile")
	request.AcceptedEpoch = 1
	s.expect(ask(), "starting again on e")
	order := s.Shards[1].Record.Order
	s.expect(ask(), "starting again on e")

	// While it is at work, the survivor tells nothing of its log. A second command must not pass it over.
	s.Nodes["e"].Replicas[1].LogEnd, s.Nodes["e"].Replicas[1].Problem = nil, "being recovered"
	_, again, _ := RecoverShard(s.Cluster, &kaisov1.RecoverShardRequest{ShardId: 1})
	s.expect(again.GetNodeId(), "e")

	// The old group comes back, and has gone on a little.
	old := s.Nodes["a"].Replicas[1]
	old.Shard = proto.CloneOf(old.Shard)
	old.Shard.Epoch++
	s.commit(Follow(s.Cluster))
	s.commit(Steps(s.Cluster))
	s.expect(proto.Equal(order, s.Shards[1].Record.Order), "true")

	next := order.GetRecovery().Shard
	s.Nodes["e"].Replicas[1] = &kaisov1.ShardReport{Shard: next, ReplicaId: next.FirstReplicaId, Leading: true}
	s.commit(Follow(s.Cluster))
	s.expect(ask() == "<nil>" && proto.Equal(s.Shards[1].Record.Shard, next), "true")
}

func TestParentThatMissedASplitIsRecoveredLast(t *testing.T) {
	s := scriptOf(t, "node a", "node b", "node c", "keyspace k replicas: 3", "run 3s")
	stale := s.Nodes["c"].Replicas[1]
	s.run("stop c", "split k m", "run 3s", "stop a", "stop b", "start c", "run 1s")
	stale.LogEnd = &kaisov1.LogEnd{}
	clear(s.Nodes["c"].Replicas)
	s.Nodes["c"].Replicas[1] = stale
	_, _, err := RecoverShard(s.Cluster, &kaisov1.RecoverShardRequest{ShardId: 1, AcceptedEpoch: 2})
	s.expect(err, "also has the keys of shard 2")
	_, response, _ := RecoverShard(s.Cluster, &kaisov1.RecoverShardRequest{ShardId: 2})
	s.expect(response.GetLoss(), "from a replica of shard 1 that missed its split")
}

func TestShardStartsEmptyOnlyIfNoReplicaIsLeft(t *testing.T) {
	s := scriptOf(t, "node a", "node b", "node c", "keyspace k replicas: 3", "run 3s", "stop a", "stop b", "node d", "run 2s")
	ask := func(nodeID string, allowEmpty bool) string {
		_, response, err := RecoverShard(s.Cluster, &kaisov1.RecoverShardRequest{ShardId: 1, NodeId: nodeID, AllowEmpty: allowEmpty})
		return fmt.Sprint(response.GetLoss(), err)
	}
	s.Nodes["c"].Replicas[1].LogEnd = &kaisov1.LogEnd{}
	s.expect(ask("d", false), "node d has no replica of shard 1 to start from, but c has")
	s.expect(ask("d", true), "but c has")
	s.Nodes["c"].Replicas[1].Lost = true
	s.expect(ask("", false), "try the files of the lost one with --from c")
	s.expect(ask("c", false), "the files of a lost replica")
	s.expect(ask("d", true), "starts again on d, without keys")
}

func TestRecoveryOfEtcdGivesNoIDTwice(t *testing.T) {
	copied := &kaisov1.Assignment{ClusterId: "old", Version: 40, Records: &kaisov1.Records{
		Nodes: []*kaisov1.NodePlan{{Address: &kaisov1.NodeAddress{NodeId: "a"}}},
	}}
	first := must(RecoverEtcd(Cluster{}, copied)).Record

	// It is lost again. What had the first new IDs has been purged since, or only a node that is down knows of it.
	copied.Version = first.AssignmentVersion + 5
	second := must(RecoverEtcd(Cluster{}, copied)).Record
	if second.LastShardId < first.LastShardId+idLeap || second.LastKeyspaceId < first.LastKeyspaceId+idLeap {
		t.Errorf("the records are %v, and then %v", first, second)
	}

	s := scriptOf(t, "node a", "run 1s")
	_, err := RecoverEtcd(s.Cluster, copied)
	s.expect(err, "another cluster, which nodes have joined")
	s.Record = nil // As a recovery that was cut short leaves it.
	s.expect(must(RecoverEtcd(s.Cluster, copied)).Record.ClusterId, "old")
}
