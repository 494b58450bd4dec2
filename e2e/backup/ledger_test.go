package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Each group of the ledger has a count at both of its ends, which one batch raises, and several pages between them.
const (
	ledger                       = "ledger"
	groups, fillers, fillerBytes = 12, 32, 32 << 10
	ledgerKeys                   = groups * (fillers + 2)
)

func keyOf(group int, field string) []byte { return fmt.Appendf(nil, "g%02d/%s", group, field) }

func setCount(ctx context.Context, keyspace *kaiso.Keyspace, group int, count int64) error {
	value := strconv.AppendInt(nil, count, 10)
	_, err := keyspace.Batch(ctx, kaiso.Put(keyOf(group, "a"), value), kaiso.Put(keyOf(group, "z"), value))
	return err
}

func fillLedger(t *testing.T, c *rig.Cluster) {
	c.Apply("Keyspace", ledger, `replicas: 3, groups: {delimiter: "/", fields: 1}, initialSplits: [g08/]`)
	keyspace, random := served(t, c, ledger), rand.NewChaCha8([32]byte{})
	for group := range groups {
		var puts []kaiso.Write
		for i := range fillers {
			value := make([]byte, fillerBytes)
			_, _ = random.Read(value)
			puts = append(puts, kaiso.Put(keyOf(group, fmt.Sprint("filler-", i)), value))
		}
		_, err := keyspace.Batch(t.Context(), puts...)
		rig.Must(t, err)
		rig.Must(t, setCount(t.Context(), keyspace, group, 0))
	}
}

// raiseCounts goes round the groups until stop, which returns the last count that it began to write.
func raiseCounts(t *testing.T, keyspace *kaiso.Keyspace) (acknowledged *atomic.Int64, stop func() int64) {
	acknowledged = new(atomic.Int64)
	var enough atomic.Bool
	var writer errgroup.Group
	writer.Go(func() error {
		for ; !enough.Load(); acknowledged.Add(1) {
			for group := range groups {
				if err := setCount(t.Context(), keyspace, group, acknowledged.Load()+1); err != nil {
					return err
				}
				time.Sleep(time.Millisecond)
			}
		}
		return nil
	})
	rig.Eventually(t, "the first writes", func() error {
		if acknowledged.Load() < 2 {
			return fmt.Errorf("%d rounds are done", acknowledged.Load())
		}
		return nil
	})
	return acknowledged, func() int64 {
		enough.Store(true)
		rig.Must(t, writer.Wait())
		return acknowledged.Load()
	}
}

func wantLedger(t *testing.T, restored, original []kaiso.Entry, leastCount, mostCount int64) {
	t.Helper()
	if len(restored) != ledgerKeys {
		t.Fatalf("%d keys were restored, of %d", len(restored), ledgerKeys)
	}
	for first := 0; first < ledgerKeys; first += fillers + 2 {
		last := first + fillers + 1
		count, err := strconv.ParseInt(string(restored[first].Value), 10, 64)
		if err != nil || count < leastCount || count > mostCount || !bytes.Equal(restored[first].Value, restored[last].Value) {
			t.Errorf("%s is %.20q and %s is %.20q: want one count from %d to %d",
				restored[first].Key, restored[first].Value, restored[last].Key, restored[last].Value, leastCount, mostCount)
		}
		if !slices.EqualFunc(restored[first+1:last], original[first+1:last], sameEntry) {
			t.Errorf("the keys after %s differ", restored[first].Key)
		}
	}
}

// disturb splits the first and the last shard, moves a replica to a new agent, and kills each
// agent in turn, and so every leader and whichever replica is being read.
func disturb(t *testing.T, c *rig.Cluster) {
	split(t, c, keyOf(4, ""))
	split(t, c, keyOf(10, ""))
	added := c.AddAgent()
	c.Start()
	rig.Eventually(t, "a replica to move", func() error {
		shards := c.Shards(ledger)
		last := shards[len(shards)-1]
		if slices.Contains(last.ReplicaNodeIds, added.ID) && len(last.ReplicaNodeIds) == 3 {
			return nil
		}
		response, err := c.Admin().MoveReplica(t.Context(), &kaisov1.MoveReplicaRequest{ShardId: last.ShardId, FromNodeId: c.Agents[0].ID, ToNodeId: added.ID})
		return errors.Join(err, fmt.Errorf("it is pending: %s", response.GetPending()))
	})
	for _, agent := range c.Agents {
		agent.Kill()
		agent.Start()
	}
}

