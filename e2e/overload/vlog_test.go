package overload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
)

// fillUntil puts values until one is refused with an error that says all of this.
func fillUntil(t *testing.T, keyspace *kaiso.Keyspace, key func(int) []byte, valueBytes int, kind error, text string) {
	t.Helper()
	stored, value := 0, make([]byte, valueBytes)
	rig.Eventually(t, "a refusal that says "+text, func() error {
		for range 200 {
			_, _ = rand.Read(value)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second) // The SDK resends until then.
			_, err := keyspace.Put(ctx, key(stored), value)
			if cancel(); errors.Is(err, kind) && strings.Contains(err.Error(), text) {
				return nil
			} else if err != nil {
				return err
			}
			stored++
		}
		return fmt.Errorf("it has taken %d keys", stored)
	})
}

func TestAVlogKeyspaceKeepsToItsFastTierAndItsQuota(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Agents: 1})
	tier := func(name, path, capacity string) any {
		return map[string]any{"name": name, "allowVolatile": true, "devices": []any{map[string]any{"path": path, "capacity": capacity}}}
	}
	c.Agents[0].Config["tiers"] = []any{tier("fast", c.Agents[0].Fast, "16MiB"), tier("slow", c.Agents[0].Slow, "1GiB")}
	c.Start()
	specs := map[string]string{"indexed": "engine: vlog", "bounded": "engine: vlog, quota: {size: 4MiB}", "other": "engine: lsm"}
	for name, spec := range specs {
		c.Apply("Keyspace", name, spec)
		c.AwaitShards(name, 1)
	}
	shortKey := func(number int) []byte { return fmt.Append(nil, "key-", number) }
	longKey := func(number int) []byte { return append(shortKey(number), make([]byte, 8000)...) }
	clears := func(keyspace *kaiso.Keyspace) {
		_, err := keyspace.Get(t.Context(), longKey(0))
		if !errors.Is(err, kaiso.ErrNotFound) {
			rig.Must(t, err)
		}
		rig.Must(t, keyspace.DeleteRange(t.Context(), kaiso.Range{Prefix: []byte("key-")}))
		rig.Eventually(t, "room for values", func() error {
			_, err := keyspace.Put(t.Context(), shortKey(0), make([]byte, 1000))
			return err
		})
	}

	fillUntil(t, c.Keyspace("bounded"), shortKey, 16<<10, kaiso.ErrNoSpace, "quota")
	clears(c.Keyspace("bounded"))

	fillUntil(t, c.Keyspace("indexed"), longKey, 200, kaiso.ErrNoSpace, `the fast tier "fast" is full`)
	_, err := c.Keyspace("other").Put(t.Context(), shortKey(0), nil)
	rig.Must(t, err)
	clears(c.Keyspace("indexed"))
}
