package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kaiso.dev/kaiso/loadgen/workload"
)

// mapStore stands in for an engine because these tests need one that gives wrong answers.
type mapStore struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (m *mapStore) Session() Session { return m }
func (m *mapStore) InProcess() bool  { return false }

func (m *mapStore) Get(_ context.Context, key []byte) ([]byte, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.values[string(key)]
	return value, found, nil
}

func (m *mapStore) Put(_ context.Context, key, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values[string(key)] = slices.Clone(value)
	return nil
}

func (m *mapStore) Scan(_ context.Context, start, _ []byte, limit int, visit func(key, value []byte) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := slices.Sorted(maps.Keys(m.values))
	first, _ := slices.BinarySearch(keys, string(start))
	for _, key := range keys[first:min(first+limit, len(keys))] {
		if err := visit([]byte(key), m.values[key]); err != nil {
			return err
		}
	}
	return nil
}

func loadedStore(t *testing.T) (*mapStore, *workload.Dataset) {
	t.Helper()
	store := &mapStore{values: map[string][]byte{}}
	data := workload.NewDataset(workload.Shape{Records: 101, ValueBytes: 64}, 1)
	if _, err := Load(t.Context(), store, data, Options{Threads: 3}); err != nil || len(store.values) != 101 {
		t.Fatalf("loaded %d records: %v", len(store.values), err)
	}
	return store, data
}

func TestEveryMixMakesTheOperationsAskedFor(t *testing.T) {
	store, data := loadedStore(t)
	for _, mix := range workload.Mixes {
		result, err := Run(t.Context(), store, data, mix, Options{Threads: 4, Operations: 1001})
		var timed int64
		for _, latency := range result.Latencies {
			timed += latency.Count
			if latency.P50Micros <= 0 || latency.P50Micros > latency.P99Micros || latency.P99Micros > latency.MaxMicros {
				t.Errorf("%s: percentiles out of order: %+v", mix, latency)
			}
		}
		if err != nil || result.Operations != 1001 || timed != 1001 {
			t.Errorf("%s: made %d operations and timed %d: %v", mix, result.Operations, timed, err)
		}
	}
	if data.Stored() <= 101 || data.Stored() != uint64(len(store.values)) {
		t.Errorf("%d records were acknowledged, and the store holds %d", data.Stored(), len(store.values))
	}
}

func TestAWrongAnswerFailsTheRun(t *testing.T) {
	victim, other := workload.SlotKey(50).String(), workload.SlotKey(51).String()
	for want, damage := range map[string]func(map[string][]byte){
		"is missing":    func(values map[string][]byte) { delete(values, victim) },
		"another key's": func(values map[string][]byte) { values[victim] = values[other] },
		"is torn":       func(values map[string][]byte) { clear(values[victim][32:]) },
	} {
		for _, mix := range []workload.Mix{workload.C, workload.E} {
			store, data := loadedStore(t)
			damage(store.values)
			_, err := Run(t.Context(), store, data, mix.With(workload.Uniform), Options{Threads: 2, Operations: 5000})
			if !errors.Is(err, workload.ErrWrongData) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), victim) {
				t.Errorf("%s: got %v, want %q", mix, err, want)
			}
		}
	}
}

func TestARunEndsWithItsTimeOrItsContext(t *testing.T) {
	store, data := loadedStore(t)
	result, err := Run(t.Context(), store, data, workload.A, Options{Threads: 2, Duration: 30 * time.Millisecond})
	if err != nil || result.Elapsed < 30*time.Millisecond {
		t.Errorf("ran for %s: %v", result.Elapsed, err)
	}
	if result, err := Run(t.Context(), store, data, workload.A, Options{Threads: 64, Duration: time.Nanosecond}); err != nil || result.Operations < 64 {
		t.Errorf("64 threads with no time made %d operations: %v", result.Operations, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Run(ctx, store, data, workload.A, Options{Threads: 2, Progress: func(float64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
}
