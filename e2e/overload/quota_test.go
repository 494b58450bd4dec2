// Package overload tests the quotas and limits of a cluster of real processes.
package overload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
)

func refusedFor(limit string, err error) error {
	if e, ok := errors.AsType[*kaiso.Error](err); !ok || e.Limit != limit {
		return errors.Join(fmt.Errorf("no refusal for %s", limit), err)
	}
	return nil
}

func TestQuotasReachTheAgentsAndOutlastEtcd(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 2})
	// Neither node holds more than the quota by itself, so only the controller can tell.
	c.Apply("Keyspace", "stored", "initialSplits: [m], quota: {size: 4MiB}")
	c.Apply("Keyspace", "rated", "quota: {callsPerSecond: 1}")
	c.AwaitShards("rated", 1)
	if shards := c.AwaitShards("stored", 1); shards[0].LeaderNodeId == shards[1].LeaderNodeId {
		t.Fatal("both shards lie on one node")
	}
	stored, rated, value := c.Keyspace("stored"), c.Keyspace("rated"), make([]byte, 32<<10)
	_, _ = rand.Read(value)
	put := func(key string) error {
		_, err := stored.Put(t.Context(), []byte(key), value)
		return err
	}
	for i := range 180 {
		if put(fmt.Sprint([]string{"a", "z"}[i%2], i)) != nil {
			break
		}
	}
	bothHold := func() {
		t.Helper()
		rig.Eventually(t, "the size quota to hold", func() error {
			_, errFirst := stored.Increment(t.Context(), []byte("b"), 1)
			_, errSecond := stored.Increment(t.Context(), []byte("y"), 1)
			return errors.Join(refusedFor("quota_stored_bytes", errFirst), refusedFor("quota_stored_bytes", errSecond))
		})
		_, err := stored.Get(t.Context(), []byte("a0"))
		rig.Must(t, errors.Join(err, stored.Delete(t.Context(), []byte("b"))))
		rig.Eventually(t, "the rate quota to hold", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err := rated.Get(ctx, []byte("k"))
			return refusedFor("quota_calls_per_second", err)
		})
	}
	bothHold()
	if problems := c.Status().Problems; !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, "stored holds more than its quota of 4MiB") }) {
		t.Errorf("the status has the problems %q", problems)
	}

	c.Etcd.Stop()
	for _, agent := range c.Agents {
		agent.Kill()
		agent.Start()
	}
	rated = c.Keyspace("rated") // A new client, which remembers no refusal.
	bothHold()

	c.Etcd.Start()
	rig.Must(t, stored.DeleteRange(t.Context(), kaiso.Range{Prefix: []byte("z")}))
	rig.Eventually(t, "room in the other shard", func() error { return put("a0") })
}
