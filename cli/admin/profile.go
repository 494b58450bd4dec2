package admin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// timePerDevice allows for a measurement that is already under way, and then for ours.
const timePerDevice = 2 * 45 * time.Second

func profileCommand(flags *connect.Flags) *cobra.Command {
	var tier string
	var asJSON bool
	command := &cobra.Command{
		Use:   "profile [NODE]",
		Short: "Measure devices again, and show their speed by concurrency",
		Long: `Measure the devices of a node, given by name or ID, or of each live node in turn.

It takes up to 30 seconds a device. It harms no data, but competes with the node's traffic.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			ctx := command.Context()
			status, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			nodes, err := chooseNodes(status, arguments, tier)
			if err != nil {
				return err
			}
			var profiles []profileView
			for _, node := range nodes {
				var work time.Duration
				for _, tier := range node.Tiers {
					work += time.Duration(max(1, len(tier.Devices))) * timePerDevice
				}
				stop := spin(command.ErrOrStderr(), "measuring "+terminal.Escape(node.Name))
				response, failure := call(ctx, flags, work, kaisov1.AdminServiceClient.Profile, &kaisov1.ProfileRequest{NodeId: node.ID, Tier: tier})
				stop()
				profiles, err = append(profiles, viewsOfProfiles(node, response.GetTiers())...), errors.Join(err, failure)
			}
			if asJSON && len(profiles) > 0 {
				return errors.Join(err, writeJSON(command.OutOrStdout(), map[string]any{"devices": profiles}))
			}
			return errors.Join(err, writeProfiles(command.OutOrStdout(), profiles))
		},
	}
	command.Flags().StringVar(&tier, "tier", "", "measure only the tier with this `NAME`")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// chooseNodes picks the node that is named, or else every live one with the tier.
func chooseNodes(cluster clusterView, named []string, tier string) ([]nodeView, error) {
	if len(named) > 0 {
		node, err := cluster.node(named[0])
		return []nodeView{node}, err
	}
	chosen := where(cluster.Nodes, func(node nodeView) bool {
		return node.State == "up" && slices.ContainsFunc(node.Tiers, func(t tierView) bool { return tier == "" || t.Name == tier })
	})
	switch {
	case len(chosen) > 0:
		return chosen, nil
	case tier == "":
		return nil, errors.New("no node is up: see `kaiso status`")
	}
	return nil, fmt.Errorf("no live node has a tier %q: `kaiso status` lists the tiers", tier)
}

// spin shows a spinner on a terminal until the returned function is called.
func spin(w io.Writer, description string) (stop func()) {
	if !terminal.Is(w) {
		return func() {}
	}
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(description),
		progressbar.OptionSpinnerType(14), progressbar.OptionSetSpinnerChangeInterval(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	return func() { _ = bar.Finish() }
}
