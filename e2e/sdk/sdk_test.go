// Package sdk_test runs the Go SDK against a cluster of real processes.
package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// repeat runs each piece of work again and again, until stop is called and its round is over.
func repeat(t *testing.T, works ...func() error) (stop func()) {
	running, cancel := context.WithCancel(t.Context())
	var group errgroup.Group
	for _, work := range works {
		group.Go(func() error {
			for {
				if err := work(); err != nil || running.Err() != nil {
					return err
				}
			}
		})
	}
	t.Cleanup(func() { _ = group.Wait() }) // The test has failed already, or stop has seen the error.
	return func() {
		t.Helper()
		cancel()
		rig.Must(t, group.Wait())
	}
}

func TestAWriteOutlivesItsLeaderAndAppliesOnce(t *testing.T) {
	c := rig.Start(t, rig.Options{Agents: 3, Proxies: true})
	c.Apply("Keyspace", "k", "replicas: 3")
	keyspace, count := c.Keyspace("k"), int64(0)
	increment := func() {
		t.Helper()
		result, err := keyspace.Increment(t.Context(), []byte("n"), 1)
		if count++; err != nil || result.Counter != count {
			t.Fatalf("increment %d gave %d, %v", count, result.Counter, err)
		}
	}
	for _, fault := range []struct {
		name   string
		strike func(*rig.Agent)
	}{
		{"killed", (*rig.Agent).Kill},
		{"frozen", func(a *rig.Agent) { a.Pause() }},
		{"cut off from its peers", c.Isolate},
		{"cut off from all", func(a *rig.Agent) { c.Isolate(a); c.CutClients(a) }},
	} {
		shard := c.AwaitShards("k", 3)[0]
		leader := c.Agents[0]
		untilDone(t, c.Admin().MoveLeader, &kaisov1.MoveLeaderRequest{ShardId: shard.ShardId, NodeId: leader.ID})
		increment()
		fault.strike(leader)
		start := time.Now()
		increment()
		t.Logf("the leader was %s, and a write took %s", fault.name, time.Since(start).Round(time.Millisecond))
		for range 10 {
			_, err := keyspace.Get(t.Context(), []byte("n"), kaiso.MaxStaleness(time.Nanosecond))
			rig.Must(t, err)
		}
		if c.Heal(); leader.Running() {
			leader.Resume()
		}
		c.Start()
	}
	increment()
}

func TestCallsOverManyKeysGoOnWhileShardsSplitAndMove(t *testing.T) {
	c := rig.Start(t, rig.Options{Agents: 4})
	for _, partitioning := range []string{"range", "hash"} {
		c.Apply("Keyspace", partitioning, fmt.Sprintf("replicas: 3, partitioning: %s, groups: {delimiter: /, fields: 1}", partitioning))
		c.AwaitShards(partitioning, 3)
		ctx, keyspace := t.Context(), c.Keyspace(partitioning)
		var kept, fleeting [][]byte
		for i := range 60 {
			kept, fleeting = append(kept, fmt.Appendf(nil, "k%02d/%d", i/2, i%2)), append(fleeting, fmt.Appendf(nil, "f%02d/", i))
		}
		rig.Must(t, putAll(ctx, keyspace, kept))
		stop := repeat(t,
			func() error { return checkMultiGet(ctx, keyspace, kept) },
			func() error { return checkScan(ctx, keyspace, "k", kaiso.ScanOptions{PageBytes: 100}, kept) },
			func() error {
				return checkScan(ctx, keyspace, "k", kaiso.ScanOptions{PageBytes: 100, Reverse: true}, kept)
			},
			func() error { return checkScan(ctx, keyspace, "k07/", kaiso.ScanOptions{MaxStaleness: 1}, kept[14:16]) },
			func() error {
				return errors.Join(putAll(ctx, keyspace, fleeting), keyspace.DeleteRange(ctx, kaiso.Range{Prefix: []byte("f")}),
					checkScan(ctx, keyspace, "f", kaiso.ScanOptions{}, nil))
			})
		for _, key := range []string{"k10/", "f30/", "k20/"} {
			untilDone(t, c.Admin().SplitShard, &kaisov1.SplitShardRequest{Keyspace: partitioning, Key: []byte(key)})
		}
		shard := c.AwaitShards(partitioning, 3)[0]
		spare := slices.IndexFunc(c.Agents, func(a *rig.Agent) bool { return !slices.Contains(shard.ReplicaNodeIds, a.ID) })
		untilDone(t, c.Admin().MoveReplica,
			&kaisov1.MoveReplicaRequest{ShardId: shard.ShardId, FromNodeId: shard.LeaderNodeId, ToNodeId: c.Agents[spare].ID})
		stop()
		rig.Must(t, errors.Join(keyspace.DeleteAll(ctx), checkScan(ctx, keyspace, "", kaiso.ScanOptions{}, nil)))
	}
}

