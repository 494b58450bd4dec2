package runner

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/loadgen/workload"
)

// Options say how much to run.
type Options struct {
	Threads int
	// A run ends at whichever of these comes first. Zero sets no bound.
	Duration   time.Duration
	Operations uint64
	// Pause is each thread's rest between two operations.
	Pause time.Duration
	// Rate, unless 0, makes the load open: operations are due at so many a second, however long the earlier ones
	// take, and each one's latency counts from then.
	Rate float64
	// Round picks the operations, together with the data set's seed.
	Round int
	// Progress, if set, is told ten times a second what share of the run is done.
	Progress func(share float64)
}

// Run drives a store with a mix. It stops at the first failure, which is a
// workload.ErrWrongData when the store gave a wrong answer.
func Run(ctx context.Context, store Store, data *workload.Dataset, mix workload.Mix, options Options) (Result, error) {
	return drive(ctx, store, data, mix, options, (*worker).operate)
}

// Load inserts the records that the data set still lacks, in random key order, and in
// batches if the store takes them. It ignores the bounds in options.
func Load(ctx context.Context, store Store, data *workload.Dataset, options Options) (Result, error) {
	if data.Stored() >= data.Records {
		return Result{}, nil
	}
	options.Duration, options.Operations = 0, data.Records-data.Stored()
	step := (*worker).operate
	if _, ok := store.Session().(BatchSession); ok {
		step = (*worker).insertBatch
	}
	return drive(ctx, store, data, workload.Inserts, options, step)
}

// stepFunc makes at least one operation and at most limit, and returns how many.
type stepFunc func(w *worker, ctx context.Context, limit uint64) (uint64, error)

func drive(ctx context.Context, store Store, data *workload.Dataset, mix workload.Mix, options Options, step stepFunc) (Result, error) {
	if store.InProcess() {
		// A goroutine that blocks in C keeps its P for a while. With too few, fewer
		// threads would be inside the store than were asked for.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), options.Threads+2)))
	}
	workers := make([]*worker, options.Threads)
	for thread := range workers {
		workers[thread] = &worker{session: store.Session(), data: data, stream: data.Stream(mix, options.Round, thread)}
	}

	var timeUp atomic.Bool
	start := time.Now()
	if options.Duration > 0 {
		defer time.AfterFunc(options.Duration, func() { timeUp.Store(true) }).Stop()
	}
	group, ctx := errgroup.WithContext(ctx)
	for thread, w := range workers {
		w.epoch, w.pause = start, options.Pause
		if options.Rate > 0 {
			w.due, w.interval = seconds(float64(thread)/options.Rate), seconds(float64(options.Threads)/options.Rate)
		}
		group.Go(func() error { return w.run(ctx, step, quota(options, thread), &timeUp) })
	}
	if options.Progress != nil {
		var reporter sync.WaitGroup
		reporter.Go(func() { reportProgress(ctx.Done(), workers, start, options) })
		defer reporter.Wait()
	}
	err := group.Wait()
	return newResult(workers, time.Since(start)), err
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

// quota fixes each thread's share beforehand, so that a seed repeats the same operations.
func quota(options Options, thread int) uint64 {
	if options.Operations == 0 {
		return math.MaxUint64
	}
	threads := uint64(options.Threads)
	share := options.Operations / threads
	if uint64(thread) < options.Operations%threads {
		share++
	}
	return share
}

func reportProgress(stop <-chan struct{}, workers []*worker, start time.Time, options Options) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		var share float64
		if options.Operations > 0 {
			share = float64(operationsOf(workers)) / float64(options.Operations)
		}
		if options.Duration > 0 {
			share = max(share, time.Since(start).Seconds()/options.Duration.Seconds())
		}
		options.Progress(min(share, 1))
	}
}
