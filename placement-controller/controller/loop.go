package controller

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// minRoundGap lets one round answer many reports. So does a rest twice as long as the last round.
	minRoundGap = 50 * time.Millisecond
	// maxRoundGap is for what depends on the clock alone.
	maxRoundGap = time.Second
	roundMemory = 5 * time.Second
	// maxWrites is below etcd's limit on a transaction. Each write brings another round.
	maxWrites = 100
)

// lead plans a round whenever a record changes, until the term ends.
func (t *term) lead(ctx context.Context) error {
	for ctx.Err() == nil {
		_, changed := t.mirror.Snapshot()
		began := time.Now()
		err := t.round(ctx)
		took := time.Since(began)
		t.rounds.note(took)
		t.leading.Store(t)
		if err != nil && ctx.Err() == nil {
			if last := t.failure.Swap(new(err.Error())); last == nil || *last != err.Error() {
				t.Log.Error("planning failed; trying again", "error", err)
			}
			etcdschema.Pause(ctx)
			continue
		}
		t.failure.Store(nil)
		time.Sleep(min(max(minRoundGap, 2*took), maxRoundGap))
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
		createCluster, t.always(plan.Nodes), t.always(plan.Follow), t.always(announce), t.endSwap, t.planned(t.createDefaultKeyspace),
		t.always(plan.Found), t.always(plan.Steps), t.always(t.planScrubs), t.always(plan.Purge), t.always(plan.Quotas), t.rollOut, retireProfileOrders,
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

// roundTimes remembers the longest round of the last one or two roundMemory.
type roundTimes struct {
	mu             sync.Mutex
	since          time.Time
	recent, before time.Duration
}

func (r *roundTimes) note(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= roundMemory {
		r.since, r.recent, r.before = time.Now(), 0, r.recent
	}
	r.recent = max(r.recent, took)
}

func (r *roundTimes) longest() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.recent, r.before)
}
