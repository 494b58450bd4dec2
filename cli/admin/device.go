package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// agent is a node, whose devices are changed by calling it directly.
type agent struct {
	command            *cobra.Command
	flags              *connect.Flags
	id, name, endpoint string
}

// findAgent needs no controller when it is given an address.
func findAgent(command *cobra.Command, flags *connect.Flags, name string) (agent, error) {
	if _, _, err := net.SplitHostPort(name); err == nil {
		return agent{command, flags, "", name, name}, nil
	}
	nodes, err := findNodes(command, flags, name)
	if err != nil {
		return agent{}, err
	}
	return agent{command, flags, nodes[0].ID, nodes[0].Name, nodes[0].Endpoint}, nil
}

func callAgent[Request, Response any](a agent, invoke connect.RPC[kaisov1.DeviceServiceClient, Request, Response], request *Request) (response Response, _ error) {
	ctx, cancel := context.WithTimeout(a.command.Context(), a.flags.Timeout)
	defer cancel()
	err := connect.WithConnection(a.flags, a.endpoint, func(connection *grpc.ClientConn) (err error) {
		response, err = invoke(kaisov1.NewDeviceServiceClient(connection), ctx, request)
		return err
	})
	if err == nil {
		return response, nil
	}
	cause, final := connect.Explain(err)
	if final {
		return response, errors.New(cause)
	}
	return response, fmt.Errorf("the agent at %s does not answer (%s): once it does, `kaiso device list` shows what has been done", a.endpoint, cause)
}

func deviceCommand(flags *connect.Flags) *cobra.Command {
	add := onAgent(flags, "add NODE TIER PATH SIZE", "Add an empty folder on the node to one of its tiers", 4, func(a agent, arguments []string) error {
		capacity, err := size.Parse(arguments[2])
		if err != nil {
			return err
		}
		request := &kaisov1.AddDeviceRequest{NodeId: a.id, Tier: arguments[0], Path: arguments[1], CapacityBytes: uint64(capacity)}
		_, err = callAgent(a, kaisov1.DeviceServiceClient.AddDevice, request)
		return a.confirm(err, request.Path, "added")
	})
	resize := onAgent(flags, "resize NODE DEVICE SIZE", "Change the most that a device may hold", 3, func(a agent, arguments []string) error {
		capacity, err := size.Parse(arguments[1])
		if err != nil {
			return err
		}
		request := &kaisov1.ResizeDeviceRequest{NodeId: a.id, Device: arguments[0], CapacityBytes: uint64(capacity)}
		_, err = callAgent(a, kaisov1.DeviceServiceClient.ResizeDevice, request)
		return a.confirm(err, request.Device, "resized to "+capacity.String())
	})
	undrain := onAgent(flags, "undrain NODE DEVICE", "Use a draining device again, or a failed one that works", 2, func(a agent, arguments []string) error {
		_, err := callAgent(a, kaisov1.DeviceServiceClient.DrainDevice, &kaisov1.DrainDeviceRequest{NodeId: a.id, Device: arguments[0], Undrain: true})
		return a.confirm(err, arguments[0], "undrained")
	})
	remove := onAgent(flags, "remove NODE DEVICE", "Let go of a device that is drained or has failed", 2, func(a agent, arguments []string) error {
		_, err := callAgent(a, kaisov1.DeviceServiceClient.RemoveDevice, &kaisov1.RemoveDeviceRequest{NodeId: a.id, Device: arguments[0]})
		return a.confirm(err, arguments[0], "removed")
	})
	command := group("device", "List, add, resize, drain and remove the devices of running nodes",
		listDevicesCommand(flags), add, resize, drainDeviceCommand(flags), undrain, remove)
	command.Long = command.Short + `.

NODE is a node's name or ID, or its agent's HOST:PORT. DEVICE is a device's ID, or its path on the node.
A change outlasts restarts, whether or not the agent's config file follows it.`
	return command
}

// onAgent gives run the arguments after the node.
func onAgent(flags *connect.Flags, use, short string, count int, run func(agent, []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: takes(count),
		RunE: func(command *cobra.Command, arguments []string) error {
			for _, argument := range arguments {
				if !utf8.ValidString(argument) {
					return fmt.Errorf("%q is not UTF-8", argument)
				}
			}
			a, err := findAgent(command, flags, arguments[0])
			if err != nil {
				return err
			}
			return run(a, arguments[1:])
		},
	}
}

func (a agent) confirm(err error, device, outcome string) error {
	if err == nil {
		say(a.command, "device %s of node/%s %s", device, a.name, outcome)
	}
	return err
}

func drainDeviceCommand(flags *connect.Flags) *cobra.Command {
	var wait bool
	var limit time.Duration
	command := onAgent(flags, "drain NODE DEVICE", "Move a device's files to the node's other devices", 2, func(a agent, arguments []string) error {
		_, err := callAgent(a, kaisov1.DeviceServiceClient.DrainDevice, &kaisov1.DrainDeviceRequest{NodeId: a.id, Device: arguments[0]})
		if err != nil || !wait && limit == 0 {
			return a.confirm(err, arguments[0], "draining")
		}
		return a.confirm(await(a.command, limit, func() (string, error) { return a.leftOn(arguments[0]) }), arguments[0], "drained")
	})
	command.Flags().BoolVar(&wait, "wait", false, "show progress until the device is empty")
	command.Flags().DurationVar(&limit, "wait-limit", 0, "wait, but fail after this long; the draining goes on")
	return command
}

func (a agent) leftOn(name string) (string, error) {
	devices, err := a.devices()
	named := func(device listedDevice) bool { return device.ID == name || device.Path == path.Clean(name) }
	if devices = where(devices, named); len(devices) == 0 {
		return "", cmp.Or(err, fmt.Errorf("the node no longer has the device %s", name))
	}
	switch device := devices[0]; {
	case device.State != "draining":
		return "", fmt.Errorf("device %s is no longer draining: it is %s", device.Path, device.State)
	case !device.Emptied:
		return fmt.Sprintf("left: %s, of %d replicas", size.Bytes(device.UsedBytes), device.Replicas), nil
	}
	return "", nil
}
