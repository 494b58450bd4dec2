package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/loadgen/bench"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/demo"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/scratch"
)

func benchCommand() *cobra.Command {
	var options lab.Options
	var only []string
	var keepAwake bool
	var jsonFile, fastDir, slowDir string
	command := &cobra.Command{
		Use:     "bench SUITE",
		Short:   "Compare Kaiso with its baselines",
		Long:    "Compare Kaiso with its baselines. The suites are " + bench.Names() + ".",
		Example: "  kaiso-loadgen bench core --json core.json\n  kaiso-loadgen bench tiers --only hotspot,ycsb-a --verbose",
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 1 {
				return errors.New("name one suite: " + bench.Names())
			}
			suite, err := bench.Select(arguments[0], only)
			if err != nil {
				return err
			}
			if err := checkWritable(jsonFile); err != nil {
				return fmt.Errorf("--json: %w", err)
			}
			if options.Quick && !command.Flags().Changed("records") {
				options.Records = lab.LeastRecords
			}
			options.Console, suite.KeepAwake = console.New(command.ErrOrStderr()), keepAwake
			report, err := suite.Run(command.Context(), options, fastDir, slowDir)
			if len(report.Rows) > 0 {
				report.Print(command.OutOrStdout())
				err = errors.Join(err, saveJSON(jsonFile, report))
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&jsonFile, "json", "", "also write the results to `FILE`")
	flags.StringSliceVar(&only, "only", nil, "run only these comma-separated `ROWS`")
	flags.BoolVar(&options.Quick, "quick", false, "a smoke run of seconds, whose figures mean nothing")
	flags.BoolVar(&options.Verbose, "verbose", false, "print each round, with the scheme and the tiers' bytes and reads")
	flags.BoolVar(&keepAwake, "keep-awake", false, "spin on idle processors, for a virtual machine whose host is slow to resume them")
	flags.Uint64Var(&options.Records, "records", lab.UsualRecords, "records on each side; with fewer, the engine's sizes shrink too")
	flags.Uint64Var(&options.Seed, "seed", 1, "decides the hot keys and the operations")
	addFolderFlags(command, &fastDir, &slowDir)
	return command
}

func demoCommand() *cobra.Command {
	var options demo.Options
	command := &cobra.Command{
		Use:   "demo",
		Short: "Start a cluster, load real files, kill an agent, and show placement and speed",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return demo.Run(command.Context(), console.New(command.OutOrStdout()), options)
		},
	}
	command.Flags().BoolVar(&options.Quick, "quick", false, "a smoke run of seconds, whose figures mean nothing")
	addFolderFlags(command, &options.FastDir, &options.SlowDir)
	return command
}

func addFolderFlags(command *cobra.Command, fastDir, slowDir *string) {
	command.Flags().StringVar(fastDir, "fast-dir", scratch.DefaultFast, "put the fast tier in a new folder under `DIR`")
	command.Flags().StringVar(slowDir, "slow-dir", "",
		"put the slow tier in a new folder under `DIR`, on a disk (default: your cache folder, or else the one for temporary files)")
}

// checkWritable fails before minutes of work would be lost, and changes nothing.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, os.ErrNotExist) {
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			defer os.Remove(path)
		}
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func saveJSON(path string, value any) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeJSON(file, value), file.Close())
}

func writeJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
