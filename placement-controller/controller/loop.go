package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// minRoundGap lets one round answer many reports.
	minRoundGap = 50 * time.Millisecond
	// maxRoundGap is for what depends on the clock alone.
	maxRoundGap = time.Second
	// maxWrites is below etcd's limit on a transaction. Each write brings another round.
	maxWrites = 100
)

// lead plans a round whenever a record changes, until the term ends.
func (t *term) lead(ctx context.Context) error {
	for ctx.Err() == nil {
		_, changed := t.mirror.Snapshot()
		err := t.round(ctx)
		t.leading.Store(t)
		if err != nil && ctx.Err() == nil {
			if last := t.failure.Swap(new(err.Error())); last == nil || *last != err.Error() {
				t.Log.Error("planning failed; trying again", "error", err)
			}
			etcdschema.Pause(ctx)
			continue
		}
		t.failure.Store(nil)
		time.Sleep(minRoundGap)
		select {
		case <-changed:
		case <-time.After(maxRoundGap):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (t *term) round(ctx context.Context) error {
	announce := func(c plan.Cluster) plan.Changes { return plan.Announce(c, t.Endpoint) }
	// Following comes before announcing, so that agents who are ahead of a restored etcd next see their own descriptors.
	for _, step := range []decision{
		createCluster, t.always(plan.Nodes), t.always(plan.Follow), t.always(announce), t.planned(t.createDefaultKeyspace),
		t.always(plan.Found), t.always(plan.Steps), t.always(plan.Purge), t.always(plan.Quotas), t.pushSchemes, retireProfileOrders,
	} {
		if err := t.decide(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func createCluster(s etcdschema.Snapshot) ([]clientv3.Op, error) {
	if etcdschema.Cluster.In(s) != nil {
		return nil, nil
	}
	record := &kaisov1.ClusterRecord{ClusterId: strings.ToLower(rand.Text()), FeatureLevel: features.Supported, AssignmentVersion: 1, Revision: s.Revision}
	return []clientv3.Op{etcdschema.Cluster.Put(record)}, nil
}

func (t *term) createDefaultKeyspace(c plan.Cluster) (changes plan.Changes, err error) {
	for _, record := range c.Keyspaces {
		if record.Keyspace.GetName() == routing.DefaultKeyspace {
			return changes, nil // Even a deleted one: that was somebody's wish.
		}
	}
	if t.CreateDefaultKeyspace {
		keyspace := &kaisov1.Keyspace{Name: routing.DefaultKeyspace, Replicas: t.DefaultReplicas}
		changes, _, err = plan.Admit(c, []*kaisov1.Resource{resource.OfKeyspace(keyspace)})
	}
	return changes, err
}

func (t *term) pushSchemes(s etcdschema.Snapshot) (writes []clientv3.Op, _ error) {
	cluster := t.clusterIn(s)
	for _, node := range cluster.SortedNodes() {
		if scheme := plan.Scheme(cluster, node); scheme != nil && len(writes) < maxWrites {
			t.Log.Info("pushing a scheme", "node", node.Name, "version", scheme.Version, "reason", scheme.Reason)
			writes = append(writes, etcdschema.Schemes.Key(node.NodeId).Put(scheme))
		}
	}
	return writes, nil
}

// compactHistory keeps reports, which are rewritten for ever, from filling etcd.
func (t *term) compactHistory(ctx context.Context) {
	for {
		old, _ := t.mirror.Snapshot()
		select {
		case <-ctx.Done():
			return
		case <-time.After(t.KeepHistory):
		}
		callCtx, cancel := context.WithTimeout(ctx, etcdschema.CallTimeout)
		_, err := t.client.Compact(callCtx, old.Revision)
		cancel()
		if err != nil && !errors.Is(err, rpctypes.ErrCompacted) && ctx.Err() == nil {
			t.Log.Warn("could not compact etcd's history", "error", err)
		}
	}
}
