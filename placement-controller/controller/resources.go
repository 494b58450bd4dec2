package controller

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/plan"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const defaultGrace, maxGrace = 24 * time.Hour, 365 * 24 * time.Hour

func (c *controller) Apply(ctx context.Context, request *kaisov1.ApplyRequest) (*kaisov1.ApplyResponse, error) {
	if err := resource.Validate(request.Resources); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.ApplyResponse, error) {
		response := &kaisov1.ApplyResponse{}
		err := t.change(ctx, func(c plan.Cluster) (changes plan.Changes, err error) {
			response.Warnings = plan.Decreases(c, request.Resources)
			if changes, response.Changes, err = plan.Admit(c, request.Resources); request.DryRun {
				return plan.Changes{}, err
			}
			return changes, err
		})
		if err == nil && !request.DryRun {
			response.Warnings = append(response.Warnings, t.awaitInForce(ctx, request.Resources)...)
		}
		return response, err
	})
}

// awaitInForce returns what is still not in force when its time is up.
func (t *term) awaitInForce(ctx context.Context, resources []*kaisov1.Resource) (warnings []string) {
	var version uint64
	hasKeyspace := slices.ContainsFunc(resources, func(applied *kaisov1.Resource) bool { return applied.GetKeyspace() != nil })
	last := t.await(ctx, func(c plan.Cluster) bool {
		var keyspaces []string
		if hasKeyspace {
			if version == 0 && plan.Founded(c, resources) {
				version = c.Record.GetAssignmentVersion()
			}
			keyspaces = plan.Pending(c, resources, version)
		}
		policies, final := rollout.Pending(c, t.lastAdvice(), resources)
		warnings = slices.Concat(keyspaces, policies)
		return len(keyspaces) == 0 && final
	})
	return append(warnings, plan.PolicyWarnings(last, resources)...)
}

// awaitAssignment waits for the live nodes to take the latest assignment, and warns if one has not.
func (t *term) awaitAssignment(ctx context.Context) (last plan.Cluster, warnings []string) {
	snapshot, _ := t.mirror.Snapshot()
	version := etcdschema.Cluster.In(snapshot).GetAssignmentVersion()
	last = t.await(ctx, func(c plan.Cluster) bool { return plan.WhyAssignmentWaits(c, version) == "" })
	if reason := plan.WhyAssignmentWaits(last, version); reason != "" {
		warnings = []string{"the change is stored, but not yet in force: " + reason}
	}
	return last, warnings
}

func (c *controller) DeleteKeyspace(ctx context.Context, request *kaisov1.DeleteKeyspaceRequest) (*kaisov1.DeleteKeyspaceResponse, error) {
	grace := defaultGrace
	if request.Grace != nil {
		grace = request.Grace.AsDuration()
	}
	if grace < 0 || grace > maxGrace {
		return nil, status.Errorf(codes.InvalidArgument, "the grace period is %s: give 0 to a year", grace)
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.DeleteKeyspaceResponse, error) {
		if err := t.change(ctx, func(c plan.Cluster) (plan.Changes, error) { return plan.Delete(c, request.KeyspaceId, grace) }); err != nil {
			return nil, err
		}
		last, warnings := t.awaitAssignment(ctx)
		return &kaisov1.DeleteKeyspaceResponse{PurgeAt: last.Keyspaces[request.KeyspaceId].GetPurgeAt(), Warnings: warnings}, nil
	})
}

func (c *controller) UndeleteKeyspace(ctx context.Context, request *kaisov1.UndeleteKeyspaceRequest) (*kaisov1.UndeleteKeyspaceResponse, error) {
	if err := resource.CheckName(request.Name); err != nil && request.Name != "" {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.UndeleteKeyspaceResponse, error) {
		if err := t.change(ctx, func(c plan.Cluster) (plan.Changes, error) { return plan.Undelete(c, request.KeyspaceId, request.Name) }); err != nil {
			return nil, err
		}
		_, warnings := t.awaitAssignment(ctx)
		return &kaisov1.UndeleteKeyspaceResponse{Warnings: warnings}, nil
	})
}

func (c *controller) DeletePolicy(ctx context.Context, request *kaisov1.DeletePolicyRequest) (*kaisov1.DeletePolicyResponse, error) {
	if err := resource.CheckName(request.Name); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.DeletePolicyResponse, error) {
		response, key := &kaisov1.DeletePolicyResponse{}, etcdschema.Policies.Key(request.Name)
		return response, t.decide(ctx, func(s etcdschema.Snapshot) ([]clientv3.Op, error) {
			if response.Existed = key.In(s) != nil; !response.Existed {
				return nil, nil
			}
			return []clientv3.Op{key.Delete()}, nil
		})
	})
}
