package etcdschema_test

import (
	"context"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestSnapshotsStayAsTheyWereAndShareWhatIsUnchanged(t *testing.T) {
	const shards = 12_000 // More than a page.
	etcd := etcdtest.Start(t)
	for first := uint64(0); first < shards; first += 4000 {
		var writes []clientv3.Op
		for id := range uint64(4000) {
			writes = append(writes, etcdschema.Shards.ID(first+id).Put(&kaisov1.ShardPlan{}))
		}
		if _, err := etcdschema.Commit(t.Context(), etcd.Client, nil, writes...); err != nil {
			t.Fatal(err)
		}
	}
	mirror := etcdschema.NewMirror()
	etcd.Go(func(ctx context.Context) error {
		mirror.Follow(ctx, etcd.Client, etcdschema.Root)
		return nil
	})
	after := func(writes ...clientv3.Op) etcdschema.Snapshot {
		revision := etcd.Write(writes...)
		snapshot, _ := mirror.Await(t.Context(), func(s etcdschema.Snapshot) bool { return s.Revision >= revision })
		return snapshot
	}
	all := func(string) bool { return true }
	a, b := etcdschema.Reports.Key("a"), etcdschema.Reports.Key("b")
	first := after(a.Put(&kaisov1.NodeReport{FeatureLevel: 1}), clientv3.OpPut(string(b), "damaged"))
	second := after(a.Put(&kaisov1.NodeReport{FeatureLevel: 2}), b.Delete())
	if a.In(first).FeatureLevel != 1 || a.In(second).FeatureLevel != 2 || len(first.Unreadable(all)) != 1 || len(second.Unreadable(all)) != 0 {
		t.Errorf("the reports are %v, and then %v", etcdschema.Reports.In(first), etcdschema.Reports.In(second))
	}
	if len(etcdschema.Shards.In(second)) != shards || !etcdschema.Shards.Unchanged(first, second) || etcdschema.Reports.Unchanged(first, second) {
		t.Errorf("%d shards are listed, or the wrong tables count as unchanged", len(etcdschema.Shards.In(second)))
	}
	if !after(a.Delete(), etcdschema.Shards.Delete()).Empty() {
		t.Error("something is left")
	}
}