func TestAKeyspaceIsDeletedAndMadeAgainAnotherWay(t *testing.T) {
	c := rig.Start(t, rig.Options{Agents: 3})
	c.Apply("Keyspace", "k", "replicas: 3")
	c.AwaitShards("k", 3)
	ctx, keyspace, keys := t.Context(), c.Keyspace("k"), [][]byte{[]byte("a"), []byte("b"), []byte("c")}
	rig.Must(t, putAll(ctx, keyspace, keys))
	_, err := c.Admin().DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: c.Shards("k")[0].KeyspaceId, Grace: durationpb.New(0)})
	rig.Must(t, err)
	rig.Eventually(t, "the keyspace is gone", func() error {
		if _, err := keyspace.Get(ctx, keys[0]); !errors.Is(err, kaiso.ErrUnknownKeyspace) {
			return fmt.Errorf("a read gave %w", err)
		}
		return nil
	})
	rig.Eventually(t, "it is purged", func() error {
		if shards := c.Shards("k"); len(shards) > 0 {
			return fmt.Errorf("it has %v", shards)
		}
		return nil
	})
	c.Apply("Keyspace", "k", "replicas: 3, partitioning: hash, initialShards: 4")
	c.AwaitShards("k", 3)
	rig.Must(t, errors.Join(checkScan(ctx, keyspace, "", kaiso.ScanOptions{}, nil), putAll(ctx, keyspace, keys), checkMultiGet(ctx, keyspace, keys)))
}

// untilDone repeats an admin call while it is pending.
func untilDone[Request any, Response interface{ GetPending() string }](
	t *testing.T, call func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%T is done", request), func() error {
		response, err := call(t.Context(), request)
		if err == nil && response.GetPending() != "" {
			return errors.New(response.GetPending())
		}
		return err
	})
}

// putAll gives each key itself as its value.
func putAll(ctx context.Context, keyspace *kaiso.Keyspace, keys [][]byte) error {
	var group errgroup.Group
	for _, key := range keys {
		group.Go(func() error {
			_, err := keyspace.Put(ctx, key, key)
			return err
		})
	}
	return group.Wait()
}

func checkMultiGet(ctx context.Context, keyspace *kaiso.Keyspace, keys [][]byte) error {
	results, err := keyspace.MultiGet(ctx, keys)
	for i, result := range results {
		if result.Err != nil || !bytes.Equal(result.Value, keys[i]) {
			return fmt.Errorf("a MultiGet of %s gave %+v", keys[i], result)
		}
	}
	return err
}

// checkScan requires each key once, in any order.
func checkScan(ctx context.Context, keyspace *kaiso.Keyspace, prefix string, options kaiso.ScanOptions, want [][]byte) error {
	var got [][]byte
	for entry, err := range keyspace.Scan(ctx, kaiso.Range{Prefix: []byte(prefix)}, options) {
		if err != nil {
			return err
		}
		got = append(got, entry.Key)
	}
	if slices.SortFunc(got, bytes.Compare); !slices.EqualFunc(got, want, bytes.Equal) {
		return fmt.Errorf("a scan of %q with %+v gave %s", prefix, options, got)
	}
	return nil
}
