// Package backup holds the commands that back keyspaces up and restore them.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/archive"
	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/cli/transfer"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/size"
)

const (
	defaultParallel, mostParallel = kaiso.DefaultLoadParallel, kaiso.MaxLoadParallel
	// leastRate is that of each shard being read. Its agent would take a slower reader for stalled.
	leastRate = 64 * size.KiB
)

// Commands returns backup and restore.
func Commands(flags *connect.Flags) []*cobra.Command {
	backup := backupCommand(flags)
	backup.AddCommand(listCommand(flags), verifyCommand(flags), pruneCommand(flags))
	return []*cobra.Command{backup, restoreCommand(flags)}
}

// job is one run of a command.
type job struct {
	*cobra.Command
	flags *connect.Flags
	store objects.Store
}

// onStore gives a command its one argument, and a context that ends at the first signal, so that it can clean up.
func onStore(command *cobra.Command, flags *connect.Flags, run func(context.Context, job) error) *cobra.Command {
	command.Args = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 {
			return fmt.Errorf("usage: %s, where DIR is a folder or s3://BUCKET/PREFIX", command.UseLine())
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, arguments []string) (err error) {
		j := job{Command: command}
		if j.flags, err = flags.For(command, true); err != nil {
			return err
		}
		if j.store, err = objects.Open(arguments[0], j.flags.Timeout); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		if err = run(ctx, j); err != nil && ctx.Err() != nil {
			return fmt.Errorf("interrupted, and safe to run again: %w", err)
		}
		return err
	}
	return command
}

func (j job) say(format string, arguments ...any) {
	fmt.Fprintln(j.OutOrStdout(), terminal.Escape(fmt.Sprintf(format, arguments...)))
}

// throttle is the flags that bound a job's load on the cluster.
type throttle struct {
	rate     size.Bytes
	parallel int
}

func (t *throttle) register(command *cobra.Command, whatIsParallel string) {
	command.Flags().Var(&t.rate, "rate", "at most `SIZE` of keys and values a second, such as 50MiB; 0 is no limit")
	command.Flags().IntVar(&t.parallel, "parallel", defaultParallel, whatIsParallel)
}

func (t *throttle) check() error {
	if t.parallel < 1 || t.parallel > mostParallel {
		return fmt.Errorf("--parallel is %d: give 1 to %d", t.parallel, mostParallel)
	}
	if t.rate != 0 && t.rate < leastRate {
		return fmt.Errorf("--rate counts bytes, and %s a second is too slow: give %s or more", t.rate, leastRate)
	}
	return nil
}

func backupCommand(flags *connect.Flags) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup DIR",
		Short: "Back a keyspace up to a folder or to s3://BUCKET/PREFIX, while it serves",
		Long: `Back a keyspace up to a folder or to s3://BUCKET/PREFIX, while it serves.

Each shard is read at one moment, and only what DIR lacks is stored. For S3, set AWS_ACCESS_KEY_ID,
AWS_SECRET_ACCESS_KEY, AWS_REGION and, unless the store is Amazon's, AWS_ENDPOINT_URL.`,
		Example: `  kaiso backup /mnt/backups --keyspace orders --keep 7
  kaiso backup verify /mnt/backups`,
	}
	var limits throttle
	var keep int
	var full, asJSON bool
	limits.register(command, "read `N` shards at once")
	command.Flags().IntVar(&keep, "keep", 0, "afterwards, remove all but the keyspace's newest `N` backups")
	command.Flags().BoolVar(&full, "full", false, "also store the chunks that DIR has, which mends damaged ones")
	command.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON")
	return onStore(command, flags, func(ctx context.Context, j job) error {
		if j.Flags().Changed("keep") && keep < 1 {
			return errKeepOne
		}
		made, err := j.backUp(ctx, limits, full)
		if err != nil {
			return err
		}
		report := j.say
		if asJSON {
			report, err = func(string, ...any) {}, j.printJSON(made)
		}
		report("Backed up %s of keyspace %s as %s; stored %s.", made.contents(), made.Keyspace, made.ID, humanize.IBytes(*made.StoredBytes))
		if err != nil || keep == 0 {
			return err
		}
		if err := prune(ctx, archive.Archive{Store: j.store, Keyspace: made.Keyspace}, keep, report); err != nil {
			return fmt.Errorf("the backup %s is made, but --keep failed: %w", made.ID, err)
		}
		return nil
	})
}