func (w world) underLoadAndFaults(t *testing.T) {
	keyspace := w.home.Keyspace(ledger)
	original := scan(t, keyspace)
	acknowledged, stop := raiseCounts(t, keyspace)
	leastCount, valve := acknowledged.Load(), newValve(t, w.s3, 0)
	backup := userOf(t, w.home, w.home.Login("admin"), valve.url).start("backup", bucket, "--keyspace", ledger, "--parallel", "1", "--json")
	valve.await(backup)
	disturb(t, w.home)
	close(valve.open)
	first := backup.summary()
	mostCount := stop()

	w.stranger(t).start("restore", bucket, "--keyspace", ledger).want(0, first.ID, "had 3 replicas, and this one gets 1")
	wantLedger(t, scan(t, served(t, w.elsewhere, ledger)), original, leastCount, mostCount)

	u := w.owner(t)
	u.start("backup", bucket, "--keyspace", ledger).want(0, "408 keys")
	again := u.start("backup", bucket, "--keyspace", ledger, "--keep", "1", "--json").summary()
	if first.Keys != ledgerKeys || first.StoredBytes < groups*fillers*fillerBytes || again.StoredBytes > 4<<10 {
		t.Errorf("the first backup is %+v, and one after no change %+v", first, again)
	}
	if listed := u.start("backup", "list", bucket, "--json").summary(); listed.ID != again.ID {
		t.Errorf("%+v is kept", listed)
	}
	u.start("backup", "verify", bucket).want(0, again.ID+" of keyspace ledger is whole")
}

// aReadKeepsItsMoment runs while the cluster has three agents, so that no replica can move away.
func (w world) aReadKeepsItsMoment(t *testing.T) {
	// A small window keeps the agent from sending far ahead.
	connection, err := grpc.NewClient("passthrough:///"+w.home.Agents[0].Endpoint, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	rig.Must(t, err)
	defer connection.Close()
	request := &kaisov1.ReadShardRequest{KeyspaceId: records(w.home, ledger)[0].Id}
	var stream grpc.ServerStreamingClient[kaisov1.ReadShardResponse]
	var page *kaisov1.ReadShardResponse
	open := func() (err error) {
		if stream, err = kaisov1.NewBackupServiceClient(connection).ReadShard(t.Context(), request); err == nil {
			page, err = stream.Recv()
		}
		return err
	}
	rig.Eventually(t, "a read", open)
	first, packed := stream, page.Records

	opened := 1
	rig.Eventually(t, "a read too many", func() error {
		for ; opened <= 16; opened++ {
			if err := open(); apierror.FromStatus(err).GetLimit() == "node_shard_reads" {
				return nil
			} else if err != nil {
				return err
			}
		}
		t.Fatal("an agent serves more than 16 reads at once")
		return nil
	})

	keyspace := w.home.Keyspace(ledger)
	before := scan(t, keyspace)[:8*(fillers+2)]
	split(t, w.home, keyOf(7, ""))
	for _, agent := range w.home.Agents[:2] {
		step(t, func() (*kaisov1.MoveLeaderResponse, error) {
			return w.home.Admin().MoveLeader(t.Context(), &kaisov1.MoveLeaderRequest{ShardId: w.home.Shards(ledger)[0].ShardId, NodeId: agent.ID})
		})
	}
	for group := range groups {
		rig.Must(t, setCount(t.Context(), keyspace, group, -1))
	}
	for page, err = first.Recv(); !errors.Is(err, io.EOF); page, err = first.Recv() {
		if rig.Must(t, err); string(page.End) != "g08/" {
			t.Fatalf("the shard ends at %q", page.End)
		}
		packed = append(packed, page.Records...)
	}
	var read []kaiso.Entry
	for _, record := range chunk.All(packed) {
		read = append(read, kaiso.Entry{Key: record.RoutingKey, Value: record.Value, Version: record.Version})
	}
	if !slices.EqualFunc(read, before, sameEntry) {
		t.Errorf("the %d keys that were read are not the %d of the read's start", len(read), len(before))
	}
}
