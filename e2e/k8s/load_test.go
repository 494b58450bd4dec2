package k8s_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
)

// underLoad writes throughout a step, and then looks for every write that was ever acknowledged.
func (r *release) underLoad(step func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		orders := r.keyspace(t, "orders")
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		var acknowledged atomic.Int64
		writer.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				key := fmt.Sprintf("%s/%d", t.Name(), i)
				if _, err := orders.Put(ctx, []byte(key), []byte(key)); err == nil {
					r.written[key] = key
					acknowledged.Add(1)
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
		awaitWrite := func() {
			before := acknowledged.Load()
			rig.Eventually(t, "a write", func() error { return unless(acknowledged.Load() > before, "none") })
		}
		defer writer.Wait()
		defer stop()
		awaitWrite()
		step(t)
		r.awaitCalm(t)
		awaitWrite()
		stop()
		writer.Wait()
		r.verify(t, "orders")
	}
}

func (r *release) verify(t *testing.T, keyspace string) {
	t.Helper()
	missing := maps.Clone(r.written)
	for entry, err := range r.keyspace(t, keyspace).Scan(t.Context(), kaiso.Range{}, kaiso.ScanOptions{}) {
		rig.Must(t, err)
		if missing[string(entry.Key)] == string(entry.Value) {
			delete(missing, string(entry.Key))
		}
	}
	if len(missing) > 0 {
		t.Fatalf("%d of %d acknowledged writes are lost: %.500q", len(missing), len(r.written), slices.Sorted(maps.Keys(missing)))
	}
}
