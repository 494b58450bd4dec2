package api

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (r *rig) problems() (problems []string) {
	for _, report := range r.shards.Report() {
		if !report.Leading {
			problems = append(problems, report.Problem)
		}
	}
	return problems
}

func TestRoutesComeFromDisk(t *testing.T) {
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
	r := newRig(t)
	put := func(keyspace string, keyspaceID, shardID, epoch uint64) error {
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Keyspace: keyspace, Key: k,
			Route: &kaisov1.Route{KeyspaceId: keyspaceID, ShardId: shardID, Epoch: epoch}}))
	}
	for _, err := range []error{put("split", 9, 2, 1), put("split", 1, 1, 1), put("split", 2, 1, 1), put("split", 2, 2, 2)} {
		r.equal(r.refused("WRONG_SHARD", err).Retry, "RETRY_AFTER_NEW_ROUTES")
	}
	r.ok(put("split", 2, 2, 1))
	e := r.refused("WRONG_SHARD", errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Keyspace: "remote", Key: k})))
	r.equal(e.LeaderEndpoint, remoteEndpoint)
}

func TestAnAbsentAssignmentDeletesNothing(t *testing.T) {
	r := newRig(t)
	r.put("", "k", "kept", nil)
	r.ok(r.shards.Assign(&kaisov1.Assignment{Version: 2}))
	r.restart()
	r.refused("UNKNOWN_KEYSPACE", errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Key: k})))
	var held []string // The controller must not give these IDs out again.
	for _, report := range r.shards.Report() {
		held = append(held, fmt.Sprint(report.Shard.KeyspaceId, "/", report.Shard.ShardId, "/", report.Leading))
	}
	r.equal(held, "[1/1/false 2/1/false 2/2/false 2/3/false 3/1/false 5/1/false 5/2/false 5/3/false]")
	r.ok(r.shards.Assign(r.assignment()))
	r.equal([]any{r.value("k"), r.problems()}, "[kept []]")
}

func TestADamagedShardIsRefusedAndTheOthersServe(t *testing.T) {
	const label = "keyspace-1-shard-1"
	overwriteState := func(change func(*store.Writes)) func(*rig, *store.Node) {
		return func(r *rig, node *store.Node) {
			instance := must(node.OpenInstance(label))
			defer instance.Close()
			var writes store.Writes
			change(&writes)
			r.ok(instance.Apply(&writes, 0))
		}
	}
	for cause, damage := range map[string]func(*rig, *store.Node){
		"is gone":                 func(r *rig, node *store.Node) { r.ok(node.DropInstance(label)) },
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
	r := newRig(t)
	assignment := r.assignment()
	assignment.Keyspaces[0].Engine = "vlog"
	assignment.Keyspaces[2].Routes.Partitioning = 77
	replicated := assignment.Keyspaces[1].Routes.Shards[0]
	replicated.ReplicaNodeIds = append(replicated.ReplicaNodeIds, "other")
	r.ok(r.shards.Assign(assignment))
	r.contains(fmt.Sprint(r.problems()), "vlog", "77", "more than one replica")
}

func TestWritesComeBackAfterTheTiersWereFull(t *testing.T) {
	r := newRigOf(t, 96<<20)
	r.put("", "fleeting", "v", ttl(time.Second))
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	filler := must(r.node.OpenOrCreateInstance("filler"))
	for i, err := 0, error(nil); err == nil; i++ {
		var writes store.Writes
		writes.Put(store.Data, fmt.Append(nil, i), noise, store.Header{})
		err = filler.Apply(&writes, 0)
	}

	var sequence, version uint64
	write := func() error {
		response, err := r.Batch(r.ctx, &kaisov1.BatchRequest{WriteId: writeID(1, sequence, sequence), Writes: []*kaisov1.Write{
			{Kind: &kaisov1.Write_Increment{Increment: &kaisov1.IncrementRequest{Key: []byte("g/n"), Delta: 1}}},
			putStep(fmt.Sprint("g/", sequence), noise),
		}})
		if err == nil {
			r.equal([]any{response.Results[0].Counter, response.Results[0].Version > version}, []any{sequence, true})
			version = response.Results[1].Version
		}
		return err
	}
	var err error
	for err == nil {
		sequence++
		err = write()
	}
	r.equal(r.refused("NO_SPACE", err).Outcome, "OUTCOME_MAY_HAVE_APPLIED")
	r.advance(time.Second)
	r.equal(r.value("fleeting"), absent)

	filler.Close()
	r.ok(r.node.DropInstance("filler"))
	for err = write(); err != nil; err = write() {
		r.refused("NO_SPACE", err)
		time.Sleep(20 * time.Millisecond)
	}
	r.restart()
	r.equal(r.value("g/n"), fmt.Sprint(sequence))
}
