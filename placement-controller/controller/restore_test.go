package controller

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// restored returns another etcd, made of a snapshot in the way that docs/control.md gives.
func restored(t *testing.T, etcd *etcdtest.Etcd) *etcdtest.Etcd {
	t.Helper()
	dir, manager := t.TempDir(), snapshot.NewV3(zap.NewNop())
	path := filepath.Join(dir, "snapshot")
	if _, err := manager.Save(t.Context(), clientv3.Config{Endpoints: []string{etcd.Endpoint}, Logger: zap.NewNop()}, path); err != nil {
		t.Fatal(err)
	}
	if err := manager.Restore(snapshot.RestoreConfig{
		SnapshotPath: path, OutputDataDir: filepath.Join(dir, "etcd"), RevisionBump: 1_000_000_000, MarkCompacted: true,
		Name: embed.DefaultName, PeerURLs: []string{embed.DefaultInitialAdvertisePeerURLs},
		InitialCluster: embed.DefaultName + "=" + embed.DefaultInitialAdvertisePeerURLs,
	}); err != nil {
		t.Fatal(err)
	}
	return etcdtest.StartIn(t, dir)
}

func TestRestoreFromASnapshot(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	create := func(name string) {
		t.Helper()
		keyspace := resource.OfKeyspace(&kaisov1.Keyspace{Name: name})
		// With no node to found it on, the call would wait.
		ctx, cancel := context.WithCancel(t.Context())
		var call sync.WaitGroup
		defer call.Wait()
		defer cancel()
		call.Go(func() { _, _ = c.Apply(ctx, &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{keyspace}}) })
		c.awaitStatus(t, etcd, "keyspace "+name+" has no shards")
	}
	c.awaitStatus(t, etcd, "")
	create("deleted")
	create("waiting")
	c.stop()
	const grace = 24 * time.Hour
	etcd.Write(etcdschema.Keyspaces.ID(1).Put(&kaisov1.KeyspaceRecord{
		Id: 1, Keyspace: &kaisov1.Keyspace{Name: "deleted"}, Grace: durationpb.New(grace), PurgeAt: timestamppb.New(time.Now().Add(-grace)),
	}))

	etcd = restored(t, etcd)
	c = start(t, etcd, 0)
	c.awaitStatus(t, etcd, "keyspace waiting has no shards: etcd was restored")
	etcd.Await("a new grace period", func(s etcdschema.Snapshot) bool {
		return time.Until(etcdschema.Keyspaces.ID(1).In(s).PurgeAt.AsTime()) > grace/2
	})

	// A node comes back that has joined, and founded a shard, since the snapshot.
	shard := &kaisov1.ShardDescriptor{KeyspaceId: 2, ShardId: 7, Epoch: 3, Members: []*kaisov1.Member{{ReplicaId: 1, NodeId: "n"}}}
	etcd.Write(etcdschema.Nodes.Key("n").Put(&kaisov1.NodeRecord{NodeId: "n"}),
		etcdschema.Reports.Key("n").Put(&kaisov1.NodeReport{AssignmentVersion: 90}),
		etcdschema.Replicas.Of("n").ID(7).Put(&kaisov1.ShardReport{Shard: shard, ReplicaId: 1}))
	etcd.Await("its shard, in an assignment that it accepts", func(s etcdschema.Snapshot) bool {
		return etcdschema.Shards.ID(7).In(s) != nil && etcdschema.Cluster.In(s).AssignmentVersion > 90
	})
	create("new")
	if id := c.awaitStatus(t, etcd, "").Keyspaces[1].Id; id < 1_000_000 {
		t.Errorf("the ID %d may have been given after the snapshot", id)
	}
}
