package controller

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var errNodeBusy = errors.New("the node has another order")

func (c *controller) Profile(ctx context.Context, request *kaisov1.ProfileRequest) (*kaisov1.ProfileResponse, error) {
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.ProfileResponse, error) {
		order, err := t.orderProfile(ctx, request)
		if err != nil {
			return nil, err
		}
		snapshot, err := t.mirror.Await(ctx, func(s etcdschema.Snapshot) bool { return settled(s, request.NodeId, order) })
		if err != nil {
			return nil, err
		}
		node, tiers, err := t.profileTarget(snapshot, request)
		if err != nil {
			return nil, err
		}
		if problem := node.Report.GetProfileResult().GetProblem(); problem != "" {
			return nil, status.Errorf(codes.FailedPrecondition, "node %s could not measure its devices: %s", node.Name, problem)
		}
		return &kaisov1.ProfileResponse{Tiers: tiers}, nil
	})
}

// orderProfile shares an open order for the same tier, and waits out one for another.
func (t *term) orderProfile(ctx context.Context, request *kaisov1.ProfileRequest) (order *kaisov1.ProfileOrder, err error) {
	key := etcdschema.ProfileOrders.Key(request.NodeId)
	for {
		err := t.decide(ctx, func(s etcdschema.Snapshot) ([]clientv3.Op, error) {
			node, _, err := t.profileTarget(s, request)
			if err != nil {
				return nil, err
			}
			if order = key.In(s); order != nil && !settled(s, request.NodeId, order) {
				if order.Tier != request.Tier {
					return nil, errNodeBusy
				}
				return nil, nil
			}
			id := max(uint64(s.Revision), node.Report.GetProfileResult().GetOrderId()) + 1
			order = &kaisov1.ProfileOrder{Id: id, Tier: request.Tier}
			return []clientv3.Op{key.Put(order)}, nil
		})
		if !errors.Is(err, errNodeBusy) {
			return order, err
		}
		if _, err := t.mirror.Await(ctx, func(s etcdschema.Snapshot) bool { return settled(s, request.NodeId, order) }); err != nil {
			return nil, err
		}
	}
}

func (t *term) profileTarget(s etcdschema.Snapshot, request *kaisov1.ProfileRequest) (plan.Node, []*kaisov1.TierReport, error) {
	node, known := t.clusterIn(s).Nodes[request.NodeId]
	switch {
	case !known:
		return node, nil, status.Errorf(codes.NotFound, "no node has the ID %.64q", request.NodeId)
	case !node.Live:
		return node, nil, status.Errorf(codes.FailedPrecondition, "node %s is down: start its agent, then ask again", node.Name)
	case request.Tier == "":
		return node, node.Tiers(), nil
	}
	tier, err := node.Tier(request.Tier)
	if err != nil {
		return node, nil, status.Error(codes.NotFound, err.Error())
	}
	return node, []*kaisov1.TierReport{tier}, nil
}

// settled tells whether an order has its answer, or will get none because the node is down.
func settled(s etcdschema.Snapshot, nodeID string, order *kaisov1.ProfileOrder) bool {
	return etcdschema.Reports.Key(nodeID).In(s).GetProfileResult().GetOrderId() >= order.Id ||
		etcdschema.Presences.Key(nodeID).In(s) == nil
}

// retireProfileOrders keeps a restarted agent from measuring again.
func retireProfileOrders(s etcdschema.Snapshot) (writes []clientv3.Op, _ error) {
	for nodeID, order := range etcdschema.ProfileOrders.In(s) {
		if settled(s, nodeID, order) && len(writes) < maxWrites {
			writes = append(writes, etcdschema.ProfileOrders.Key(nodeID).Delete())
		}
	}
	return writes, nil
}
