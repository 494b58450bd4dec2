package host

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const patience = time.Minute

// cluster is hosts on real storage that talk over gRPC, with one keyspace. The test plays the controller.
type cluster struct {
	*testing.T
	nodes      []*node
	assignment *kaisov1.Assignment
}

type node struct {
	*Host
	c         *cluster
	name, id  string
	folder    string
	storage   *store.Node
	server    *grpc.Server
	tickEvery time.Duration
	skewMs    atomic.Int64
	deafTo    sync.Map // By node ID.
	logged    transcript
}

// transcript keeps what a node has logged.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, line...)
	return len(line), nil
}

func (t *transcript) has(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Contains(t.text, []byte(text))
}

// newCluster founds shards, cut at these keys, on the first nodes. The first leads them.
func newCluster(t *testing.T, nodes, replicas int, cuts ...string) *cluster {
	t.Parallel()
	keyspace := &kaisov1.KeyspaceAssignment{Routes: &kaisov1.KeyspaceRoutes{
		Name: "default", Id: 1, Groups: &kaisov1.GroupRule{Delimiter: []byte("/"), Fields: 1},
	}}
	c := &cluster{T: t, assignment: &kaisov1.Assignment{ClusterId: "cluster", Keyspaces: []*kaisov1.KeyspaceAssignment{keyspace}}}
	var members []*kaisov1.Member
	for i := range nodes {
		n := &node{c: c, name: string(rune('A' + i)), folder: t.TempDir()}
		c.ok(os.Mkdir(filepath.Join(n.folder, "fast"), 0o700))
		c.ok(os.Mkdir(filepath.Join(n.folder, "slow"), 0o700))
		n.start()
		c.nodes = append(c.nodes, n)
		if i < replicas {
			members = append(members, &kaisov1.Member{ReplicaId: uint64(i + 1), NodeId: n.id})
		}
	}
	t.Cleanup(func() {
		for _, n := range c.nodes {
			n.stop()
		}
	})
	start := ""
	for i, end := range append(cuts, "") {
		keyspace.Shards = append(keyspace.Shards, &kaisov1.ShardRecord{LeaderNodeId: c.nodes[0].id, Shard: &kaisov1.ShardDescriptor{
			KeyspaceId: 1, ShardId: uint64(i + 1), Epoch: 1, Start: []byte(start), End: []byte(end),
			Members: members, LastReplicaId: uint64(replicas),
		}})
		start = end
	}
	c.assign()
	for _, record := range keyspace.Shards {
		c.lead(record.Shard.ShardId, c.nodes[0])
	}
	return c
}

func (n *node) config() store.Config {
	tier := func(name string) store.Tier {
		return store.Tier{Name: name, AllowVolatile: true, Devices: []store.Device{{Path: filepath.Join(n.folder, name), CapacityBytes: 1 << 30}}}
	}
	return store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{tier("fast"), tier("slow")}}
}

const testLogBytes = 2 << 20

func (n *node) start() {
	n.c.Helper()
	n.c.ok(n.tryStart())
}

// tryStart listens at a new address each time.
func (n *node) tryStart() (err error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	n.storage = must(store.Open(n.config()))
	n.id = must(n.storage.Identity()).NodeID
	n.Host, err = Open(n.storage, Options{
		Endpoint: listener.Addr().String(), LogBytes: testLogBytes, TickEvery: cmp.Or(n.tickEvery, time.Hour),
		Now: func() time.Time { return time.Now().Add(time.Duration(n.skewMs.Load()) * time.Millisecond) },
		Log: slog.New(slog.NewTextHandler(io.MultiWriter(n.c.Output(), &n.logged), nil)).With("node", n.name),
	})
	if err != nil {
		listener.Close()
		n.storage.Close()
		return err
	}
	n.server = grpc.NewServer(grpc.MaxRecvMsgSize(limits.MessageBytes), grpc.WaitForHandlers(true),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return handler(server, partitioned{stream, n})
		}))
	n.Register(n.server)
	go n.server.Serve(listener) //nolint:errcheck // No peer would be heard.
	return nil
}

// partitioned loses what a node is deaf to.
type partitioned struct {
	grpc.ServerStream
	to *node
}

func (p partitioned) RecvMsg(m any) error {
	err := p.ServerStream.RecvMsg(m)
	if _, deaf := p.to.deafTo.Load(metadata.ValueFromIncomingContext(p.Context(), "kaiso-node")[0]); deaf {
		return net.ErrClosed
	}
	return err
}

func (n *node) stop() {
	if n.Host != nil {
		n.server.Stop()
		n.Close()
		n.storage.Close()
		n.Host = nil
	}
}

// image copies the node's files, as a kill would leave them.
func (n *node) image() (image string) {
	n.c.Helper()
	// A flush may be under way, and a copy of half a table must not meet the manifest that names it.
	n.c.eventually("a copy under which no file changed", func() bool {
		before := n.listing()
		image = n.c.TempDir()
		return os.CopyFS(image, os.DirFS(n.folder)) == nil && before == n.listing()
	})
	return image
}

