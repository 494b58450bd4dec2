package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/devcluster"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/scratch"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/loadgen/ycsb"
	"kaiso.dev/kaiso/node-agent/store"
)

type ycsbJob struct {
	ycsb.Options
	verbose          bool
	fastDir, slowDir string
}

func ycsbCommand() *cobra.Command {
	var job ycsbJob
	command := &cobra.Command{
		Use:     "ycsb [flags] [-- YCSB's own arguments]",
		Short:   "Run the YCSB client's workloads A to F, with its data-integrity check on",
		Example: "  kaiso-loadgen ycsb\n  kaiso-loadgen ycsb --endpoint 127.0.0.1:7400 --phases load,a -- -target 1000",
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) > 0 && command.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q: name workloads with --phases, and put YCSB's own arguments after --", arguments[0])
			}
			job.Arguments = arguments
			if err := job.Check(); err != nil {
				return err
			}
			if len(job.Endpoints) == 0 {
				return job.runOnNewCluster(command.Context(), command.OutOrStdout(), command.ErrOrStderr())
			}
			return job.run(command.Context(), command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&job.Endpoints, "endpoint", nil, "agents to call, as comma-separated `HOST:PORT` (default: three new ones)")
	flags.StringSliceVar(&job.Phases, "phases", ycsb.Phases, "the comma-separated `PHASES` to run, in order")
	flags.IntVar(&job.Records, "records", 100_000, "records of 10 fields of 100 bytes")
	flags.IntVar(&job.Operations, "operations", 30_000, "operations of each workload")
	flags.IntVar(&job.Threads, "threads", 32, "YCSB's threads")
	flags.BoolVar(&job.verbose, "verbose", false, "show what YCSB says as it runs")
	addFolderFlags(command, &job.fastDir, &job.slowDir)
	return command
}

func (j *ycsbJob) runOnNewCluster(ctx context.Context, out, problems io.Writer) (err error) {
	const nodes, recordBytes, leastRecords = 3, 1200, 100_000
	dataBytes := uint64(max(j.Records, leastRecords)) * recordBytes
	fast, err := scratch.New(j.fastDir, nodes*dataBytes/2)
	if err != nil {
		return fmt.Errorf("%w: name another folder with --fast-dir, or use fewer --records", err)
	}
	defer func() { err = errors.Join(err, fast.Remove()) }()
	slow, err := scratch.NewOnDisk(j.slowDir, nodes*lab.Roomy*dataBytes)
	if err != nil {
		return fmt.Errorf("%w: name a folder on a disk with --slow-dir", err)
	}
	defer func() { err = errors.Join(err, slow.Remove()) }()

	config := lab.EngineConfig(uint64(max(j.Records, leastRecords)))
	config.Tiers = []store.Tier{target.Tier("fast", fast.Path, dataBytes/2), target.Tier("disk", slow.Path, lab.Roomy*dataBytes)}
	cluster, err := devcluster.Start(ctx, slow.Path, nodes, config)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	j.Endpoints = cluster.Endpoints
	fmt.Fprintf(out, "Started %d agents, with a fast tier in %s and a slow one in %s.\n", nodes, fast.Path, slow.Path)
	return j.run(ctx, out, problems)
}

func (j *ycsbJob) run(ctx context.Context, out, problems io.Writer) error {
	const shownChatterBytes = 2000
	screen := console.New(out)
	for _, phase := range j.Phases {
		var said bytes.Buffer
		var report ycsb.Report
		err := screen.Wait(phase, func() (err error) {
			var chatter io.Writer = &said
			if j.verbose {
				chatter = problems
			}
			report, err = j.Run(ctx, phase, chatter)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w\n%.*s", phase, err, shownChatterBytes, &said)
		}
		var parts []string
		for _, kind := range ycsb.Kinds {
			if count := report.Succeeded(kind); count > 0 {
				parts = append(parts, fmt.Sprintf("%s %ss, p99 %s", console.Count(count), strings.ToLower(kind), console.Micros(report.P99Micros(kind))))
			}
		}
		screen.Printf("%-4s %7s ops/s  %s", phase, console.Count(report.Rate()), strings.Join(parts, "; "))
	}
	screen.Printf("No operation failed, and every read was verified.")
	return nil
}
