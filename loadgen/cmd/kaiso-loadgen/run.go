package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	maxThreads = 4096
	// maxBufferBytes bounds the values that the threads hold at once.
	maxBufferBytes = size.GiB
)

// job holds what load and run share.
type job struct {
	store     storeFlags
	options   runner.Options
	records   uint64
	valueSize size.Bytes
	seed      uint64
	json      bool
}

func (j *job) register(command *cobra.Command, threads int) {
	j.store.register(command)
	j.valueSize = size.KiB
	flags := command.Flags()
	flags.Uint64Var(&j.records, "records", 100_000, "records in the data set; give load and run the same")
	flags.Var(&j.valueSize, "value-size", "size of the values to write")
	flags.IntVar(&j.options.Threads, "threads", threads, "concurrent callers")
	flags.Uint64Var(&j.seed, "seed", 1, "decides the hot keys, the operations and the values")
	flags.BoolVar(&j.json, "json", false, "print the result as JSON")
}

func loadCommand() *cobra.Command {
	var j job
	command := &cobra.Command{
		Use:     "load",
		Short:   "Store the records that run works on",
		Example: "  kaiso-loadgen load --records 1000000",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return j.execute(command, workload.Inserts, runner.Load)
		},
	}
	j.register(command, 64)
	return command
}

func runCommand() *cobra.Command {
	var j job
	var mixName, keys string
	command := &cobra.Command{
		Use:     "run",
		Short:   "Run a workload on loaded records, and verify every value read",
		Example: "  kaiso-loadgen run --records 1000000 --workload b --keys hotspot --duration 30s",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			mix, err := workload.ParseMix(mixName)
			if err == nil && keys != "" {
				mix.Keys, err = workload.ParseDistribution(keys)
			}
			if err != nil {
				return err
			}
			if j.options.Operations > 0 && !command.Flags().Changed("duration") {
				j.options.Duration = 0
			} else if j.options.Duration <= 0 {
				return errors.New("--duration must be positive, such as 30s")
			}
			return j.execute(command, mix, func(ctx context.Context, store runner.Store, data *workload.Dataset, options runner.Options) (runner.Result, error) {
				if err := checkLoaded(ctx, store, data); err != nil {
					return runner.Result{}, err
				}
				if mix.Percent[workload.Scan] > 0 {
					if err := j.store.checkScans(ctx); err != nil {
						return runner.Result{}, err
					}
				}
				data.AssumeLoaded()
				return runner.Run(ctx, store, data, mix, options)
			})
		},
	}
	j.register(command, 8)
	flags := command.Flags()
	flags.StringVar(&mixName, "workload", "a", "YCSB's a, b, c, d, e or f, or meta or nutanix")
	flags.StringVar(&keys, "keys", "", "uniform, zipfian, latest or hotspot (default: latest for d, else zipfian)")
	flags.DurationVar(&j.options.Duration, "duration", 10*time.Second, "how long to run")
	flags.Uint64Var(&j.options.Operations, "operations", 0, "stop after this many operations, in place of the default duration")
	return command
}

// checkLoaded tells a forgotten load from lost data, before the run writes anything.
func checkLoaded(ctx context.Context, store runner.Store, data *workload.Dataset) error {
	last := data.End() - workload.SlotKey(1)
	_, found, err := store.Session().Get(ctx, last.Append(nil))
	if err == nil && !found {
		err = fmt.Errorf("%w, which is the last of %d records: was `kaiso-loadgen load` run with as many --records?", workload.Missing(last), data.Records)
	}
	return err
}

type driveFunc func(context.Context, runner.Store, *workload.Dataset, runner.Options) (runner.Result, error)

func (j *job) execute(command *cobra.Command, mix workload.Mix, drive driveFunc) error {
	shape := workload.Shape{Records: j.records, ValueBytes: int(j.valueSize)}
	if err := shape.Check(); err != nil {
		return err
	}
	if most := min(maxThreads, int(maxBufferBytes/j.valueSize)); j.options.Threads < 1 || j.options.Threads > most {
		return fmt.Errorf("--threads must be 1 to %d for values of %s", most, j.valueSize)
	}
	screen := console.New(command.ErrOrStderr())
	store, closeStore, err := j.store.open(j.records, screen)
	if err != nil {
		return err
	}
	defer closeStore()

	var result runner.Result
	if err := screen.Track(mix.Name, func(progress func(float64)) (err error) {
		j.options.Progress = progress
		result, err = drive(command.Context(), store, workload.NewDataset(shape, j.seed), j.options)
		return err
	}); err != nil {
		return err
	}
	summary := summary{
		Workload: mix.Name, Keys: mix.Keys, Records: j.records, ValueBytes: shape.ValueBytes, Threads: j.options.Threads, Seed: j.seed,
		Operations: result.Operations, Seconds: result.Elapsed.Seconds(), OpsPerSecond: result.Rate(), Latencies: result.Latencies,
	}
	if j.json {
		return writeJSON(command.OutOrStdout(), summary)
	}
	return summary.print(command.OutOrStdout())
}

type summary struct {
	Workload     string                `json:"workload"`
	Keys         workload.Distribution `json:"keys"`
	Records      uint64                `json:"records"`
	ValueBytes   int                   `json:"valueBytes"`
	Threads      int                   `json:"threads"`
	Seed         uint64                `json:"seed"`
	Operations   uint64                `json:"operations"`
	Seconds      float64               `json:"seconds"`
	OpsPerSecond float64               `json:"opsPerSecond"`
	Latencies    []runner.Latency      `json:"latencies"`
}

func (s summary) print(out io.Writer) error {
	fmt.Fprintf(out, "%s, %s keys, %s records, %d threads, seed %d\n%s operations in %.2fs: %s a second\n\n",
		s.Workload, s.Keys, console.Count(s.Records), s.Threads, s.Seed, console.Count(s.Operations), s.Seconds, console.Count(s.OpsPerSecond))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OPERATION\tCOUNT\tMEAN\tP50\tP95\tP99\tP99.9\tMAX")
	for _, l := range s.Latencies {
		fmt.Fprintf(table, "%s\t%s", l.Operation, console.Count(l.Count))
		for _, micros := range []float64{l.MeanMicros, l.P50Micros, l.P95Micros, l.P99Micros, l.P999Micros, l.MaxMicros} {
			fmt.Fprint(table, "\t", console.Micros(micros))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
