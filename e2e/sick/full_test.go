package sick

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
)

func TestAFullNodeRefusesValuesUntilKeysAreDeleted(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Agents: 1, Faults: true, AgentConfig: "{engine: {}, memory: {}, replication: {}}"})
	agent := c.Agents[0]
	agent.Config["tiers"] = []any{map[string]any{
		"name": "only", "devices": []any{map[string]any{"path": agent.Slow, "capacity": "32MiB"}},
	}}
	c.Start()
	keyspace := createKeyspace(c, "k", "")
	writeAll(t, keyspace, 0)

	put := func(number int) error {
		key := fmt.Appendf(nil, "filler-%d", number)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // The SDK resends until then.
		defer cancel()
		_, err := keyspace.Put(ctx, key, valueOf(key, 0))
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
	t.Logf("it took %d MiB", (keys+stored)*valueBytes>>20)
	if stored*valueBytes < 4<<20 {
		t.Fatalf("it was full after %d values", stored)
	}

	readAll(t, keyspace, 0)
	for number := range stored {
		_, err := keyspace.Batch(t.Context(), kaiso.Delete(fmt.Appendf(nil, "filler-%d", number)))
		rig.Must(t, err)
	}
	for number := range stored / 2 {
		rig.Eventually(t, "room for values", func() error { return put(number) })
	}
	readAll(t, keyspace, 0)
}