// listing has each file's name, size and time of change. The devices' probes change all the time, and count for nothing.
func (n *node) listing() (text string) {
	for _, path := range append(n.files("*", "*"), n.files("*", "*", "*")...) {
		if info, err := os.Stat(path); err == nil && info.Name() != "KAISO.probe" {
			text += fmt.Sprintln(path, info.Size(), info.ModTime())
		}
	}
	return text
}

// crash stops the node, and undoes what stopping has flushed.
func (n *node) crash() {
	image := n.image()
	n.stop()
	n.folder = image
}

func (n *node) files(pattern ...string) []string {
	return must(filepath.Glob(filepath.Join(n.folder, filepath.Join(pattern...))))
}

func (c *cluster) isolate(n *node) {
	for _, other := range c.nodes {
		n.deafTo.Store(other.id, true)
		other.deafTo.Store(n.id, true)
	}
}

func (c *cluster) heal() {
	for _, n := range c.nodes {
		n.deafTo.Clear()
	}
}

func (c *cluster) running() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.Host == nil })
}

func (c *cluster) keyspace() *kaisov1.KeyspaceAssignment { return c.assignment.Keyspaces[0] }

func (c *cluster) record(shardID uint64) *kaisov1.ShardRecord {
	shards := c.keyspace().Shards
	return shards[slices.IndexFunc(shards, func(r *kaisov1.ShardRecord) bool { return r.Shard.ShardId == shardID })]
}

func (c *cluster) assign() {
	c.Helper()
	c.assignment.Version++
	c.assignment.Nodes = nil
	for _, n := range c.running() {
		c.assignment.Nodes = append(c.assignment.Nodes, n.self)
	}
	for _, n := range slices.Backward(c.running()) {
		c.ok(n.Assign(c.assignment))
	}
}

func (n *node) report(shardID uint64) *kaisov1.ShardReport {
	for _, report := range n.Report() {
		if report.Shard.ShardId == shardID {
			return report
		}
	}
	return nil
}

// leader waits for one of these nodes, or else of all, to lead a shard.
func (c *cluster) leader(shardID uint64, among ...*node) (leader *node) {
	c.Helper()
	if among == nil {
		among = c.running()
	}
	c.eventually(fmt.Sprint("a leader of shard ", shardID), func() bool {
		at := slices.IndexFunc(among, func(n *node) bool { return n.report(shardID).GetLeading() })
		leader = among[max(at, 0)]
		return at >= 0
	})
	return leader
}

func (c *cluster) lead(shardID uint64, n *node) {
	c.Helper()
	record := c.record(shardID)
	record.Order = &kaisov1.ShardOrder{Epoch: record.Shard.Epoch, Step: &kaisov1.ShardOrder_LeaderNodeId{LeaderNodeId: n.id}}
	c.assign()
	c.leader(shardID, n)
	record.Order = nil
	c.assign()
}

// give publishes an order.
func (c *cluster) give(shardID uint64, order *kaisov1.ShardOrder) {
	record := c.record(shardID)
	order.Epoch, record.Order = record.Shard.Epoch, order
	c.assign()
}

// order gives an order, waits until it is carried out, and publishes the result.
func (c *cluster) order(shardID uint64, order *kaisov1.ShardOrder) {
	c.Helper()
	c.give(shardID, order)
	c.await(shardID)
}

func (c *cluster) await(shardID uint64) {
	c.Helper()
	record, keyspace := c.record(shardID), c.keyspace()
	c.eventually(fmt.Sprint(record.Order), func() bool {
		return slices.ContainsFunc(c.running(), func(n *node) bool {
			report := n.report(shardID)
			return report.GetLeading() && report.Shard.Epoch > record.Shard.Epoch
		})
	})
	next, child := shard.After(record.Shard, record.Order)
	record.Shard, record.Order = next, nil
	if child != nil {
		keyspace.Shards = append(keyspace.Shards, &kaisov1.ShardRecord{Shard: child})
		slices.SortFunc(keyspace.Shards, func(a, b *kaisov1.ShardRecord) int { return bytes.Compare(a.Shard.Start, b.Shard.Start) })
	}
	c.assign()
}

func splitAtM() *kaisov1.ShardOrder {
	return &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_Split{Split: &kaisov1.Split{Key: []byte("m"), ChildShardId: 2}}}
}

func remove(n *node) *kaisov1.ShardOrder {
	return &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_RemoveNodeId{RemoveNodeId: n.id}}
}

func (c *cluster) add(shardID uint64, n *node) {
	c.Helper()
	c.order(shardID, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_AddLearnerNodeId{AddLearnerNodeId: n.id}})
	c.order(shardID, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_PromoteNodeId{PromoteNodeId: n.id}})
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("waited in vain for %s", what)
		}
	}
}

// never watches for longer than any election takes.
func (c *cluster) never(what string, happens func() bool) {
	c.Helper()
	for deadline := time.Now().Add(4 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if happens() {
			c.Fatal(what)
		}
	}
}

func (c *cluster) within() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	c.Cleanup(cancel)
	return ctx
}

func (c *cluster) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) equal(got, want any) {
	c.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Fatalf("got %.400s, want %.400s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
