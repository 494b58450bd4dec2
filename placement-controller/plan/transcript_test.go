package plan

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// TestTranscripts runs the files of testdata. `go test -rewrite` rewrites their output.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{world: newWorld(t)}
		s.ordered = func(plan *kaisov1.ShardPlan) {
			s.printf("%ds: shard %d: %s", s.Now.Unix(), plan.Record.Shard.ShardId, s.Step(plan))
		}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			s.output.Reset()
			for line := range strings.Lines(d.Input) {
				if err := s.do(strings.Fields(line)); err != nil {
					s.printf("refused: %v", err)
				}
			}
			return s.output.String()
		})
	})
}

type script struct {
	*world
	output strings.Builder
	saved  Cluster
}

// copyRecords makes what is in one etcd the same as in another.
func copyRecords(to *Cluster, from Cluster) {
	to.Record, to.Keyspaces, to.Shards = from.Record, maps.Clone(from.Keyspaces), maps.Clone(from.Shards)
	to.Nodes, to.NodePlans = maps.Clone(from.Nodes), maps.Clone(from.NodePlans)
}

func (s *script) printf(format string, arguments ...any) {
	fmt.Fprintf(&s.output, format+"\n", arguments...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *script) do(words []string) (err error) {
	words = append(words, "", "", "")
	m := s.machines[words[1]]
	var id uint64
	_, _ = fmt.Sscan(words[1], &id)
	var progress Progress
	switch words[0] {
	case "node": // NAME [ZONE [CAPACITY]]
		s.machines[words[1]] = &machine{zone: words[2], capacity: must(size.Parse(cmp.Or(words[3], "1TiB")))}
	case "stop", "start":
		m.stopped = words[0] == "stop"
	case "unlease", "lease":
		m.unleased = words[0] == "unlease"
	case "sicken", "heal":
		m.sick = words[0] == "sicken"
	case "refuse-snapshots", "take-snapshots":
		m.refusesSnapshots = words[0] == "refuse-snapshots"
	case "hang", "unhang":
		m.hangs = words[0] == "hang"
	case "fill":
		m.full = true
	case "break": // SHARD NODE
		g := s.groups[id]
		g.broken = g.Members[indexOn(g.Members, words[2])].ReplicaId
	case "grow": // SHARD SIZE [one-group]
		s.groups[id].bytes, s.groups[id].oneGroup = uint64(must(size.Parse(words[2]))), words[3] != ""
	case "fast": // NODE SIZE
		m.fast = must(size.Parse(words[2]))
	case "heat": // SHARD CALLS
		s.groups[id].calls = must(strconv.ParseUint(words[2], 10, 64))
	case "rebuild":
		left := Status(s.Cluster).Rebuild
		s.printf("%ds: to rebuild: %d, of %s, in %s", s.Now.Unix(), left.GetReplicas(), size.Bytes(left.GetBytes()), left.GetTimeLeft().AsDuration())
	case "lose": // SHARD NODE
		g := s.groups[id]
		g.lost[g.Members[indexOn(g.Members, words[2])].ReplicaId] = true
	case "elect-controller":
		s.Elected = s.Now
	case "snapshot":
		copyRecords(&s.saved, s.Cluster)
	case "restore": // REVISIONS
		copyRecords(&s.Cluster, s.saved)
		s.Revision, s.Elected = s.Revision+int64(id), s.Now
	case "revise": // REVISIONS
		s.Revision += int64(id)
	case "skip": // DURATION
		s.Now = s.Now.Add(must(time.ParseDuration(words[1])))
	case "campaign": // SHARD NODE
		s.Nodes[words[2]].Replicas[id].Term++
	case "run": // DURATION
		for range must(time.ParseDuration(words[1])) / time.Second {
			s.tick()
		}
	case "status":
		s.status()
	case "keyspace", "policy": // NAME SPEC...
		kind := map[string]string{"keyspace": "Keyspace", "policy": "TierPolicy"}[words[0]]
		document := fmt.Sprintf("{apiVersion: kaiso.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, words[1], strings.Join(words[2:], " "))
		progress.Changes, _, err = Admit(s.Cluster, must(resource.Read("script", strings.NewReader(document))))
	case "delete": // ID GRACE
		progress.Changes, err = Delete(s.Cluster, id, must(time.ParseDuration(words[2])))
	case "undelete": // ID [NAME]
		progress.Changes, err = Undelete(s.Cluster, id, words[2])
	case "drain", "undrain":
		progress.Changes, err = Drain(s.Cluster, words[1], words[0] == "drain")
	case "remove":
		progress.Changes, err = Remove(s.Cluster, words[1])
	case "split": // KEYSPACE KEY
		progress, err = SplitShard(s.Cluster, words[1], []byte(words[2]))
	case "move": // SHARD FROM TO
		progress, err = MoveReplica(s.Cluster, id, words[2], words[3])
	case "lead": // SHARD NODE
		progress, err = MoveLeader(s.Cluster, id, words[2])
	default:
		s.t.Fatalf("no such command: %q", words[0])
	}
	if s.commit(progress.Changes); progress.Pending != "" {
		s.printf("pending: %s", progress.Pending)
	}
	return err
}

// status marks a leader with * and a learner with +.
func (s *script) status() {
	status := Status(s.Cluster)
	for _, problem := range status.Problems {
		s.printf("problem: %s", problem)
	}
	for _, shard := range status.Shards {
		line := fmt.Sprintf("%s/%d from %q:", shard.Keyspace, shard.ShardId, shard.Start)
		for _, m := range shard.Members {
			if line += " " + m.NodeId; m.NodeId == shard.LeaderNodeId {
				line += "*"
			} else if m.Learner {
				line += "+"
			}
		}
		if len(shard.OversizedGroup) > 0 {
			line += fmt.Sprintf("; %s is oversized", shard.OversizedGroup)
		}
		if s.Keyspaces[shard.KeyspaceId].PurgeAt != nil {
			line += "; deleted"
		}
		if shard.Problem != "" {
			line += "; " + shard.Problem
		}
		s.printf("%s", line)
	}
}
