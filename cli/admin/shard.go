package admin

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func shardCommand(flags *connect.Flags) *cobra.Command {
	var limit time.Duration
	var from, to string
	split := &cobra.Command{
		Use: "split KEY", Short: "Split a shard of --keyspace just before a key's group", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			request := &kaisov1.SplitShardRequest{Keyspace: flags.Keyspace, Key: []byte(arguments[0])}
			return carryOut(command, flags, limit, kaisov1.AdminServiceClient.SplitShard, request,
				fmt.Sprintf("keyspace/%s split at the group of %q", flags.Keyspace, arguments[0]))
		},
	}
	move := &cobra.Command{
		Use: "move SHARD --from NODE --to NODE", Short: "Move one of a shard's replicas to another node", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if from == "" || to == "" {
				return errors.New("give both --from and --to, each a node's name or ID")
			}
			id, nodes, err := findShardAndNodes(command, flags, arguments[0], from, to)
			if err != nil {
				return err
			}
			request := &kaisov1.MoveReplicaRequest{ShardId: id, FromNodeId: nodes[0].ID, ToNodeId: nodes[1].ID}
			return carryOut(command, flags, limit, kaisov1.AdminServiceClient.MoveReplica, request,
				fmt.Sprintf("shard/%d moved from %s to %s", id, nodes[0].Name, nodes[1].Name))
		},
	}
	move.Flags().StringVar(&from, "from", "", "the `NODE` that has the replica")
	move.Flags().StringVar(&to, "to", "", "the `NODE` that gets it")
	lead := &cobra.Command{
		Use: "lead SHARD NODE", Short: "Make a node's replica the shard's leader", Args: takes(2),
		RunE: func(command *cobra.Command, arguments []string) error {
			id, nodes, err := findShardAndNodes(command, flags, arguments[0], arguments[1])
			if err != nil {
				return err
			}
			return carryOut(command, flags, limit, kaisov1.AdminServiceClient.MoveLeader, &kaisov1.MoveLeaderRequest{ShardId: id, NodeId: nodes[0].ID},
				fmt.Sprintf("shard/%d led by %s", id, nodes[0].Name))
		},
	}
	command := group("shard", "Split and move shards by hand; the controller does both by itself", split, move, lead)
	command.PersistentFlags().DurationVar(&limit, "wait-limit", 10*time.Minute, "fail if the step is not done after this long; 0 waits for ever")
	return command
}

func findShardAndNodes(command *cobra.Command, flags *connect.Flags, shard string, names ...string) (uint64, []nodeView, error) {
	id, err := strconv.ParseUint(shard, 10, 64)
	if err != nil {
		return 0, nil, fmt.Errorf("%q is not a shard's ID: `kaiso status --shards` lists them", shard)
	}
	nodes, err := findNodes(command, flags, names...)
	return id, nodes, err
}

// carryOut sends a step until it is done.
func carryOut[Request any, Response interface{ GetPending() string }](command *cobra.Command, flags *connect.Flags, limit time.Duration,
	invoke method[Request, Response], request *Request, done string,
) error {
	err := await(command, limit, func() (string, error) {
		response, err := call(command.Context(), flags, 0, invoke, request)
		return response.GetPending(), err
	})
	if err == nil {
		say(command, "%s", done)
	}
	return err
}
