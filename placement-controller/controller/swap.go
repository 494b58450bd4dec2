package controller

import (
	"cmp"
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (c *controller) SwapKeyspaces(ctx context.Context, request *kaisov1.SwapKeyspacesRequest) (*kaisov1.SwapKeyspacesResponse, error) {
	caller := access.CallerOf(ctx)
	if grants, _ := caller.Grants(); !grants.Allow(request.FirstId, access.Admin) || !grants.Allow(request.SecondId, access.Admin) {
		return nil, status.Errorf(codes.PermissionDenied, "%s lacks admin access to one of the keyspaces with the IDs %d and %d",
			caller, request.FirstId, request.SecondId)
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.SwapKeyspacesResponse, error) {
		snapshot, _ := t.mirror.Snapshot()
		if _, err := exchangeGrants(snapshot, request.FirstId, request.SecondId); err != nil {
			return nil, err
		}
		if err := t.change(ctx, func(c plan.Cluster) (plan.Changes, error) { return plan.BeginSwap(c, request) }); err != nil {
			return nil, err
		}
		var cause string
		ended, err := t.mirror.Await(ctx, func(s etcdschema.Snapshot) bool {
			cluster := t.clusterIn(s)
			pending := cluster.Keyspaces[request.FirstId].GetPendingSwap()
			if pending != nil {
				cause = plan.WhyAssignmentWaits(cluster, pending.AssignmentVersion)
			}
			return pending == nil
		})
		if err != nil {
			return nil, err
		}
		if !plan.Swapped(t.clusterIn(ended), request) {
			return nil, status.Errorf(codes.Aborted, "nothing was swapped, since not every node paused the keyspaces within %v (%s): try again",
				plan.SwapPatience, cmp.Or(cause, "a node went down, or a keyspace or its grants changed"))
		}
		_, warnings := t.awaitAssignment(ctx)
		return &kaisov1.SwapKeyspacesResponse{Warnings: warnings}, nil
	})
}

// endSwap is a step of each round, so that a new controller ends what the last one began.
func (t *term) endSwap(s etcdschema.Snapshot) ([]clientv3.Op, error) {
	c := t.clusterIn(s)
	changes, exchanged := plan.EndSwap(c)
	var grants []clientv3.Op
	if exchanged {
		var err error
		if grants, err = exchangeGrants(s, changes.Keyspaces[0].Id, changes.Keyspaces[1].Id); err != nil {
			changes = plan.Unpause(c, changes.Keyspaces[0].Id, changes.Keyspaces[1].Id)
		}
	}
	t.logChanges(c, changes)
	return append(writesOf(changes.Sealed(c)), grants...), nil
}

// exchangeGrants makes grants, which are kept by ID, stay with the names. They must fit in the swap's transaction.
func exchangeGrants(s etcdschema.Snapshot, first, second uint64) (writes []clientv3.Op, _ error) {
	for _, stored := range etcdschema.SortedPrincipals(s) {
		if stored.Levels[first] == stored.Levels[second] {
			continue
		}
		next := proto.CloneOf(stored)
		for from, to := range map[uint64]uint64{first: second, second: first} {
			if next.Levels[to] = stored.Levels[from]; next.Levels[to] == access.None {
				delete(next.Levels, to)
			}
		}
		writes = append(writes, etcdschema.Principals.Key(next.Name).Put(next))
	}
	if len(writes) > maxWrites {
		return nil, status.Errorf(codes.FailedPrecondition,
			"%d principals have other grants on one keyspace than on the other, and the limit is %d: give some the same on both", len(writes), maxWrites)
	}
	return writes, nil
}
