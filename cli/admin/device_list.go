package admin

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type listedDevice struct {
	Node          string   `json:"node"`
	Tier          string   `json:"tier"`
	ID            string   `json:"id"`
	Path          string   `json:"path"`
	State         string   `json:"state"`
	Emptied       bool     `json:"emptied"`
	UsedBytes     uint64   `json:"usedBytes"`
	CapacityBytes uint64   `json:"capacityBytes"`
	Replicas      uint32   `json:"replicas"`
	Notes         []string `json:"notes"`
}

func listDevicesCommand(flags *connect.Flags) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list [NODE]", Short: "Show a node's devices now, or every node's as last reported", Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			devices, err := findDevices(command, flags, arguments)
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(command.OutOrStdout(), map[string]any{"devices": list(devices)})
			}
			return writeDevices(command.OutOrStdout(), devices)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func findDevices(command *cobra.Command, flags *connect.Flags, named []string) (devices []listedDevice, _ error) {
	if len(named) > 0 {
		a, err := findAgent(command, flags, named[0])
		if err != nil {
			return nil, err
		}
		return a.devices()
	}
	status, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.GetStatus, &kaisov1.GetStatusRequest{})
	for _, node := range status.GetNodes() {
		devices = append(devices, devicesOf(node.Node.GetName(), node.Storage.GetTiers())...)
	}
	return devices, err
}

func (a agent) devices() ([]listedDevice, error) {
	response, err := callAgent(a, kaisov1.DeviceServiceClient.ListDevices, &kaisov1.ListDevicesRequest{NodeId: a.id})
	return devicesOf(a.name, response.GetTiers()), err
}

func devicesOf(node string, tiers []*kaisov1.TierReport) (devices []listedDevice) {
	for _, tier := range tiers {
		for _, d := range tier.Devices {
			devices = append(devices, listedDevice{
				Node: node, Tier: tier.Name, ID: d.Id, Path: d.Path, State: enumWord(d.State, "DEVICE_STATE_"), Emptied: d.Emptied,
				UsedBytes: d.UsedBytes, CapacityBytes: d.CapacityBytes, Replicas: d.Replicas, Notes: list(d.Notes),
			})
		}
	}
	return devices
}

func writeDevices(w io.Writer, devices []listedDevice) error {
	p := newPage(w)
	p.row("NODE", "TIER", "ID", "STATE", "USED", "CAPACITY", "REPLICAS", "PATH")
	for _, d := range devices {
		if d.Emptied {
			d.State += ", empty"
		}
		p.row(d.Node, d.Tier, d.ID, d.State, bytesOrDash(d.UsedBytes), size.Bytes(d.CapacityBytes).String(), fmt.Sprint(d.Replicas), d.Path)
	}
	for _, d := range devices {
		for _, note := range d.Notes {
			p.line("note: %s, %s: %s", d.Node, d.Path, note)
		}
	}
	return p.Flush()
}
