package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/node-agent/publish"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	zones            = 3
	answerGapPerNode = 5 * time.Millisecond
)

// agent is to etcd what a real one is: it has its own connection, lease and watches, and
// publishes with the same code. It has no storage, and makes its figures up.
type agent struct {
	*world
	record            *kaisov1.NodeRecord
	clusterNodes      int
	random            *rand.Rand
	scheme            atomic.Pointer[kaisov1.Scheme]
	changed, answered chan struct{}
	shards            map[uint64]bool // Under the world's lock.
}

func (w *world) addAgent(i, clusterNodes int) *agent {
	a := &agent{
		world: w, clusterNodes: clusterNodes, random: rand.New(rand.NewPCG(1, uint64(i))),
		changed: make(chan struct{}, 1), answered: make(chan struct{}, 1), shards: map[uint64]bool{},
		record: &kaisov1.NodeRecord{
			NodeId: fmt.Sprintf("%032x", i+1), Name: fmt.Sprint("agent-", i+1), Zone: fmt.Sprint("zone-", i%zones),
			Endpoint: fmt.Sprintf("agent-%d.invalid:7400", i+1),
		},
	}
	a.scheme.Store(localScheme)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.agents[a.record.NodeId] = a
	return a
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (a *agent) hold(shardID uint64, held bool) {
	if a.shards[shardID] = true; !held {
		delete(a.shards, shardID)
	}
	signal(a.changed)
}

// run closes the client when ctx ends.
func (a *agent) run(ctx context.Context, client *clientv3.Client) {
	defer client.Close()
	var watchers sync.WaitGroup
	defer watchers.Wait()
	key, schemes := etcdschema.Schemes.Key(a.record.NodeId), etcdschema.NewMirror()
	watchers.Go(func() { schemes.Follow(ctx, client, string(key)) })
	watchers.Go(func() {
		etcdschema.NewMirror().Follow(ctx, client, string(etcdschema.ProfileOrders.Key(a.record.NodeId)))
	})
	watchers.Go(func() {
		_, _ = schemes.Await(ctx, func(s etcdschema.Snapshot) bool { // It ends with ctx.
			if scheme := key.In(s); scheme != nil {
				a.take(scheme)
			}
			return false
		})
	})
	watchers.Go(func() {
		select {
		case <-a.founded:
			var last time.Time
			for range client.Watch(ctx, etcdschema.Assigned, clientv3.WithPrefix()) {
				// Answering more often would cost this machine the work of a fleet's, and bring etcd no more writes.
				if time.Since(last) >= time.Duration(a.clusterNodes)*answerGapPerNode {
					last = time.Now()
					signal(a.answered)
				}
			}
		case <-ctx.Done():
		}
	})
	log := slog.New(slog.DiscardHandler)
	node := publish.Node{
		Record: a.record, Report: a.report, Replicas: a.replicas, Changed: a.changed, Answered: a.answered, Log: log,
		ClusterNodes: func() int { return a.clusterNodes },
		Admit:        func(*kaisov1.ClusterRecord, *kaisov1.NodePlan) error { return nil },
	}
	etcdschema.KeepLeased(ctx, client, log, func(ctx context.Context, lease clientv3.LeaseID) error {
		a.registrations.Add(1)
		return node.StayRegistered(ctx, client, lease)
	})
}

func (a *agent) take(scheme *kaisov1.Scheme) {
	a.scheme.Store(scheme)
	if scheme.MigrationBytesPerSecond > a.highestRate.Load() {
		a.highestRate.Store(scheme.MigrationBytesPerSecond)
	}
	signal(a.answered)
}
