package lab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	multiGetKeys = 500
	// bulkLead lets the nodes notice the reader, and the bulk work get going.
	bulkLead = time.Second
)

// readBatch checks a MultiGet of uniformly random keys.
func readBatch(ctx context.Context, keyspace *kaiso.Keyspace, data *workload.Dataset, random *rand.Rand) error {
	var wanted [multiGetKeys]workload.Key
	keys := make([][]byte, multiGetKeys)
	for i := range wanted {
		wanted[i] = data.KeyOf(random.Uint64N(data.Records))
		keys[i] = wanted[i].Append(nil)
	}
	results, err := keyspace.MultiGet(ctx, keys)
	for i := 0; i < len(results) && err == nil; i++ {
		if err = results[i].Err; err == nil {
			err = workload.CheckValue(results[i].Value, wanted[i])
		}
	}
	return err
}

// multiGetP99 has one caller read without a pause, for the lead and then the span. The result is in microseconds.
func (l *Lab) multiGetP99(ctx context.Context, side *Side, lead, span time.Duration) (float64, error) {
	l.round++
	random, start := rand.New(rand.NewPCG(l.Seed, uint64(l.round))), time.Now().Add(l.span(lead))
	var latencies []time.Duration
	for len(latencies) == 0 || time.Since(start) < l.span(span) {
		began := time.Now()
		if err := readBatch(ctx, side.Cluster().Keyspace, side.data, random); err != nil {
			return 0, err
		}
		if began.After(start) {
			latencies = append(latencies, time.Since(began))
		}
	}
	slices.Sort(latencies)
	p99 := latencies[len(latencies)*99/100]
	if l.Verbose {
		l.Console.Printf("  %d MultiGets, with a median of %s and a p99 of %s", len(latencies), latencies[len(latencies)/2], p99)
	}
	return float64(p99) / float64(time.Microsecond), nil
}

// loadUntil loads ever new keys until done is closed, and returns the bytes a second that it had stored by then.
func loadUntil(ctx context.Context, keyspace *kaiso.Keyspace, done <-chan struct{}) (float64, error) {
	load, err := keyspace.NewLoad(ctx, kaiso.LoadOptions{})
	if err != nil {
		return 0, err
	}
	value, began := make([]byte, ValueBytes), time.Now()
	for slot := uint64(0); err == nil && !closed(done); slot++ {
		key := workload.SlotKey(slot)
		workload.FillValue(value, key, slot)
		err = load.Add(kaiso.Record{Key: key.Append(nil), Value: value})
	}
	rate := float64(load.Totals().StoredBytes) / time.Since(began).Seconds()
	_, finished := load.Finish()
	return rate, errors.Join(err, finished)
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// CompareBesideBulkWork sets the p99 of MultiGets during a bulk load and the rebuilding of a replica
// against that alone. It also returns the bytes a second that the load stored.
func (l *Lab) CompareBesideBulkWork(ctx context.Context, side *Side, rounds int, span time.Duration) (ratio Ratio, loadedPerSecond float64, err error) {
	ratio.Name, rounds = "MultiGets", l.rounds(rounds)
	err = l.Console.Wait("loading "+side.Name, func() error { return importInBulk(ctx, side.Cluster().Keyspace, side.data) })
	if err != nil {
		return ratio, 0, err
	}
	round := func() (err error) {
		var alone, beside float64
		if alone, err = l.multiGetP99(ctx, side, bulkLead, span); err != nil {
			return err
		}
		return withKeyspace(ctx, side, "loaded", side.Nodes, func(loaded *kaiso.Keyspace) error {
			var work errgroup.Group
			done := make(chan struct{})
			work.Go(func() error {
				rate, err := loadUntil(ctx, loaded, done)
				loadedPerSecond += rate / float64(rounds)
				return err
			})
			// A move fills a new replica just as a repair does.
			work.Go(func() (err error) {
				for err == nil && !closed(done) {
					err = side.Cluster().MoveReplica(ctx, "rebuilt")
				}
				return err
			})
			beside, err = l.multiGetP99(ctx, side, bulkLead, span)
			close(done)
			ratio.add(beside, alone)
			return errors.Join(err, work.Wait())
		})
	}
	err = withKeyspace(ctx, side, "rebuilt", 1, func(rebuilt *kaiso.Keyspace) error {
		err := errors.Join(importInBulk(ctx, rebuilt, workload.NewDataset(shapeOf(l.Records/importShare), l.Seed)), side.settle(ctx))
		if err == nil {
			_, err = l.multiGetP99(ctx, side, 0, span)
		}
		for number := 1; number <= rounds && err == nil; number++ {
			err = l.Console.Wait(fmt.Sprintf("round %d of %d", number, rounds), round)
		}
		return err
	})
	return ratio, loadedPerSecond, err
}
