package runner

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/loadgen/workload"
)

// batchBytes makes the sync of a batch cheap beside its writes.
const batchBytes = 256 << 10

// worker is one thread of a run.
type worker struct {
	session       Session
	data          *workload.Dataset
	stream        *workload.Stream
	epoch         time.Time // Readings since it need the monotonic clock alone.
	pause         time.Duration
	due, interval time.Duration // Of an open load.
	bySecond      []uint64
	key, end      []byte
	scan          workload.ScanCheck
	latencies     latencies
	done          atomic.Uint64
}

func (w *worker) run(ctx context.Context, step stepFunc, quota uint64, timeUp *atomic.Bool) error {
	// A context of its own keeps the threads from contending for one channel's lock.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.end = w.data.End().Append(nil)
	// A brief run may be over before a thread gets a processor, and one of no operations has no rate to compare.
	for done := uint64(0); done < quota && (done == 0 || !timeUp.Load()); {
		if err := ctx.Err(); err != nil {
			return err
		}
		count, err := step(w, ctx, quota-done)
		if err != nil {
			return err
		}
		done = w.done.Add(count)
		time.Sleep(w.pause)
	}
	return nil
}

func (w *worker) operate(ctx context.Context, _ uint64) (uint64, error) {
	operation := w.stream.Next()
	w.key = operation.Key.Append(w.key[:0])
	began := time.Since(w.epoch)
	if w.interval > 0 {
		time.Sleep(w.due - began)
		began, w.due = w.due, w.due+w.interval
	}
	if err := w.perform(ctx, operation); err != nil {
		return 0, fmt.Errorf("%s of key %s: %w", operation.Kind, operation.Key, err)
	}
	ended := time.Since(w.epoch)
	w.latencies.record(operation.Kind, ended-began, 1)
	w.bySecond = addAt(w.bySecond, int(ended/time.Second), 1)
	if operation.Kind == workload.Insert {
		w.data.Acknowledge(operation.Record, 1)
	}
	return 1, nil
}

func (w *worker) perform(ctx context.Context, operation workload.Operation) error {
	switch operation.Kind {
	case workload.Read:
		return w.read(ctx, operation.Key)
	case workload.Scan:
		w.scan = w.data.CheckScan(operation.Key, operation.Length)
		if err := w.session.Scan(ctx, w.key, w.end, operation.Length, w.scan.Entry); err != nil {
			return err
		}
		return w.scan.Finish()
	case workload.ReadModifyWrite:
		if err := w.read(ctx, operation.Key); err != nil {
			return err
		}
	}
	return w.session.Put(ctx, w.key, w.stream.Value(operation.Key))
}

func (w *worker) read(ctx context.Context, key workload.Key) error {
	value, found, err := w.session.Get(ctx, w.key)
	if err != nil {
		return err
	}
	if !found {
		return workload.Missing(key)
	}
	return workload.CheckValue(value, key)
}

func (w *worker) insertBatch(_ context.Context, limit uint64) (uint64, error) {
	session := w.session.(BatchSession)
	count := min(limit, uint64(max(batchBytes/w.data.ValueBytes, 1)))
	first := w.data.Claim(count)
	began := time.Since(w.epoch)
	for record := first; record < first+count; record++ {
		key := w.data.KeyOf(record)
		w.key = key.Append(w.key[:0])
		session.Stage(w.key, w.stream.Value(key))
	}
	if err := session.Commit(); err != nil {
		return 0, fmt.Errorf("insert of %d records: %w", count, err)
	}
	w.latencies.record(workload.Insert, time.Since(w.epoch)-began, int64(count))
	w.data.Acknowledge(first, count)
	return count, nil
}

func addAt(counts []uint64, index int, count uint64) []uint64 {
	for len(counts) <= index {
		counts = append(counts, 0)
	}
	counts[index] += count
	return counts
}

func operationsOf(workers []*worker) (total uint64) {
	for _, w := range workers {
		total += w.done.Load()
	}
	return total
}