func (j job) backUp(ctx context.Context, limits throttle, full bool) (view, error) {
	if err := limits.check(); err != nil {
		return view{}, err
	}
	if limits.rate != 0 {
		limits.parallel = min(limits.parallel, int(limits.rate/leastRate))
	}
	j.flags.Keyspace = cmp.Or(j.flags.Keyspace, routing.DefaultKeyspace)
	agents := &cluster{flags: j.flags, endpoints: j.flags.Endpoints()}
	keyspace, err := agents.describe(ctx)
	if err != nil {
		return view{}, err
	}
	bar := terminal.NewProgress(j.ErrOrStderr(), "backing up", terminal.UnknownTotal)
	defer bar.Finish()
	writer, err := archive.Begin(ctx, j.store, keyspace.Document, func(lock string) {
		bar.Println(terminal.Escape("waiting for a prune to end, or for its lock " + lock + " to be 10 minutes old"))
	})
	if err != nil {
		return view{}, err
	}
	defer writer.Close()
	writer.Full = full
	t := taker{cluster: agents, keyspaceID: keyspace.KeyspaceId, writer: writer, pace: transfer.Pace(limits.rate), bar: bar}
	shards, err := t.take(ctx, limits.parallel)
	if err != nil {
		return view{}, err
	}
	manifest, err := writer.Commit(ctx, shards)
	if err != nil {
		return view{}, err
	}
	made := viewOf(keyspace.Document.Name, manifest)
	made.StoredBytes = new(writer.StoredBytes())
	return made, nil
}

func restoreCommand(flags *connect.Flags) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore DIR",
		Short: "Create the keyspace that --keyspace names, from a backup",
		Long: `Create the keyspace that --keyspace names, from the newest backup in a folder or at s3://BUCKET/PREFIX.

The name must be free, and the keyspace appears under it only once it is whole.`,
		Example: `  kaiso restore /mnt/backups --keyspace orders
  kaiso restore s3://backups/prod --from orders --id 20270103-020000-k3vq7a --keyspace orders-sunday`,
	}
	var limits throttle
	var from, id string
	var replicas uint32
	limits.register(command, "load `N` chunks at once")
	command.Flags().StringVar(&from, "from", "", "`NAME` of the keyspace that was backed up, if DIR holds several")
	command.Flags().StringVar(&id, "id", "", "`ID` of the backup, if not the newest")
	command.Flags().Uint32Var(&replicas, "replicas", 0, "keep `N` replicas, in place of the backup's count")
	return onStore(command, flags, func(ctx context.Context, j job) (err error) {
		if err := limits.check(); err != nil {
			return err
		}
		if err := resource.CheckName(j.flags.Keyspace); err != nil {
			return fmt.Errorf("--keyspace: %w", err)
		}
		if j.Flags().Changed("replicas") && replicas != 1 && replicas != 3 && replicas != 5 {
			return errors.New("--replicas takes 1, 3 or 5")
		}
		r := restorer{flags: j.flags, parallel: limits.parallel, pace: transfer.Pace(limits.rate)}
		if r.backup, err = j.choose(ctx, from, id); err != nil {
			return err
		}
		if r.manifest, err = r.backup.Manifest(ctx); err != nil {
			return err
		}
		chosen := viewOf(r.backup.Keyspace, r.manifest)
		r.bar = terminal.NewProgress(j.ErrOrStderr(), "restoring", int64(chosen.Bytes))
		err = r.restore(ctx, replicas)
		if r.bar.Finish(); err == nil {
			j.say("Restored %s to keyspace %s, from backup %s of %s.", chosen.contents(), j.flags.Keyspace, chosen.ID, chosen.Keyspace)
		}
		return err
	})
}
