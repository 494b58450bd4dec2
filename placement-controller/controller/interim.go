package controller

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// restores serves RestoreService.
type restores struct {
	kaisov1.UnimplementedRestoreServiceServer
	controller *controller
}

func checkDocument(document *kaisov1.Keyspace) error {
	if err := resource.Validate([]*kaisov1.Resource{resource.OfKeyspace(document)}); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

func (r restores) BeginRestore(ctx context.Context, request *kaisov1.BeginRestoreRequest) (*kaisov1.BeginRestoreResponse, error) {
	if err := checkDocument(request.Document); err != nil {
		return nil, err
	}
	return asLeader(ctx, r.controller, func(ctx context.Context, t *term) (*kaisov1.BeginRestoreResponse, error) {
		var interim *kaisov1.KeyspaceRecord
		if err := t.change(ctx, func(c plan.Cluster) (changes plan.Changes, err error) {
			changes, interim, err = plan.BeginRestore(c, request)
			return changes, err
		}); err != nil {
			return nil, err
		}
		warnings := t.awaitInForce(ctx, []*kaisov1.Resource{resource.OfKeyspace(interim.Keyspace)})
		return &kaisov1.BeginRestoreResponse{KeyspaceId: interim.Id, InterimName: interim.Keyspace.Name, Warnings: warnings}, nil
	})
}

func (r restores) FinishRestore(ctx context.Context, request *kaisov1.FinishRestoreRequest) (*kaisov1.FinishRestoreResponse, error) {
	if err := checkDocument(request.Document); err != nil {
		return nil, err
	}
	return asLeader(ctx, r.controller, func(ctx context.Context, t *term) (*kaisov1.FinishRestoreResponse, error) {
		if err := t.change(ctx, func(c plan.Cluster) (plan.Changes, error) { return plan.FinishRestore(c, request) }); err != nil {
			return nil, err
		}
		_, warnings := t.awaitAssignment(ctx)
		return &kaisov1.FinishRestoreResponse{Warnings: warnings}, nil
	})
}
