package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestShardsSplitBySize(t *testing.T) {
	for _, partitioning := range []string{"range", "hash"} {
		t.Run(partitioning, func(t *testing.T) {
			f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3, split: {size: 512KiB}, partitioning: "+partitioning)
			eventually(t, "four shards", func() bool { return len(f.Shards("k")) >= 4 })
			f.verify()
		})
	}
}

func TestGroupThatIsTooBigIsShownAndNotCut(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 1}, "groups: {delimiter: '-', fields: 1}, split: {size: 128KiB}")
	eventually(t, "status to show the group", func() bool {
		return strings.Contains(f.kaiso("status").exits(0), `the group at "key-" is too big to split`)
	})
	f.kaiso("shard", "split", "key-5", "--keyspace", "k").exits(0)
	if shards := f.Shards("k"); len(shards) != 2 || !bytes.Equal(shards[1].Start, []byte("key-")) {
		t.Errorf("the shards are %v", shards)
	}
	f.verify()
}

func TestKeyspaceWaitsForItsNodes(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 2}, "")
	requireTexts(t, f.apply("Keyspace", "wide", "replicas: 3, partitioning: hash, initialShards: 24").exits(0, "it waits for nodes"), "created")
	requireTexts(t, f.kaiso("status").exits(0), "keyspace wide has no shards", "needs 3")
	f.join()
	if shards := f.AwaitShards("wide", 3); len(shards) != 24 {
		t.Fatalf("it has %d shards", len(shards))
	}
	f.kaiso("put", "a", "b", "--keyspace", "wide").exits(0)
	requireTexts(t, f.kaiso("status").exits(0), "of 25 shards serve with nothing to note")
}

func TestDeleteAndUndelete(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3")
	f.writes.stop()
	requireTexts(t, f.kaiso("keyspace", "delete", "k").exits(0), "keyspace/k deleted")
	requireTexts(t, f.kaiso("keyspace", "list").exits(0), "deleted, to be purged at")
	eventually(t, "calls to be refused", func() bool { return f.kaiso("get", "key-0-0", "--keyspace", "k").wait() == 2 })

	requireTexts(t, f.apply("Keyspace", "k", "replicas: 3").exits(0), "keyspace/k created")
	f.kaiso("get", "key-0-0", "--keyspace", "k").exits(1)
	f.kaiso("keyspace", "undelete", "k").exits(2, "--as")
	f.kaiso("keyspace", "delete", "k", "--grace", "0").exits(2, "--id")
	for _, agent := range f.Agents {
		agent.Kill()
	}
	f.Start()
	requireTexts(t, f.kaiso("keyspace", "undelete", "k", "--as", "old").exits(0), "keyspace/old undeleted")
	f.writes.verify(f.Keyspace("old"))

	f.kaiso("keyspace", "delete", "old", "--grace", "1s").exits(0)
	eventually(t, "the purge", func() bool { return len(etcdschema.Replicas.In(f.records())) == 3 })
	f.kaiso("keyspace", "undelete", "old").exits(2, "purged")
	if slices.ContainsFunc(f.Status().Keyspaces, func(k *kaisov1.KeyspaceRecord) bool { return k.Keyspace.Name == "old" }) {
		t.Error("it is still listed")
	}
}

func TestPoliciesAndFeatureLevels(t *testing.T) {
	d := newDev(t).up()
	d.apply("TierPolicy", "pins", pinned("slow")).exits(0)
	requireTexts(t, d.kaiso("policy", "delete", "pins").exits(0), "tierpolicy/pins deleted")
	d.kaiso("policy", "delete", "pins").exits(2, `no policy has the name "pins"`)
	eventually(t, "the local rule", func() bool { return !strings.Contains(d.kaiso("status").exits(0), "pins") })

	requireTexts(t, d.kaiso("feature-level").exits(0), fmt.Sprint("The feature level is ", features.Supported), "agent-1")
	d.kaiso("feature-level", "raise", fmt.Sprint(features.Supported)).exits(0)
	d.kaiso("feature-level", "raise", fmt.Sprint(features.Supported+1)).exits(2, "upgrade it first")
	d.kaiso("feature-level", "raise", "next").exits(2, "must be a number")
	d.kaiso("node", "dran", "agent-1").exits(2, "dran")
	d.kaiso("node", "drain").exits(2, "usage: kaiso node drain NODE")
	d.kaiso("keyspace", "delete", "default", "--grace", "-1s").exits(2, "give 0 to a year")
	d.kaiso("shard", "split", "").exits(2, "the key has 0 bytes")
	d.kaiso("shard", "lead", "99", "agent-1").exits(2, "no shard has the ID 99")
}
