package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var (
	errDeposed = errors.New("this controller's entry in the election is gone")
	errRefused = errors.New("etcd refused the write: this controller no longer leads, or the record has just changed")
)

// term is one controller's time as the leader.
type term struct {
	*controller
	mirror *etcdschema.Mirror
	// The term lasts while the key candidacy exists with the creation revision elected.
	candidacy string
	elected   int64
	tenure    tenure
	over      <-chan struct{}
	// deciding makes each decision see the one before it.
	deciding sync.Mutex
	// failure is why the last round failed, for status.
	failure atomic.Pointer[string]
	// known is the latest result of clusterIn.
	known  atomic.Pointer[reading]
	advice atomic.Pointer[rollout.Advice]
	grants atomic.Pointer[knownGrants]
	rounds roundTimes
}

// stand enters the election, which the oldest entry wins, and leads once it has won.
func (c *controller) stand(ctx context.Context, lease clientv3.LeaseID) error {
	key := etcdschema.Candidates.Key(fmt.Sprintf("%x", lease))
	entered, err := etcdschema.Commit(ctx, c.client, nil, key.Put(&kaisov1.Candidate{Endpoint: c.Endpoint}, clientv3.WithLease(lease)))
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	t := &term{controller: c, mirror: etcdschema.NewMirror(), candidacy: string(key), elected: entered, over: ctx.Done()}
	helpers.Go(func() { t.mirror.Follow(ctx, c.client, etcdschema.Root) })
	helpers.Go(func() {
		if _, err := t.mirror.Await(ctx, t.deposed); err == nil {
			end(errDeposed)
		}
	})

	c.Log.Info("standing for election")
	if err := t.mirror.AwaitRevision(ctx, entered); err != nil {
		return err
	}
	c.standing.Store(t)
	defer c.standing.Store(nil)
	// A mirror that shows the last leader's entry gone also shows all that it wrote.
	if _, err := t.mirror.Await(ctx, t.won); err != nil {
		return err
	}
	c.Log.Info("leading")
	if c.KeepHistory > 0 {
		helpers.Go(func() { t.compactHistory(ctx) })
	}
	defer c.leading.Store(nil)
	return t.lead(ctx)
}

func (t *term) deposed(s etcdschema.Snapshot) bool {
	return s.Revision >= t.elected && s.Entry(t.candidacy).Created != t.elected
}

func (t *term) won(s etcdschema.Snapshot) bool {
	for _, entry := range s.Under(string(etcdschema.Candidates)) {
		if entry.Created < t.elected {
			return false
		}
	}
	return s.Entry(t.candidacy).Created == t.elected
}

// A decision turns the records into writes.
type decision func(etcdschema.Snapshot) ([]clientv3.Op, error)

// decide writes what a decision makes of the latest records, in one transaction. It fails
// unless this controller still leads and its own records are as the decision saw them.
// On success the mirror shows the writes.
func (t *term) decide(ctx context.Context, decide decision) error {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	snapshot, _ := t.mirror.Snapshot()
	if err := checkPlannable(snapshot); err != nil {
		return err
	}
	writes, err := decide(snapshot)
	if err != nil || len(writes) == 0 {
		return err
	}
	conditions := []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(t.candidacy), "=", t.elected)}
	for _, write := range writes {
		if key := string(write.KeyBytes()); guards(key) {
			conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), "=", snapshot.Entry(key).Modified))
		}
	}
	revision, err := etcdschema.Commit(ctx, t.client, conditions, writes...)
	if err != nil {
		return err
	}
	if revision == 0 {
		return errRefused
	}
	ctx, cancel := context.WithTimeout(ctx, etcdschema.CallTimeout)
	defer cancel()
	return t.mirror.AwaitRevision(ctx, revision)
}

// guards tells whether a write must find its record unchanged. Two records stand for all others under their prefixes.
func guards(key string) bool {
	return key == string(etcdschema.Cluster) || key == string(etcdschema.SchemeControl) ||
		etcdschema.IsDecision(key) && !strings.HasPrefix(key, etcdschema.Assigned) && !strings.HasPrefix(key, etcdschema.Tuned)
}

// checkPlannable refuses to plan without a record that exists, which could hand a name or an ID out again.
func checkPlannable(s etcdschema.Snapshot) error {
	if errs := s.Unreadable(etcdschema.IsDecision); len(errs) > 0 {
		return errs[0]
	}
	record := etcdschema.Cluster.In(s)
	if record == nil && len(etcdschema.Keyspaces.In(s))+len(etcdschema.NodePlans.In(s)) > 0 {
		return fmt.Errorf("the record %q is missing from etcd: restore it from a snapshot of etcd", etcdschema.Cluster)
	}
	if record.GetFeatureLevel() > features.Supported {
		return fmt.Errorf("the cluster is at feature level %d, and this controller supports up to %d: upgrade it", record.FeatureLevel, features.Supported)
	}
	return nil
}
