package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Changed figures are published every reportEvery, and news at once, but never twice in minReportGap.
	reportEvery  = time.Second
	minReportGap = 100 * time.Millisecond
	// Every node answers each assignment, so those answers wait this much for each node of the cluster.
	answerGapPerNode = time.Millisecond
)

var errUnregistered = errors.New("the node's registration was removed or replaced")

// stayRegistered registers the node and publishes its reports for as long as that stands.
func (l *link) stayRegistered(ctx context.Context, lease clientv3.LeaseID) error {
	p, err := l.register(ctx, lease)
	if err != nil {
		return err
	}
	var answer <-chan time.Time
	for ticks := time.Tick(reportEvery); ; {
		whole := true
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticks:
		case <-answer:
			answer = nil
		case <-l.Shards.Changed():
			whole = false
		case <-l.news:
			if answer == nil {
				answer = time.After(l.answerGap() - time.Since(p.reportedAt))
			}
			continue
		}
		time.Sleep(minReportGap - time.Since(p.wroteAt))
		if err := p.publish(ctx, whole); errors.Is(err, errUnregistered) {
			return err
		} else if err != nil && ctx.Err() == nil {
			// A slow or full etcd is no reason to give up a lease that still holds.
			l.Log.Warn("could not publish the node's report", "error", err)
		}
	}
}

func (l *link) answerGap() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(l.clusterNodes) * answerGapPerNode
}

// register makes the node present last, so that what a former run reported never passes for this one's.
func (l *link) register(ctx context.Context, lease clientv3.LeaseID) (*publisher, error) {
	planKey, nodeKey, presenceKey := etcdschema.NodePlans.Key(l.nodeID), etcdschema.Nodes.Key(l.nodeID), etcdschema.Presences.Key(l.nodeID)
	plan, err := etcdschema.List(ctx, l.client, string(planKey))
	if err != nil {
		return nil, err
	}
	snapshot, err := etcdschema.List(ctx, l.client, string(etcdschema.Cluster))
	if err != nil {
		return nil, err
	}
	cluster := etcdschema.Cluster.In(snapshot)
	if cluster == nil {
		return nil, cmp.Or(snapshot.Entry(string(etcdschema.Cluster)).Unreadable,
			errors.New("etcd holds no cluster yet: kaiso-controller creates one when it starts"))
	}
	if err := cmp.Or(plan.Entry(string(planKey)).Unreadable, l.admit(cluster, planKey.In(plan))); err != nil {
		return nil, err
	}

	// A removal changes the node's plan, so it cannot be undone by these writes.
	p := &publisher{link: l, registered: unchanged(plan.Entry(string(planKey)).Modified, string(planKey))}
	if err := p.publish(ctx, true); err != nil {
		return nil, err
	}
	node := &kaisov1.NodeRecord{
		NodeId: l.nodeID, Name: clip(cmp.Or(l.Name, l.nodeID)), Endpoint: l.Endpoint, Zone: l.Zone, Labels: l.Labels,
	}
	revision, err := p.commit(ctx, nodeKey.Put(node), presenceKey.Put(&kaisov1.Presence{Since: timestamppb.Now()}, clientv3.WithLease(lease)))
	if err != nil {
		return nil, err
	}
	p.registered = unchanged(revision, string(nodeKey), string(presenceKey))
	l.Log.Info("registered", "cluster", cluster.GetClusterId(), "node", l.nodeID)
	return p, nil
}

func unchanged(revision int64, keys ...string) (conditions []clientv3.Cmp) {
	for _, key := range keys {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), "=", revision))
	}
	return conditions
}
