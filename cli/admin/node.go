package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func nodeCommand(flags *connect.Flags) *cobra.Command {
	var wait bool
	var limit time.Duration
	drain := onNode(flags, "drain", "Move a node's replicas to other nodes, and give it no more", func(command *cobra.Command, node nodeView) error {
		if _, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.DrainNode, &kaisov1.DrainNodeRequest{NodeId: node.ID}); err != nil {
			return err
		}
		if !wait && limit == 0 {
			say(command, "node/%s draining", node.Name)
			return nil
		}
		if err := await(command, limit, func() (string, error) { return leftToDrain(command, flags, node.ID) }); err != nil {
			return err
		}
		say(command, "node/%s drained", node.Name)
		return nil
	})
	drain.Flags().BoolVar(&wait, "wait", false, "show progress until the node is empty")
	drain.Flags().DurationVar(&limit, "wait-limit", 0, "wait, but fail after this long; the draining goes on")

	undrain := onNode(flags, "undrain", "Let a node hold replicas again", func(command *cobra.Command, node nodeView) error {
		_, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.DrainNode, &kaisov1.DrainNodeRequest{NodeId: node.ID, Undrain: true})
		if err == nil {
			say(command, "node/%s undrained", node.Name)
		}
		return err
	})
	remove := onNode(flags, "remove", "Retire a node for good, once it is drained or down", func(command *cobra.Command, node nodeView) error {
		_, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.RemoveNode, &kaisov1.RemoveNodeRequest{NodeId: node.ID})
		if err == nil {
			say(command, "node/%s removed", node.Name)
		}
		return err
	})
	return group("node", "Drain and remove nodes, given by name or ID", drain, undrain, remove)
}

func onNode(flags *connect.Flags, verb, short string, run func(*cobra.Command, nodeView) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NODE", Short: short, Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			nodes, err := findNodes(command, flags, arguments[0])
			if err != nil {
				return err
			}
			return run(command, nodes[0])
		},
	}
}

func leftToDrain(command *cobra.Command, flags *connect.Flags, nodeID string) (string, error) {
	cluster, err := getStatus(command, flags)
	if err != nil {
		return "", err
	}
	node, err := cluster.node(nodeID)
	switch {
	case err != nil || node.Replicas == 0:
		return "", err
	case !node.Draining:
		return "", fmt.Errorf("somebody has undrained node %s", node.Name)
	}
	var stuck string
	for _, shard := range cluster.Shards {
		if shard.Problem != "" && slices.Contains(shard.Replicas, nodeID) {
			stuck = cmp.Or(stuck, fmt.Sprintf("; shard %d waits: %s", shard.ID, shard.Problem))
		}
	}
	return fmt.Sprintf("replicas left: %d, of %s%s", node.Replicas, size.Bytes(node.ReplicaBytes), stuck), nil
}

func findNodes(command *cobra.Command, flags *connect.Flags, names ...string) (nodes []nodeView, err error) {
	cluster, err := getStatus(command, flags)
	for i := 0; i < len(names) && err == nil; i++ {
		var node nodeView
		node, err = cluster.node(names[i])
		nodes = append(nodes, node)
	}
	return nodes, err
}

func (c clusterView) node(nameOrID string) (nodeView, error) {
	chosen := where(c.Nodes, func(node nodeView) bool { return node.ID == nameOrID || node.Name == nameOrID })
	switch len(chosen) {
	case 0:
		return nodeView{}, fmt.Errorf("no node has the name or ID %q: `kaiso status` lists the nodes", nameOrID)
	case 1:
		return chosen[0], nil
	}
	ids := each(chosen, func(node nodeView) string { return fmt.Sprintf("%s (%s)", node.ID, node.State) })
	return nodeView{}, fmt.Errorf("several nodes have the name %q: give one of the IDs %s", nameOrID, strings.Join(ids, ", "))
}
