package control

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	"kaiso.dev/kaiso/node-agent/store"
	"kaiso.dev/kaiso/placement-controller/controller"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// node is a linked node with real storage, which remembers its assignment and reports what it is told to.
type node struct {
	id       string
	etcd     *etcdtest.Etcd
	relay    *relay
	assigned atomic.Pointer[kaisov1.Assignment]
	assigns  atomic.Int64
	changed  chan struct{}
	// run starts the link again, and returns what becomes of it.
	run   func() <-chan error
	ended <-chan error

	mu       sync.Mutex
	replicas []*kaisov1.ShardReport
	sickness string
}

func (n *node) Assign(assignment *kaisov1.Assignment) error {
	n.assigned.Store(assignment)
	n.assigns.Add(1)
	return nil
}

func (n *node) Report() []*kaisov1.ShardReport {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.replicas
}

func (n *node) Sickness() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sickness
}

func (*node) LastIDs() (keyspaceID, shardID uint64) { return 3, 9 }

func (n *node) Changed() <-chan struct{} { return n.changed }

func (n *node) become(sickness string, replicas ...*kaisov1.ShardReport) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sickness, n.replicas = sickness, replicas
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

func startNode(t *testing.T, etcd *etcdtest.Etcd) *node {
	t.Helper()
	config := store.Config{SkipProfiling: true}
	for _, name := range []string{"fast", "slow"} {
		config.Tiers = append(config.Tiers, store.Tier{
			Name: name, AllowVolatile: true, Devices: []store.Device{{Path: t.TempDir(), CapacityBytes: 1 << 30}},
		})
	}
	storage, err := store.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(storage.Close)
	identity, err := storage.Identity()
	if err != nil {
		t.Fatal(err)
	}
	n := &node{id: identity.NodeID, etcd: etcd, relay: startRelay(t, etcd.Endpoint), changed: make(chan struct{}, 1)}
	n.run = func() <-chan error {
		ended := make(chan error, 1)
		etcd.Go(func(ctx context.Context) error {
			ended <- Run(ctx, Options{
				EtcdEndpoints: []string{n.relay.Addr().String()}, Endpoint: "127.0.0.1:1", Storage: storage, Shards: n,
				Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
			})
			return nil
		})
		return ended
	}
	n.ended = n.run()
	return n
}

// startWithoutController leaves the test to play the controller.
func startWithoutController(t *testing.T) (*node, *kaisov1.Scheme) {
	t.Helper()
	t.Parallel()
	etcd := etcdtest.Start(t)
	etcd.Write(ours(1))
	n := startNode(t, etcd)
	return n, n.awaitReport("a first report", func(*kaisov1.NodeReport) bool { return true }).Storage.ProposedScheme
}

func (n *node) awaitReport(what string, done func(*kaisov1.NodeReport) bool) *kaisov1.NodeReport {
	key := etcdschema.Reports.Key(n.id)
	return key.In(n.etcd.Await(what, func(s etcdschema.Snapshot) bool { return key.In(s) != nil && done(key.In(s)) }))
}

func (n *node) awaitProblem(text string) *kaisov1.NodeReport {
	return n.awaitReport(text, func(r *kaisov1.NodeReport) bool { return strings.Contains(strings.Join(r.Problems, "\n"), text) })
}

func (n *node) push(scheme *kaisov1.Scheme, version uint64, lastLevel string) clientv3.Op {
	scheme.Version, scheme.Levels[6].Tier = version, lastLevel
	return etcdschema.Schemes.Key(n.id).Put(scheme)
}

func startController(t *testing.T, etcd *etcdtest.Etcd) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	etcd.Go(func(ctx context.Context) error {
		return controller.Run(ctx, listener, controller.Options{
			EtcdEndpoints: []string{etcd.Endpoint}, Endpoint: listener.Addr().String(), Log: slog.New(slog.DiscardHandler),
			CreateDefaultKeyspace: true, DefaultReplicas: 3, RepairAfter: time.Nanosecond,
		})
	})
}

func ours(version uint64) clientv3.Op {
	return etcdschema.Cluster.Put(&kaisov1.ClusterRecord{ClusterId: "ours", AssignmentVersion: version})
}

func (n *node) awaitVersion(version uint64) *kaisov1.Assignment {
	n.awaitReport("an assignment", func(r *kaisov1.NodeReport) bool { return r.AssignmentVersion == version && len(r.Problems) == 0 })
	return n.assigned.Load()
}
