// Package publish keeps a node's registration and reports in etcd current, at a pace that suits the cluster's size.
package publish

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A node waits gapPerNode, for each node of the cluster, between two reports that are not urgent. So
	// etcd takes at most 100 of them a second, however large the cluster.
	gapPerNode = 10 * time.Millisecond
	minPeriod  = time.Second
	// Even what is urgent is not written twice in minGap.
	minGap = 100 * time.Millisecond
)

var errUnregistered = errors.New("the node's registration was removed or replaced")

// Node is what is published. Its functions are called one at a time.
type Node struct {
	Record *kaisov1.NodeRecord
	// Admit says why the node may not register. plan may be nil.
	Admit        func(cluster *kaisov1.ClusterRecord, plan *kaisov1.NodePlan) error
	Report       func() *kaisov1.NodeReport
	Replicas     func() []*kaisov1.ShardReport
	ClusterNodes func() int
	// Changed signals news of the replicas or of the node's health, and Answered that the node has acted on a record.
	Changed, Answered <-chan struct{}
	Log               *slog.Logger
}

func (n Node) gap() time.Duration { return time.Duration(n.ClusterNodes()) * gapPerNode }

// period is the time between two reports of figures.
func (n Node) period() time.Duration { return max(n.gap(), minPeriod) }

// StayRegistered registers the node and publishes its reports for as long as that stands.
func (n Node) StayRegistered(ctx context.Context, client *clientv3.Client, lease clientv3.LeaseID) error {
	p, err := n.register(ctx, client, lease)
	if err != nil {
		return err
	}
	var answer <-chan time.Time
	for tick := time.After(n.period()); ; {
		whole := false
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
			whole = true
		case <-answer:
			whole = true
		case <-n.Changed:
		case <-n.Answered:
			if answer == nil {
				answer = time.After(n.gap() - time.Since(p.reportedAt))
			}
		}
		time.Sleep(minGap - time.Since(p.wroteAt))
		if whole {
			tick, answer = time.After(n.period()), nil
		}
		if err := p.publish(ctx, whole); errors.Is(err, errUnregistered) {
			return err
		} else if err != nil && ctx.Err() == nil {
			// A slow or full etcd is no reason to give up a lease that still holds.
			n.Log.Warn("could not publish the node's report", "error", err)
		}
	}
}

// register makes the node present last, so that what a former run reported never passes for this one's.
func (n Node) register(ctx context.Context, client *clientv3.Client, lease clientv3.LeaseID) (*publisher, error) {
	id := n.Record.NodeId
	planKey, nodeKey, presenceKey := etcdschema.NodePlans.Key(id), etcdschema.Nodes.Key(id), etcdschema.Presences.Key(id)
	plan, err := etcdschema.List(ctx, client, string(planKey))
	if err != nil {
		return nil, err
	}
	snapshot, err := etcdschema.List(ctx, client, string(etcdschema.Cluster))
	if err != nil {
		return nil, err
	}
	cluster := etcdschema.Cluster.In(snapshot)
	if cluster == nil {
		return nil, cmp.Or(snapshot.Entry(string(etcdschema.Cluster)).Unreadable,
			errors.New("etcd holds no cluster yet: kaiso-controller creates one when it starts"))
	}
	if err := cmp.Or(plan.Entry(string(planKey)).Unreadable, n.Admit(cluster, planKey.In(plan))); err != nil {
		return nil, err
	}

	// A removal changes the node's plan, so it cannot be undone by these writes.
	p := &publisher{Node: n, client: client, registered: unchanged(plan.Entry(string(planKey)).Modified, string(planKey))}
	if err := p.publish(ctx, true); err != nil {
		return nil, err
	}
	revision, err := p.commit(ctx, nodeKey.Put(n.Record), presenceKey.Put(&kaisov1.Presence{Since: timestamppb.Now()}, clientv3.WithLease(lease)))
	if err != nil {
		return nil, err
	}
	p.registered = unchanged(revision, string(nodeKey), string(presenceKey))
	n.Log.Info("registered", "cluster", cluster.GetClusterId(), "node", id)
	return p, nil
}

func unchanged(revision int64, keys ...string) (conditions []clientv3.Cmp) {
	for _, key := range keys {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), "=", revision))
	}
	return conditions
}
