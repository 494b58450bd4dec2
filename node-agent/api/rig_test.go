package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// rig is a server on real storage, with a clock that the test moves. Its keyspaces are:
//
//	default  one shard; keys up to their first "/" form a group
//	split    three shards, cut at "h" and "p"
//	fleeting one shard, with a default time to live of an hour
//	remote   one shard, on another node
//	hashed   three shards, partitioned by hash; groups as in default
type rig struct {
	*testing.T
	kaisov1.KeyValueServiceClient
	ctx     context.Context
	storage store.Config
	bounds  admission.Limits
	clockMs atomic.Int64
	// These take their defaults when 0.
	writeBytes, sessionBytes int

	node       *store.Node
	shards     *host.Host
	server     *Server
	connection *grpc.ClientConn
}

const (
	remoteEndpoint = "other.invalid:7400"
	localShards    = 8
)

func newRig(t *testing.T, adjust ...func(*rig)) *rig { return newRigOf(t, 4<<30, adjust...) }

func newRigOf(t *testing.T, capacityBytes uint64, adjust ...func(*rig)) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, storage: store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{{
		Name: "disk", AllowVolatile: true, Devices: []store.Device{{Path: t.TempDir(), CapacityBytes: capacityBytes}},
	}}}}
	r.bounds = admission.Limits{Connections: 1024, Streams: 2048, MessageBytes: limits.MessageBytes, MessageMemory: 128 << 20, ReadMemory: 32 << 20}
	r.clockMs.Store(time.Now().UnixMilli())
	for _, change := range adjust {
		change(r)
	}
	r.start()
	t.Cleanup(r.stop)
	r.ok(r.shards.Assign(r.assignment()))
	r.eventually("the shards to be founded", func() bool { return len(r.shards.Report()) == localShards })
	r.awaitElections()
	return r
}

func (r *rig) assignment() *kaisov1.Assignment {
	self := must(r.node.Identity()).NodeID
	assignment := &kaisov1.Assignment{Version: 1, ClusterId: "cluster",
		Nodes: []*kaisov1.NodeAddress{{NodeId: self, Endpoint: "stale.invalid:1"}, {NodeId: "other", Endpoint: remoteEndpoint}}}
	var shardID uint64
	add := func(name, node string, cuts ...string) *kaisov1.KeyspaceAssignment {
		keyspace := &kaisov1.KeyspaceAssignment{Routes: &kaisov1.KeyspaceRoutes{Name: name, Id: uint64(len(assignment.Keyspaces) + 1)}}
		start := ""
		for _, end := range append(cuts, "") {
			shardID++
			keyspace.Shards = append(keyspace.Shards, &kaisov1.ShardRecord{LeaderNodeId: node, Shard: &kaisov1.ShardDescriptor{
				KeyspaceId: keyspace.Routes.Id, ShardId: shardID, Epoch: 1, Start: []byte(start), End: []byte(end),
				Members: []*kaisov1.Member{{ReplicaId: 1, NodeId: node}}, LastReplicaId: 1,
			}})
			start = end
		}
		assignment.Keyspaces = append(assignment.Keyspaces, keyspace)
		return keyspace
	}
	add("default", self).Routes.Groups = &kaisov1.GroupRule{Delimiter: []byte("/"), Fields: 1}
	add("split", self, "h", "p")
	add("fleeting", self).DefaultTtl = durationpb.New(time.Hour)
	add("remote", "other")
	hashed := add("hashed", self, "\x55", "\xaa").Routes
	hashed.Partitioning, hashed.Groups = kaisov1.Partitioning_PARTITIONING_HASH, assignment.Keyspaces[0].Routes.Groups
	return assignment
}

func (r *rig) start() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.node = must(store.Open(r.storage))
	r.shards = must(host.Open(r.node, host.Options{Endpoint: listener.Addr().String(),
		WriteBytes: r.writeBytes, SessionBytes: r.sessionBytes, Now: r.now, TickEvery: time.Hour, Log: slog.New(slog.DiscardHandler)}))
	r.server = NewServer(r.shards, r.bounds)
	go r.server.Serve(listener) //nolint:errcheck // Every call would fail.
	r.connection = dial(listener.Addr().String())
	r.KeyValueServiceClient = kaisov1.NewKeyValueServiceClient(r.connection)
	r.awaitElections()
}

