package admin

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/cli/checkup"
	"kaiso.dev/kaiso/cli/connect"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/placement-controller/overview"
)

const maxDialedAtOnce = 256

type diagnosis struct {
	Health  overview.Severity `json:"health"`
	Machine []overview.Note   `json:"machine,omitempty"`
	Cluster []overview.Note   `json:"cluster,omitempty"`
}

// unwellError gives the exit status of a condition that failed.
type unwellError struct{ overview.Severity }

func (e unwellError) Error() string { return "something " + verdicts[e.Severity] }
func (unwellError) Unwrap() error   { return kaiso.ErrConditionFailed }

func doctorCommand(flags *connect.Flags) *cobra.Command {
	var config string
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor [FOLDER...]",
		Short: "Check a cluster's health and this machine's tiers, and say what to do",
		Long: `Check a cluster's health and this machine's tiers, and say what to do.

With --config or folders, it checks those on this machine, and the cluster only if --endpoint
or KAISO_ENDPOINT names one. The exit status is 1 if it finds a warning or worse.`,
		Example: `  kaiso doctor
  kaiso doctor /mnt/nvme /mnt/hdd
  kaiso doctor --config /etc/kaiso/agent.yaml --endpoint 10.0.0.11:7400`,
		RunE: func(command *cobra.Command, folders []string) error {
			devices, err := checkup.Devices(config, folders)
			if err != nil {
				return err
			}
			var d diagnosis
			if len(devices) > 0 {
				d.Machine = checkup.Examine(devices)
			}
			if len(devices) == 0 || command.Flags().Changed("endpoint") || os.Getenv("KAISO_ENDPOINT") != "" {
				d.Cluster = examineCluster(command.Context(), flags)
			}
			if d.Health = overview.Gravest(slices.Concat(d.Machine, d.Cluster)); asJSON {
				err = writeJSON(command.OutOrStdout(), d)
			} else {
				err = d.write(command.OutOrStdout())
			}
			if err == nil && d.Health >= overview.Warning {
				return unwellError{d.Health}
			}
			return err
		},
	}
	command.Flags().StringVar(&config, "config", "", "an agent's config `FILE`, whose tiers to check")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func examineCluster(ctx context.Context, flags *connect.Flags) []overview.Note {
	fleet, err := getOverview(ctx, flags, nil)
	if err != nil {
		return []overview.Note{overview.Notef(overview.Critical, "%v", err)}
	}
	severity := overview.OK
	if fleet.NodesUp < len(fleet.Nodes) || fleet.Shards.Leaderless > 0 {
		severity = overview.Info
	}
	return slices.Concat([]overview.Note{overview.Notef(severity, "%s", tally(fleet))}, unreachable(ctx, flags, fleet), fleet.Findings)
}

// unreachable finds what the controller cannot: nodes that are up, at addresses that do not work from here.
func unreachable(ctx context.Context, flags *connect.Flags, fleet *overview.Fleet) []overview.Note {
	notes := make([]overview.Note, len(fleet.Nodes))
	var dials errgroup.Group
	dials.SetLimit(maxDialedAtOnce)
	for i, node := range fleet.Nodes {
		if node.State == overview.Down {
			continue
		}
		dials.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, flags.Timeout)
			defer cancel()
			endpoint := node.Status.Node.GetEndpoint()
			if _, err := connect.GetRoutes(ctx, flags, endpoint); err != nil {
				cause, _ := connect.Explain(err)
				notes[i] = overview.Notef(overview.Warning, "node %s cannot be called at %s from here: %s", node.Name, endpoint, cause).
					Advise("clients call each node directly: check `advertise` in its config, and the firewall")
				notes[i].NodeID = node.ID
			}
			return nil
		})
	}
	_ = dials.Wait() // None fails.
	return overview.Condense(where(notes, func(note overview.Note) bool { return note.Text != "" }))
}

func (d diagnosis) write(w io.Writer) error {
	p := newPage(w)
	section := func(title string, notes []overview.Note) {
		if len(notes) > 0 {
			p.line("%s", title)
		}
		for _, note := range notes {
			p.line("  %-9s %s", note.Severity, noteText(note))
			if note.Advice != "" {
				p.line("  %-9s -> %s", "", note.Advice)
			}
		}
	}
	section("This machine", d.Machine)
	section("The cluster", d.Cluster)
	return p.Flush()
}
