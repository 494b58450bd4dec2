package api

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (r *rig) problems() (problems []string) {
	for _, report := range r.shards.Report() {
		if report.Problem != "" {
			problems = append(problems, report.Problem)
		}
	}
	return problems
}

func TestRoutesComeFromDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.restart()
	client := kaisov1.NewRouteServiceClient(r.connection)
	routes := must(client.GetRoutes(r.ctx, &kaisov1.GetRoutesRequest{Keyspace: "split"}))
	r.equal([]any{routes.ClusterId, len(routes.Keyspace.Shards), routes.Nodes[0].Endpoint, routes.Nodes[1].Endpoint},
		[]any{"cluster", 3, r.connection.Target(), remoteEndpoint})
	r.equal(must(client.GetRoutes(r.ctx, &kaisov1.GetRoutesRequest{})).Keyspace == nil, true)
	e := r.refused("UNKNOWN_KEYSPACE", errorOf(client.GetRoutes(r.ctx, &kaisov1.GetRoutesRequest{Keyspace: "spilt"})))
	r.contains(e.Message, `"spilt"`, "default, fleeting, hashed, remote, split", "kaiso apply")
}

func TestWrongRoutesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	put := func(keyspace string, keyspaceID, shardID, epoch uint64) error {
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Keyspace: keyspace, Key: k,
			Route: &kaisov1.Route{KeyspaceId: keyspaceID, ShardId: shardID, Epoch: epoch}}))
	}
	for _, err := range []error{put("split", 9, 3, 1), put("split", 1, 1, 1), put("split", 2, 2, 1)} {
		r.equal(r.refused("WRONG_SHARD", err).Retry, "RETRY_AFTER_NEW_ROUTES")
	}
	r.ok(put("split", 2, 3, 1))
	r.ok(put("split", 2, 3, 7))
	e := r.refused("WRONG_SHARD", errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Keyspace: "remote", Key: k})))
	r.equal(e.LeaderEndpoint, remoteEndpoint)
}

func TestADamagedShardIsRefusedAndTheOthersServe(t *testing.T) {
	t.Parallel()
	label := func(node *store.Node) string {
		labels := must(node.Instances())
		return labels[slices.IndexFunc(labels, func(label string) bool { return strings.HasPrefix(label, "shard-1-") })]
	}
	overwriteState := func(change func(*store.Writes)) func(*rig, *store.Node) {
		return func(r *rig, node *store.Node) {
			instance := must(node.OpenInstance(label(node)))
			defer instance.Close()
			var writes store.Writes
			change(&writes)
			r.ok(instance.Apply(&writes, 0))
			r.ok(instance.Flush())
		}
	}
	for cause, damage := range map[string]func(*rig, *store.Node){
		"is gone":                 func(r *rig, node *store.Node) { r.ok(node.DropInstance(label(node))) },
		"run a newer kaiso-agent": overwriteState(func(w *store.Writes) { w.Put(store.State, []byte("m"), []byte{2}, store.Header{}) }),
		"read the shard's state":  overwriteState(func(w *store.Writes) { w.Delete(store.State, []byte("m")) }),
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t)
			r.put("split", "k", "kept", nil)
			r.stop()
			node := must(store.Open(r.storage))
			damage(r, node)
			node.Close()
			r.start()
			r.ok(r.shards.Assign(r.assignment()))
			r.contains(r.refused("UNAVAILABLE", errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k}))).Message, cause)
			r.equal(len(r.problems()), 1)
			r.equal(string(r.entry("split", "k").Value), "kept")
		})
	}
}

func TestFeaturesOfALaterReleaseAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	assignment := r.assignment()
	for i, keyspace := range []*kaisov1.KeyspaceAssignment{assignment.Keyspaces[0], assignment.Keyspaces[2]} {
		shard := keyspace.Shards[0].Shard
		keyspace.Routes.Id, shard.KeyspaceId, shard.ShardId = uint64(100+i), uint64(100+i), uint64(100+i)
	}
	assignment.Keyspaces[0].Engine = "btree"
	assignment.Keyspaces[2].Routes.Partitioning = 77
	r.ok(r.shards.Assign(assignment))
	r.eventually("both shards to fail", func() bool { return len(r.problems()) == 2 })
	r.contains(fmt.Sprint(r.problems()), "btree", "77")
	r.contains(r.refused("UNAVAILABLE", errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k}))).Message, "btree")
}

func TestAFullNodeReadsAndDeletesAndWritesComeBack(t *testing.T) {
	t.Parallel()
	r := newRigOf(t, 256<<20)
	r.put("", "fleeting", "v", ttl(time.Second))
	r.put("", "doomed", "v", nil)
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	filler := must(r.node.OpenOrCreateInstance("filler", store.LSM))
	fillers := 0
	fill := func() {
		for ; !r.node.Health().Full; fillers++ {
			var writes store.Writes
			writes.Put(store.Data, fmt.Appendf(nil, "%06d", fillers), noise, store.Header{})
			r.ok(filler.Apply(&writes, 0))
			r.ok(filler.Flush())
		}
	}

	var sequence uint64
	write := func() error {
		count, err := r.count(writeID(1, sequence, sequence))
		if err == nil {
			r.equal(count, sequence)
		}
		return err
	}
	var err error
	for err == nil {
		fill() // A compaction may make room again before the host has noticed.
		sequence++
		err = write()
	}
	r.equal(r.refused("NO_SPACE", err).Outcome, "OUTCOME_NOT_APPLIED")
	r.advance(time.Second)
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: []byte("doomed")})))
	r.equal([]string{r.value("fleeting"), r.value("doomed")}, []string{absent, absent})

	filler.Close()
	r.ok(r.node.DropInstance("filler"))
	for err = write(); err != nil; err = write() {
		r.refused("NO_SPACE", err)
		time.Sleep(20 * time.Millisecond)
	}
	r.restart()
	r.equal(r.value("k"), fmt.Sprint(sequence))
}
