package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/transfer"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	// An import holds this share of the records, since puts would take minutes for all.
	importShare = 4
	// putsInFlight is the default of `kaiso import`.
	putsInFlight = 256
)

// importOf gives a data set's records in random order of keys, as a pipe would.
func importOf(data *workload.Dataset) transfer.Import {
	return transfer.Import{Stream: true, Messages: io.Discard, Read: func(sink records.Sink) error {
		for i := range data.Records {
			key, value := data.KeyOf(i), make([]byte, data.ValueBytes)
			workload.FillValue(value, key, i)
			if err := sink.Put(records.Record{Key: key.Append(nil), Value: value, Line: int(i) + 1}); err != nil {
				return err
			}
		}
		return nil
	}}
}

func importInBulk(ctx context.Context, keyspace *kaiso.Keyspace, data *workload.Dataset) error {
	_, err := importOf(data).RunBulk(ctx, keyspace, kaiso.DefaultLoadParallel)
	return err
}

func importByPuts(ctx context.Context, keyspace *kaiso.Keyspace, data *workload.Dataset) error {
	puts, job := transfer.StartPuts(ctx, keyspace, putsInFlight, false), importOf(data)
	defer puts.Close()
	job.Sink = puts
	_, err := job.Run(ctx)
	return err
}

// withKeyspace lends a new keyspace to a client of low priority, such as `kaiso import` has, and then purges it.
func withKeyspace(ctx context.Context, side *Side, name string, replicas int, use func(*kaiso.Keyspace) error) error {
	cluster := side.Cluster()
	if err := cluster.ApplyKeyspace(ctx, name, fmt.Sprint("replicas: ", replicas)); err != nil {
		return err
	}
	client, err := cluster.ConnectAtLowPriority()
	if err != nil {
		return err
	}
	defer client.Close()
	if err := use(client.Keyspace(name)); err != nil {
		return err
	}
	_, err = cluster.Kaiso(ctx, io.Discard, "keyspace", "delete", name, "--grace", "0")
	return errors.Join(err, side.settle(ctx))
}

// CompareImports sets `kaiso import --bulk` against `kaiso import`, each into a new keyspace, in KiB a second.
func (l *Lab) CompareImports(ctx context.Context, side *Side, rounds int) (ratio Ratio, err error) {
	data := workload.NewDataset(shapeOf(l.Records/importShare), l.Seed)
	measure := func(label string, run func(context.Context, *kaiso.Keyspace, *workload.Dataset) error) (rate float64) {
		if err != nil {
			return 0
		}
		err = l.Console.Wait(label, func() error {
			return withKeyspace(ctx, side, "imported", side.Nodes, func(keyspace *kaiso.Keyspace) error {
				took, err := timed(func() error { return run(ctx, keyspace, data) })
				debt, drained := side.drain(ctx)
				if rate = float64(data.Bytes()) / 1024 / (took + debt).Seconds(); l.Verbose {
					l.Console.Printf("  %s: %s, and %s of compactions", label, took.Round(time.Millisecond), debt.Round(time.Millisecond))
				}
				if err = errors.Join(err, drained); err != nil {
					return err
				}
				return readBatch(ctx, keyspace, data, rand.New(rand.NewPCG(l.Seed, 0)))
			})
		})
		return rate
	}
	ratio.Name = "imports"
	for round := range l.rounds(rounds) {
		label := fmt.Sprintf("round %d of %d", round+1, l.rounds(rounds))
		puts := measure(label+", puts", importByPuts)
		ratio.add(measure(label+", bulk", importInBulk), puts)
	}
	return ratio, err
}