// awaitElections leaves the node idle. Until a shard leads, it writes to the commit log, and its reads wait.
func (r *rig) awaitElections() {
	r.Helper()
	r.eventually("each shard to lead or fail", func() bool {
		return !slices.ContainsFunc(r.shards.Report(), func(s *kaisov1.ShardReport) bool { return !s.Leading && s.Problem == "" })
	})
}

func dial(endpoint string) *grpc.ClientConn {
	return dialWithWindow(endpoint, limits.StreamWindowBytes)
}

func dialWithWindow(endpoint string, windowBytes int32) *grpc.ClientConn {
	return must(grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes))))
}

func (r *rig) stop() {
	r.connection.Close()
	r.server.Stop()
	r.shards.Close()
	r.node.Close()
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) now() time.Time           { return time.UnixMilli(r.clockMs.Load()) }
func (r *rig) advance(by time.Duration) { r.clockMs.Add(by.Milliseconds()) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		if r.ctx.Err() != nil {
			r.Fatalf("waited in vain for %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// refused requires an error whose code ends in the given words.
func (r *rig) refused(code string, err error) *kaisov1.Error {
	r.Helper()
	e := apierror.FromStatus(err)
	if e.GetCode().String() != "ERROR_CODE_"+code {
		r.Fatalf("got %v (%v), want %s", e.GetCode(), err, code)
	}
	return e
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %.400s, want %.400s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) contains(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Fatalf("%q lacks %q", text, part)
		}
	}
}

func (r *rig) put(keyspace, key, value string, expiry *kaisov1.Expiry) uint64 {
	r.Helper()
	response, err := r.Put(r.ctx, &kaisov1.PutRequest{Keyspace: keyspace, Key: []byte(key), Value: []byte(value), Expiry: expiry})
	r.ok(err)
	return response.Version
}

func (r *rig) entry(keyspace, key string) *kaisov1.Entry {
	r.Helper()
	response, err := r.Get(r.ctx, &kaisov1.GetRequest{Keyspace: keyspace, Key: []byte(key)})
	r.ok(err)
	return response.Entry
}

const absent = "<absent>"

func (r *rig) value(key string) string {
	r.Helper()
	if entry := r.entry("", key); entry != nil {
		return string(entry.Value)
	}
	return absent
}

// scanAll follows a scan to its end, and returns the entries and the number of pages.
func (r *rig) scanAll(request *kaisov1.ScanRequest) (entries []*kaisov1.Entry, pages int) {
	r.Helper()
	for {
		page, err := r.Scan(r.ctx, request)
		r.ok(err)
		entries, pages = append(entries, page.Entries...), pages+1
		if request.ResumeToken = page.Resume.GetToken(); page.Resume == nil {
			return entries, pages
		}
	}
}

func (r *rig) keys(request *kaisov1.ScanRequest) string {
	r.Helper()
	entries, _ := r.scanAll(request)
	var keys []string
	for _, entry := range entries {
		keys = append(keys, string(entry.Key))
	}
	return strings.Join(keys, " ")
}

func ttl(d time.Duration) *kaisov1.Expiry {
	return &kaisov1.Expiry{Kind: &kaisov1.Expiry_Ttl{Ttl: durationpb.New(d)}}
}

var (
	keep  = &kaisov1.Expiry{Kind: &kaisov1.Expiry_Keep{Keep: true}}
	never = &kaisov1.Expiry{Kind: &kaisov1.Expiry_Never{Never: true}}
)

func exists(present bool) *kaisov1.Condition {
	return &kaisov1.Condition{Kind: &kaisov1.Condition_Exists{Exists: present}}
}

func atVersion(version uint64) *kaisov1.Condition {
	return &kaisov1.Condition{Kind: &kaisov1.Condition_Version{Version: version}}
}

func putStep(key string, value []byte) *kaisov1.Write {
	return &kaisov1.Write{Kind: &kaisov1.Write_Put{Put: &kaisov1.PutRequest{Key: []byte(key), Value: value}}}
}

func (r *rig) batch(writes ...*kaisov1.Write) (*kaisov1.BatchResponse, error) {
	return r.Batch(r.ctx, &kaisov1.BatchRequest{Writes: writes})
}
