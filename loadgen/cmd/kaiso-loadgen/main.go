// Command kaiso-loadgen loads Kaiso with verified workloads, and benchmarks it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/version"
	"kaiso.dev/kaiso/loadgen/workload"
)

func main() {
	// A closed pipe must not end the program before it has removed its files.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() {
		stop()
		fmt.Fprintln(os.Stderr, "\nStopping and cleaning up. A second signal ends at once, and leaves files behind.")
	})

	err := newCommand().ExecuteContext(ctx)
	pprof.StopCPUProfile()
	if err == nil {
		return
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(os.Stderr, "kaiso-loadgen:", err)
	if errors.Is(err, workload.ErrWrongData) {
		os.Exit(1)
	}
	os.Exit(2)
}

func newCommand() *cobra.Command {
	var cpuProfile string
	root := &cobra.Command{
		Use:               "kaiso-loadgen",
		Short:             "Load Kaiso with verified workloads, and benchmark it",
		Version:           version.String(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if cpuProfile == "" {
				return nil
			}
			file, err := os.Create(cpuProfile)
			if err != nil {
				return fmt.Errorf("--cpuprofile: %w", err)
			}
			return pprof.StartCPUProfile(file)
		},
	}
	root.PersistentFlags().StringVar(&cpuProfile, "cpuprofile", "", "write a Go CPU profile to `FILE`")
	root.AddCommand(loadCommand(), runCommand(), verifyCommand(), benchCommand(), fleetCommand(), ycsbCommand(), demoCommand())
	return root
}
