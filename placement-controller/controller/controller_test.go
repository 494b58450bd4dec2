package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type running struct {
	kaisov1.AdminServiceClient
	access   kaisov1.AccessServiceClient
	endpoint string
	stop     func()
}

func start(t *testing.T, etcd *etcdtest.Etcd, keepHistory time.Duration) running {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	options := Options{
		EtcdEndpoints: []string{etcd.Endpoint}, Endpoint: listener.Addr().String(), KeepHistory: keepHistory, RepairAfter: time.Hour,
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	connection, err := grpc.NewClient(options.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	stop := etcd.Go(func(ctx context.Context) error { return Run(ctx, listener, options) })
	return running{kaisov1.NewAdminServiceClient(connection), kaisov1.NewAccessServiceClient(connection), options.Endpoint, stop}
}

// awaitStatus waits until the controller leads and its problems include the text.
func (r running) awaitStatus(t *testing.T, etcd *etcdtest.Etcd, problem string) (response *kaisov1.GetStatusResponse) {
	t.Helper()
	etcd.Await("a status with "+problem, func(etcdschema.Snapshot) bool {
		response, _ = r.GetStatus(t.Context(), &kaisov1.GetStatusRequest{})
		return response != nil && strings.Contains(strings.Join(response.Problems, "\n"), problem)
	})
	return response
}

func policyRequest(name string) *kaisov1.ApplyRequest {
	return &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{resource.OfTierPolicy(&kaisov1.TierPolicy{Name: name})}}
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	first := start(t, etcd, 0)
	clusterID := first.awaitStatus(t, etcd, "").ClusterId
	second := start(t, etcd, 0)
	etcd.Await("two candidates", func(s etcdschema.Snapshot) bool { return len(etcdschema.Candidates.In(s)) == 2 })
	if _, err := second.Apply(t.Context(), policyRequest("refused")); status.Code(err) != codes.Unavailable {
		t.Errorf("the standby answered %v", err)
	}
	if _, err := first.Apply(t.Context(), policyRequest("kept")); err != nil {
		t.Fatal(err)
	}

	first.stop()
	if got := second.awaitStatus(t, etcd, ""); got.ClusterId != clusterID || len(got.Policies) != 1 {
		t.Errorf("the new leader shows %v", got)
	}
	etcd.Await("the new leader's address", func(s etcdschema.Snapshot) bool {
		return etcdschema.Cluster.In(s).ControllerEndpoint == second.endpoint
	})
}

func TestWritesAreFenced(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := &controller{client: etcd.Client, Options: Options{Log: slog.New(slog.DiscardHandler)}}
	etcd.Go(func(ctx context.Context) error {
		etcdschema.KeepLeased(ctx, c.client, c.Log, c.stand)
		return nil
	})
	etcd.Await("a leader", func(etcdschema.Snapshot) bool { return c.leading.Load() != nil })
	key := etcdschema.Policies.Key("p")
	for _, meanwhile := range []func(){
		func() { etcd.Write(key.Put(&kaisov1.TierPolicy{Name: "p"})) },
		etcd.RevokeLeases,
	} {
		err := c.leading.Load().decide(t.Context(), func(etcdschema.Snapshot) ([]clientv3.Op, error) {
			meanwhile()
			return []clientv3.Op{key.Put(&kaisov1.TierPolicy{Name: "p", Priority: 1})}, nil
		})
		if !errors.Is(err, errRefused) {
			t.Fatalf("a stale write got %v", err)
		}
		key = etcdschema.Policies.Key("q")
	}
}

func TestApplyChangesNothingUnlessAllIsGood(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	c.awaitStatus(t, etcd, "")
	bad := policyRequest("good")
	bad.Resources = append(bad.Resources, resource.OfKeyspace(&kaisov1.Keyspace{Name: "k", Replicas: 2}))
	if _, err := c.Apply(t.Context(), bad); status.Code(err) != codes.InvalidArgument {
		t.Errorf("two replicas: %v", err)
	}
	dry := policyRequest("good")
	dry.DryRun = true
	if response, err := c.Apply(t.Context(), dry); err != nil || response.Changes[0] != kaisov1.Change_CHANGE_CREATED {
		t.Errorf("dry run: %v, %v", response, err)
	}
	if got := c.awaitStatus(t, etcd, ""); len(got.Policies)+len(got.Keyspaces) > 0 {
		t.Errorf("stored: %v", got)
	}
}

func TestApplyWarnsOfFewerReplicas(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	etcd.Write(etcdschema.Cluster.Put(&kaisov1.ClusterRecord{ClusterId: "c"}),
		etcdschema.Keyspaces.ID(1).Put(&kaisov1.KeyspaceRecord{Id: 1, Keyspace: resource.WithDefaults(&kaisov1.Keyspace{Name: "k", Replicas: 3})}))
	etcd.Await("the keyspace", func(etcdschema.Snapshot) bool { return len(c.awaitStatus(t, etcd, "").Keyspaces) == 1 })
	for _, step := range []struct {
		replicas    uint32
		dry, warned bool
	}{{0, true, false}, {5, true, false}, {1, true, true}, {1, false, true}} {
		response, err := c.Apply(t.Context(), &kaisov1.ApplyRequest{
			DryRun: step.dry, Resources: []*kaisov1.Resource{resource.OfKeyspace(&kaisov1.Keyspace{Name: "k", Replicas: step.replicas})},
		})
		if err != nil || strings.Contains(fmt.Sprint(response.Warnings), "from 3 replicas down") != step.warned {
			t.Errorf("%+v: got %v, %v", step, response, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	newer, _ := proto.Marshal(&kaisov1.StoredRecord{FormatVersion: etcdschema.FormatVersion + 1})

	etcd.Write(clientv3.OpPut(string(etcdschema.Nodes.Key("n")), string(newer)), clientv3.OpPut(etcdschema.Root+"unheard-of", "x"))
	c.awaitStatus(t, etcd, `nodes/n" in etcd has format 2, and this program reads up to 1: upgrade it`)
	if _, err := c.Apply(t.Context(), policyRequest("p")); err != nil {
		t.Errorf("one newer agent stopped the controller: %v", err)
	}

	etcd.Write(clientv3.OpPut(string(etcdschema.Keyspaces.Key("k")), string(newer)))
	c.awaitStatus(t, etcd, "the controller cannot plan")
	if _, err := c.Apply(t.Context(), policyRequest("q")); err == nil || !strings.Contains(err.Error(), "upgrade it") {
		t.Errorf("the controller wrote past a record that it cannot read: %v", err)
	}
}

func TestNewerFeatureLevelStopsPlanning(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	if got := c.awaitStatus(t, etcd, "").FeatureLevel; got != features.Supported {
		t.Errorf("a new cluster is at feature level %d", got)
	}
	etcd.Write(etcdschema.Cluster.Put(&kaisov1.ClusterRecord{ClusterId: "c", FeatureLevel: features.Supported + 1}))
	c.awaitStatus(t, etcd, "this controller supports up to")
}

func TestLargestKeyspaceIsFoundedAtOnceAndPurged(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	c.awaitStatus(t, etcd, "")
	storage := &kaisov1.StorageReport{Tiers: []*kaisov1.TierReport{{CapacityBytes: 1 << 40}}}
	for i := range 5 {
		id := fmt.Sprintf("%032d", i)
		etcd.Write(etcdschema.Nodes.Key(id).Put(&kaisov1.NodeRecord{NodeId: id}), etcdschema.Presences.Key(id).Put(&kaisov1.Presence{}),
			etcdschema.Reports.Key(id).Put(&kaisov1.NodeReport{Storage: storage}))
	}
	keyspace := &kaisov1.Keyspace{Name: "k", Replicas: 5}
	for i := range 1023 {
		keyspace.InitialSplits = append(keyspace.InitialSplits, fmt.Appendf(nil, "%0128d", i))
	}
	// No agent answers, so these calls wait for as long as they may.
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls.Go(func() {
		_, _ = c.Apply(ctx, &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{resource.OfKeyspace(keyspace)}})
	})
	founded := etcd.Await("shards", func(s etcdschema.Snapshot) bool { return len(etcdschema.Shards.In(s)) > 0 })
	if shards := len(etcdschema.Shards.In(founded)); shards != 1024 {
		t.Fatalf("%d shards came first", shards)
	}
	calls.Go(func() {
		_, _ = c.DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: 1, Grace: durationpb.New(time.Millisecond)})
	})
	etcd.Await("a tombstone alone", func(s etcdschema.Snapshot) bool {
		return etcdschema.Keyspaces.ID(1).In(s).Purged && len(etcdschema.Shards.In(s)) == 0
	})
}

func TestOldReportsAreCompacted(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	start(t, etcd, 50*time.Millisecond)
	key := etcdschema.Reports.Key("n")
	first := etcd.Write(key.Put(&kaisov1.NodeReport{}))
	etcd.Write(key.Put(&kaisov1.NodeReport{AssignmentVersion: 1}))
	etcd.Await("compaction", func(etcdschema.Snapshot) bool {
		_, err := etcd.Client.Get(t.Context(), string(key), clientv3.WithRev(first))
		return errors.Is(err, rpctypes.ErrCompacted)
	})
}

func TestStatusExplainsAFullEtcd(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	c.awaitStatus(t, etcd, "")
	if _, err := etcdserverpb.NewMaintenanceClient(etcd.Client.ActiveConnection()).Alarm(t.Context(), &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: 1,
	}); err != nil {
		t.Fatal(err)
	}
	c.awaitStatus(t, etcd, "etcd is full")
}
