package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/verify"
)

const (
	maxVerifyClients    = 64
	minVerifyValueBytes = 16
)

type verifyJob struct {
	cluster   connect.Flags
	options   verify.Options
	clients   int
	duration  time.Duration
	valueSize size.Bytes
	html      string
}

func verifyCommand() *cobra.Command {
	j := verifyJob{valueSize: 256}
	command := &cobra.Command{
		Use:     "verify",
		Short:   "Record concurrent calls, and check that their history is linearizable",
		Example: "  kaiso-loadgen verify --keyspace orders --duration 1m",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !command.Flags().Changed("seed") {
				j.options.Seed = uint64(rand.Uint32())
			}
			if err := j.check(); err != nil {
				return err
			}
			return j.run(command.Context(), command.OutOrStdout())
		},
	}
	j.cluster.Register(command)
	flags := command.Flags()
	flags.DurationVar(&j.duration, "duration", 10*time.Second, "how long to record")
	flags.IntVar(&j.clients, "clients", 8, "concurrent clients, each with its own connections")
	flags.IntVar(&j.options.CallsPerSecond, "rate", 2000, "the most calls a second, of all clients together; 0 sets no limit")
	flags.Var(&j.valueSize, "value-size", "size of the values that are not counters")
	flags.Uint64Var(&j.options.Seed, "seed", 0, "decides what each client calls (default: a random one)")
	flags.DurationVar(&j.options.CheckTimeout, "check-timeout", 30*time.Second, "time allowed for checking each group of keys")
	flags.StringVar(&j.html, "html", "", "write the picture of a violation to `FILE` (default: the keys' prefix and .html)")
	return command
}

func (j *verifyJob) check() error {
	switch {
	case j.duration <= 0 || j.options.CheckTimeout <= 0 || j.cluster.Timeout <= 0:
		return errors.New("--duration, --timeout and --check-timeout must be positive, such as 30s")
	case j.clients < 1 || j.clients > maxVerifyClients:
		return fmt.Errorf("--clients must be 1 to %d", maxVerifyClients)
	case j.options.CallsPerSecond < 0:
		return errors.New("--rate must be positive, or 0 for no limit")
	case j.valueSize < minVerifyValueBytes || j.valueSize > verify.MaxValueBytes:
		return fmt.Errorf("--value-size must be %d bytes to %s", minVerifyValueBytes, size.Bytes(verify.MaxValueBytes))
	}
	return nil
}

func (j *verifyJob) run(ctx context.Context, out io.Writer) (err error) {
	var keyspace *kaiso.Keyspace
	for range j.clients {
		client, err := j.cluster.Client()
		if err != nil {
			return err
		}
		defer client.Close()
		keyspace = client.Keyspace(j.cluster.Keyspace)
		j.options.Stores = append(j.options.Stores, keyspace)
	}
	described, err := describeKeyspace(ctx, j.cluster)
	if err != nil {
		return err
	}
	j.options.Groups = described.GetGroups()
	name := fmt.Sprintf("verify-%016x", rand.Uint64())
	j.options.Prefix, j.options.ValueBytes, j.options.LastReadTimeout = name+"-", int(j.valueSize), j.cluster.Timeout
	fmt.Fprintf(out, "seed %d, %d clients, keys under %s\n", j.options.Seed, j.clients, j.options.Prefix)
	if !verify.Grouped(j.options.Groups) {
		fmt.Fprintln(out, "The keyspace has no groups, so each batch keeps to one key, and there are no scans.")
	}

	run := verify.Start(ctx, j.options)
	select {
	case <-time.After(j.duration):
	case <-run.Stopped():
	}
	err = run.Finish(ctx)
	counts := run.Counts()
	fmt.Fprintf(out, "%d reads; %d writes acknowledged, %d refused and %d that may have applied; %d calls failed\n",
		counts.Reads, counts.Writes, counts.Refused, counts.Open, counts.Failed)

	if violation, found := errors.AsType[*verify.Violation](err); found {
		if j.html == "" {
			j.html = name + ".html"
		}
		if failure := violation.Visualize(j.html); failure != nil {
			return fmt.Errorf("%w\nIts picture could not be written: %w", err, failure)
		}
		return fmt.Errorf("%w\nSee %s. The keys were left as they are", err, j.html)
	}
	if failure := keyspace.DeleteRange(context.WithoutCancel(ctx), kaiso.Range{Prefix: []byte(j.options.Prefix)}); failure != nil {
		fmt.Fprintf(os.Stderr, "The keys under %s may be left: %v\n", j.options.Prefix, failure)
	}
	if err == nil {
		fmt.Fprintln(out, "linearizable")
	}
	return err
}
