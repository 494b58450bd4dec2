package controller

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// repairService serves RepairService.
type repairService struct {
	kaisov1.UnimplementedRepairServiceServer
	controller *controller
}

func (t *term) planScrubs(c plan.Cluster) plan.Changes { return plan.Scrubs(c, t.ScrubEvery) }

func (r repairService) ScrubShards(ctx context.Context, request *kaisov1.ScrubShardsRequest) (*kaisov1.ScrubShardsResponse, error) {
	since := request.Since
	pending, err := r.controller.step(ctx, func(c plan.Cluster) (plan.Progress, error) {
		// A time that is ahead, as from another controller's clock, would have the shards scrubbed again and again.
		if since == nil || since.AsTime().After(c.Now) {
			since = timestamppb.New(c.Now.Truncate(time.Microsecond))
		}
		return plan.AskScrubs(c, request.Keyspace, request.ShardId, since.AsTime())
	})
	return &kaisov1.ScrubShardsResponse{Pending: pending, Since: since}, err
}

func (r repairService) RecoverShard(ctx context.Context, request *kaisov1.RecoverShardRequest) (*kaisov1.RecoverShardResponse, error) {
	return asLeader(ctx, r.controller, func(ctx context.Context, t *term) (response *kaisov1.RecoverShardResponse, _ error) {
		err := t.change(ctx, func(c plan.Cluster) (changes plan.Changes, err error) {
			changes, response, err = plan.RecoverShard(c, request)
			return changes, err
		})
		return response, err
	})
}
