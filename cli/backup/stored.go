package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/archive"
	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/cli/transfer"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The commands of this file need no cluster. Without --keyspace, they take every keyspace of the store.

var errKeepOne = errors.New("--keep takes the number of backups to keep: give 1 or more")

// view is a backup as --json shows it.
type view struct {
	ID       string    `json:"id"`
	Keyspace string    `json:"keyspace"`
	Started  time.Time `json:"startedAt"`
	Finished time.Time `json:"finishedAt"`
	Keys     uint64    `json:"keys"`
	Bytes    uint64    `json:"bytes"`
	// StoredBytes is known only to the command that made it.
	StoredBytes *uint64 `json:"storedBytes,omitempty"`
}

func viewOf(keyspace string, manifest *kaisov1.BackupManifest) view {
	v := view{ID: manifest.Id, Keyspace: keyspace, Started: manifest.Started.AsTime(), Finished: manifest.Finished.AsTime()}
	v.Keys, v.Bytes = archive.Totals(manifest)
	return v
}

func (v view) contents() string {
	return fmt.Sprintf("%s (%s)", transfer.Count(v.Keys, "key"), humanize.IBytes(v.Bytes))
}

func (j job) printJSON(v view) error { return json.NewEncoder(j.OutOrStdout()).Encode(v) }

// find returns the backups of each keyspace that has any, oldest first. An empty name or ID fits all.
func (j job) find(ctx context.Context, keyspace, id string) (found [][]archive.Backup, _ error) {
	archives, err := archive.All(ctx, j.store)
	if err != nil {
		return nil, err
	}
	for _, a := range archives {
		if keyspace != "" && a.Keyspace != keyspace {
			continue
		}
		backups, err := a.Backups(ctx)
		if err != nil {
			return nil, err
		}
		if backups = slices.DeleteFunc(backups, func(b archive.Backup) bool { return id != "" && b.ID != id }); len(backups) > 0 {
			found = append(found, backups)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	wanted := "backup"
	if id != "" {
		wanted += fmt.Sprintf(" with the ID %.64q", id)
	}
	if keyspace != "" {
		wanted += fmt.Sprintf(" of keyspace %.64q", keyspace)
	}
	return nil, fmt.Errorf("%s holds no %s: name the place that `kaiso backup` was given, where each finished one has a file KEYSPACE/manifests/ID",
		j.store.Locate(""), wanted)
}

// findGiven is find, for --keyspace.
func (j job) findGiven(ctx context.Context, id string) ([][]archive.Backup, error) {
	if j.Flags().Changed("keyspace") {
		return j.find(ctx, cmp.Or(j.flags.Keyspace, routing.DefaultKeyspace), id)
	}
	return j.find(ctx, "", id)
}

// choose picks the backup to restore. Of several keyspaces, it takes the one that is named like the new one.
func (j job) choose(ctx context.Context, from, id string) (archive.Backup, error) {
	found, err := j.find(ctx, from, id)
	if err != nil {
		return archive.Backup{}, err
	}
	var names []string
	for _, backups := range found {
		newest := backups[len(backups)-1]
		if len(found) == 1 || newest.Keyspace == j.flags.Keyspace {
			return newest, nil
		}
		names = append(names, newest.Keyspace)
	}
	return archive.Backup{}, fmt.Errorf("%s holds backups of %s: choose one with --from", j.store.Locate(""), strings.Join(names, ", "))
}

// eachManifest goes on after a failure, and returns them all. It passes over a backup that is pruned in favour of a later one.
func eachManifest(ctx context.Context, backups []archive.Backup, use func(archive.Backup, *kaisov1.BackupManifest) error) (failures error) {
	for i, backup := range backups {
		manifest, err := backup.Manifest(ctx)
		if err == nil {
			err = use(backup, manifest)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if newest := i == len(backups)-1 || backups[i+1].Keyspace != backup.Keyspace; newest || !errors.Is(err, archive.ErrPruned) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func listCommand(flags *connect.Flags) *cobra.Command {
	command := &cobra.Command{Use: "list DIR", Short: "List the backups, oldest first"}
	var asJSON bool
	command.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON for each")
	return onStore(command, flags, func(ctx context.Context, j job) error {
		found, err := j.findGiven(ctx, "")
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(j.OutOrStdout(), 0, 0, 2, ' ', 0)
		if !asJSON {
			fmt.Fprintln(table, "KEYSPACE\tID\tSTARTED\tTOOK\tKEYS\tSIZE")
		}
		err = eachManifest(ctx, slices.Concat(found...), func(backup archive.Backup, manifest *kaisov1.BackupManifest) error {
			v := viewOf(backup.Keyspace, manifest)
			if asJSON {
				return j.printJSON(v)
			}
			_, err := fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%s\t%s\n", v.Keyspace, v.ID, v.Started.Format(time.RFC3339),
				v.Finished.Sub(v.Started).Round(time.Second), humanize.Comma(int64(v.Keys)), humanize.IBytes(v.Bytes))
			return err
		})
		return errors.Join(err, table.Flush())
	})
}

func verifyCommand(flags *connect.Flags) *cobra.Command {
	command := &cobra.Command{Use: "verify DIR", Short: "Read and check every byte of each keyspace's newest backup"}
	var id string
	var all bool
	command.Flags().StringVar(&id, "id", "", "check the backup with this `ID`")
	command.Flags().BoolVar(&all, "all", false, "check the older backups too")
	return onStore(command, flags, func(ctx context.Context, j job) error {
		found, err := j.findGiven(ctx, id)
		if err != nil {
			return err
		}
		for i, backups := range found {
			if !all {
				found[i] = backups[len(backups)-1:]
			}
		}
		return eachManifest(ctx, slices.Concat(found...), func(backup archive.Backup, manifest *kaisov1.BackupManifest) error {
			v := viewOf(backup.Keyspace, manifest)
			bar := terminal.NewProgress(j.ErrOrStderr(), "verifying", int64(v.Bytes))
			err := backup.Read(ctx, manifest, func(key []byte, record chunk.Record) error {
				bar.Add(len(key) + len(record.Value))
				return nil
			})
			if bar.Finish(); err == nil {
				j.say("Backup %s of keyspace %s is whole: %s.", v.ID, v.Keyspace, v.contents())
			}
			return err
		})
	})
}

func pruneCommand(flags *connect.Flags) *cobra.Command {
	command := &cobra.Command{Use: "prune DIR --keep N", Short: "Remove all but each keyspace's newest backups"}
	var keep int
	command.Flags().IntVar(&keep, "keep", 0, "keep the newest `N`")
	return onStore(command, flags, func(ctx context.Context, j job) error {
		if keep < 1 {
			return errKeepOne
		}
		found, err := j.findGiven(ctx, "")
		for _, backups := range found {
			err = errors.Join(err, prune(ctx, backups[0].Archive, keep, j.say))
		}
		return err
	})
}

func prune(ctx context.Context, a archive.Archive, keep int, report func(format string, arguments ...any)) error {
	pruned, err := a.Prune(ctx, keep)
	if err != nil {
		return err
	}
	space := "freed " + humanize.IBytes(pruned.FreedBytes)
	if pruned.Rival != "" {
		space = "left the chunks for the next prune, since a backup holds " + pruned.Rival
	}
	report("Removed %s of keyspace %s; %s.", transfer.Count(uint64(pruned.Removed), "backup"), a.Keyspace, space)
	return nil
}
