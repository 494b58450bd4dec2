package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
)

const bulkGroups, bulkKeysPerGroup = 60, 5

func bulkKey(i int) []byte {
	return fmt.Append([]byte(groupStart(i/bulkKeysPerGroup)), i%bulkKeysPerGroup)
}

func bulkValue(generation int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%08d", generation), 60) }

func loadAll(ctx context.Context, k *kaiso.Keyspace, generation int) error {
	load, err := k.NewLoad(ctx, kaiso.LoadOptions{ID: [16]byte(bulkValue(generation))})
	if err != nil {
		return err
	}
	for i := 0; i < bulkGroups*bulkKeysPerGroup && err == nil; i++ {
		err = load.Add(kaiso.Record{Key: bulkKey(i), Value: bulkValue(generation)})
	}
	totals, finished := load.Finish()
	if err = errors.Join(err, finished); err == nil && totals.Stored != bulkGroups*bulkKeysPerGroup {
		return fmt.Errorf("the totals are %+v", totals)
	}
	return err
}

// loadBesideWrites overwrites one key as soon as the load has reached it, and then sends the whole load again.
func loadBesideWrites(ctx context.Context, k *kaiso.Keyspace, generation int, versions map[string]uint64) error {
	chosen := bulkKey(generation * 37 % (bulkGroups * bulkKeysPerGroup))
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() error { return loadAll(bothCtx, k, generation) })
	both.Go(func() error {
		for ; ; time.Sleep(5 * time.Millisecond) {
			entry, err := k.Get(bothCtx, chosen)
			if bytes.Equal(entry.Value, bulkValue(generation)) {
				_, err = k.Put(bothCtx, chosen, []byte("later"))
				return err
			} else if err != nil && !errors.Is(err, kaiso.ErrNotFound) {
				return err
			}
		}
	})
	if err := errors.Join(both.Wait(), loadAll(ctx, k, generation)); err != nil {
		return err
	}
	keys := 0
	for entry, err := range k.Scan(ctx, kaiso.Range{}, kaiso.ScanOptions{}) {
		if err != nil {
			return err
		}
		if bytes.Equal(entry.Value, bulkValue(generation)) == bytes.Equal(entry.Key, chosen) || entry.Version <= versions[string(entry.Key)] {
			return fmt.Errorf("after load %d and a put of %s, %s holds %.8s, at version %d after %d",
				generation, chosen, entry.Key, entry.Value, entry.Version, versions[string(entry.Key)])
		}
		keys, versions[string(entry.Key)] = keys+1, entry.Version
	}
	if keys != bulkGroups*bulkKeysPerGroup {
		return fmt.Errorf("load %d left %d keys", generation, keys)
	}
	return nil
}

// It is not parallel: a disk that another test keeps busy makes a node sick, which it logs as an error.
func TestBulkLoadsSurviveFaultsAndChanges(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	c := rig.Start(t, rig.Options{Agents: 4, Proxies: true, Faults: true, AgentConfig: "replication: {logSize: 1MiB}"})
	c.Apply("Keyspace", keyspace, fmt.Sprintf("%s, initialSplits: [%q]", grouped, groupStart(30)))
	c.AwaitShards(keyspace, replicas)

	var loads atomic.Int32
	var enough atomic.Bool
	loader, ctx := errgroup.WithContext(t.Context())
	k := c.Keyspace(keyspace)
	loader.Go(func() error {
		for versions := map[string]uint64{}; !enough.Load(); loads.Add(1) {
			if err := loadBesideWrites(ctx, k, int(loads.Load()+1), versions); err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	finishChanges := startChanges(t, c, seed)
	n := nemesis{c, t, rand.New(rand.NewPCG(seed, seed))}
	for _, f := range allFaults {
		if !soak && !strings.Contains(f.name, "power") {
			continue
		}
		before := loads.Load()
		rig.Eventually(t, "a further load", func() error {
			if rig.Must(t, context.Cause(ctx)); loads.Load() == before {
				return errors.New("none has ended")
			}
			return nil
		})
		n.strike(f)
	}
	finishChanges()
	enough.Store(true)
	rig.Must(t, loader.Wait())
	t.Log(loads.Load(), "loads")
	requireEqualReplicas(t, c)
	for _, line := range logLines(c, " level=ERROR ") {
		t.Error(line)
	}
}
