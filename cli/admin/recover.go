package admin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var errNotAccepted = errors.New("nothing was changed: to go ahead, run the command again with --accept-loss")

func recoverCommand(flags *connect.Flags) *cobra.Command {
	var accepted bool
	command := group("recover", "Recover from the loss of a shard's majority, or of etcd's data",
		recoverShardsCommand(flags, &accepted), recoverEtcdCommand(flags, &accepted))
	command.PersistentFlags().BoolVar(&accepted, "accept-loss", false, "go ahead; without it, the command only says what may be lost")
	return command
}

func recoverShardsCommand(flags *connect.Flags, accepted *bool) *cobra.Command {
	var from string
	var allowEmpty bool
	var limit time.Duration
	command := &cobra.Command{
		Use: "shards [SHARD...]", Short: "Start shards that have lost their majority again, each from one replica",
		Long: `Start shards that have lost their majority for good again, each from the replica that has the most.
Acknowledged writes may be lost, and the other replicas are given up. Make sure first that their
machines are off. With no SHARD, it takes every shard that has no leader.`,
		RunE: func(command *cobra.Command, arguments []string) error {
			ids, err := shardsToRecover(command, flags, arguments)
			if err != nil {
				return err
			}
			template := kaisov1.RecoverShardRequest{AllowEmpty: allowEmpty}
			if from != "" {
				nodes, err := findNodes(command, flags, from)
				if err != nil {
					return err
				}
				template.NodeId = nodes[0].ID
			}
			return recoverShards(command, flags, ids, &template, *accepted, limit)
		},
	}
	command.Flags().StringVar(&from, "from", "", "keep the replica on this `NODE`")
	command.Flags().BoolVar(&allowEmpty, "allow-empty", false, "start a shard that has no replica left without any keys")
	command.Flags().DurationVar(&limit, "wait-limit", 10*time.Minute, "fail if a shard does not serve after this long; 0 waits for ever")
	return command
}

// shardsToRecover puts later ranges first, since a replica that missed a split is the survivor of both halves.
func shardsToRecover(command *cobra.Command, flags *connect.Flags, named []string) (ids []uint64, _ error) {
	cluster, err := getStatus(command, flags)
	if err != nil {
		return nil, err
	}
	for _, name := range named {
		if !slices.ContainsFunc(cluster.Shards, func(s shardView) bool { return strconv.FormatUint(s.ID, 10) == name }) {
			return nil, fmt.Errorf("%q is not a shard's ID: `kaiso status --shards` lists them", name)
		}
	}
	for _, s := range slices.Backward(cluster.Shards) {
		if len(named) == 0 && s.Leader == "" || slices.Contains(named, strconv.FormatUint(s.ID, 10)) {
			ids = append(ids, s.ID)
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("every shard has a leader, so none needs recovery")
	}
	return ids, nil
}

func recoverShards(command *cobra.Command, flags *connect.Flags, ids []uint64, template *kaisov1.RecoverShardRequest, accepted bool, limit time.Duration) error {
	send := func(request *kaisov1.RecoverShardRequest) (*kaisov1.RecoverShardResponse, error) {
		return connect.CallController(command.Context(), flags, 0, kaisov1.NewRepairServiceClient, kaisov1.RepairServiceClient.RecoverShard, request)
	}
	var requests []*kaisov1.RecoverShardRequest
	var refusals []error
	for _, id := range ids {
		request := &kaisov1.RecoverShardRequest{ShardId: id, NodeId: template.NodeId, AllowEmpty: template.AllowEmpty}
		preview, err := send(request)
		if err != nil {
			refusals = append(refusals, err)
			continue
		}
		say(command, "%s", preview.Loss)
		request.NodeId, request.AcceptedEpoch = preview.NodeId, preview.Epoch
		requests = append(requests, request)
	}
	if len(requests) > 0 && !accepted {
		return errors.Join(append(refusals, errNotAccepted)...)
	}
	// All are ordered before any is waited for. One that is refused now is tried again in its turn.
	for _, request := range requests {
		_, _ = send(request)
	}
	for _, request := range requests {
		if err := await(command, limit, func() (string, error) {
			response, err := send(request)
			return response.GetPending(), err
		}); err != nil {
			refusals = append(refusals, err)
		} else {
			say(command, "shard/%d recovered", request.ShardId)
		}
	}
	return errors.Join(refusals...)
}
