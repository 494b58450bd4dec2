package controller

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// command answers a call that has nothing to say but whether a planner accepts it.
func command[Response any](ctx context.Context, c *controller, planner func(plan.Cluster) (plan.Changes, error)) (*Response, error) {
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*Response, error) { return new(Response), t.change(ctx, planner) })
}

func (c *controller) DrainNode(ctx context.Context, request *kaisov1.DrainNodeRequest) (*kaisov1.DrainNodeResponse, error) {
	return command[kaisov1.DrainNodeResponse](ctx, c, func(c plan.Cluster) (plan.Changes, error) {
		return plan.Drain(c, request.NodeId, !request.Undrain)
	})
}

func (c *controller) RemoveNode(ctx context.Context, request *kaisov1.RemoveNodeRequest) (*kaisov1.RemoveNodeResponse, error) {
	return command[kaisov1.RemoveNodeResponse](ctx, c, func(c plan.Cluster) (plan.Changes, error) { return plan.Remove(c, request.NodeId) })
}

func (c *controller) RaiseFeatureLevel(ctx context.Context, request *kaisov1.RaiseFeatureLevelRequest) (*kaisov1.RaiseFeatureLevelResponse, error) {
	return command[kaisov1.RaiseFeatureLevelResponse](ctx, c, func(c plan.Cluster) (plan.Changes, error) {
		return plan.RaiseFeatureLevel(c, request.Level, features.Supported)
	})
}

func (c *controller) SplitShard(ctx context.Context, request *kaisov1.SplitShardRequest) (*kaisov1.SplitShardResponse, error) {
	if len(request.Key) == 0 || len(request.Key) > limits.KeyBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the key has %d bytes: give 1 to %d", len(request.Key), limits.KeyBytes)
	}
	pending, err := c.step(ctx, func(c plan.Cluster) (plan.Progress, error) { return plan.SplitShard(c, request.Keyspace, request.Key) })
	return &kaisov1.SplitShardResponse{Pending: pending}, err
}

func (c *controller) MoveReplica(ctx context.Context, request *kaisov1.MoveReplicaRequest) (*kaisov1.MoveReplicaResponse, error) {
	pending, err := c.step(ctx, func(c plan.Cluster) (plan.Progress, error) {
		return plan.MoveReplica(c, request.ShardId, request.FromNodeId, request.ToNodeId)
	})
	return &kaisov1.MoveReplicaResponse{Pending: pending}, err
}

func (c *controller) MoveLeader(ctx context.Context, request *kaisov1.MoveLeaderRequest) (*kaisov1.MoveLeaderResponse, error) {
	pending, err := c.step(ctx, func(c plan.Cluster) (plan.Progress, error) {
		return plan.MoveLeader(c, request.ShardId, request.NodeId)
	})
	return &kaisov1.MoveLeaderResponse{Pending: pending}, err
}

// step asks a planner at each change of the records, until its step is done or the call has waited long enough.
func (c *controller) step(ctx context.Context, planner func(plan.Cluster) (plan.Progress, error)) (pending string, err error) {
	_, err = asLeader(ctx, c, func(ctx context.Context, t *term) (_ *struct{}, err error) {
		t.await(ctx, func(plan.Cluster) bool {
			err = t.change(ctx, func(c plan.Cluster) (plan.Changes, error) {
				progress, err := planner(c)
				pending = progress.Pending
				return progress.Changes, err
			})
			return err != nil || pending == ""
		})
		return nil, err
	})
	return pending, err
}
