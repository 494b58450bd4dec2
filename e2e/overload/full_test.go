package overload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestAClusterWhoseFollowersAreFullStillReadsAndDeletes(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Agents: 3, AgentConfig: "{engine: {}, memory: {}, replication: {}}"})
	for i, capacity := range []string{"512MiB", "32MiB", "32MiB"} {
		c.Agents[i].Config["tiers"] = []any{map[string]any{
			"name": "only", "allowVolatile": true, "devices": []any{map[string]any{"path": c.Agents[i].Slow, "capacity": capacity}},
		}}
	}
	c.Start()
	c.Apply("Keyspace", "k", "replicas: 3")
	move := &kaisov1.MoveLeaderRequest{ShardId: c.AwaitShards("k", 3)[0].ShardId, NodeId: c.Agents[0].ID}
	rig.Eventually(t, "the node with room to lead", func() error {
		moved, err := c.Admin().MoveLeader(t.Context(), move)
		if moved.GetPending() != "" {
			return errors.New(moved.Pending)
		}
		return err
	})
	keyspace, value := c.Keyspace("k"), make([]byte, 16<<10)
	_, _ = rand.Read(value)
	key := func(number int) []byte { return fmt.Append(nil, "key-", number) }
	put := func(number int) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // The SDK resends until then.
		defer cancel()
		_, err := keyspace.Put(ctx, key(number), value)
		return err
	}
	stored := 0
	rig.Eventually(t, "a refusal for lack of space", func() error {
		err := put(stored)
		for ; err == nil; err = put(stored) {
			stored++
		}
		if errors.Is(err, kaiso.ErrNoSpace) {
			return nil
		}
		return err
	})
	t.Logf("it took %d MiB", stored*len(value)>>20)

	_, err := keyspace.Get(t.Context(), key(0))
	rig.Must(t, err)
	rig.Must(t, keyspace.Delete(t.Context(), key(0)))
	rig.Must(t, keyspace.DeleteRange(t.Context(), kaiso.Range{Prefix: []byte("key-")}))
	rig.Eventually(t, "room for values", func() error { return put(0) })
}
