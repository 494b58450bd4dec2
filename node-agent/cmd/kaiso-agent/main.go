// Command kaiso-agent serves keys from one machine's tiers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/version"
	"kaiso.dev/kaiso/node-agent/agent"
)

func main() {
	var configPath string
	command := &cobra.Command{
		Use:     "kaiso-agent --config FILE",
		Short:   "Serve keys from this machine's tiers",
		Version: version.String(),
		Args:    cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error { return run(configPath) },
	}
	command.Flags().StringVar(&configPath, "config", "", "the YAML `FILE` that lists the tiers; see docs/agent.md")
	if err := command.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "kaiso-agent:", err)
		os.Exit(2)
	}
}

func run(configPath string) error {
	if configPath == "" {
		return errors.New("--config is missing: give a YAML file that lists the tiers, or run `kaiso dev` for a local cluster")
	}
	config, err := agent.LoadConfig(configPath)
	if err != nil {
		return err
	}
	config.Memory.TuneRuntime()
	signaled, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer restoreSignals()
	running, err := agent.Start(config, config.Log.Logger())
	if err != nil {
		return err
	}
	fmt.Println("listening", running.Address())
	context.AfterFunc(signaled, func() {
		restoreSignals() // A second signal ends the process at once.
		running.Close()
	})
	return running.Wait()
}
