package replica

import (
	"errors"
	"fmt"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// ErrLogFailed marks the Problem of a replica that a failure of the commit log has stopped.
var ErrLogFailed = errors.New("the commit log takes no more writes (repair the device, then restart the agent)")

// ErrHostBusy marks a Host's refusal that ends by itself, as when a snapshot of the same shard is on its way.
var ErrHostBusy = errors.New("this node is busy with its replica of the shard")

var (
	errStopped   = errors.New("the replica is stopping")
	errForgetful = fmt.Errorf("its log lacks entries that it once acknowledged, so it is %w", store.ErrCorrupt)
)

func (r *Replica) notLeader() *kaisov1.Error {
	leader := r.Leader()
	if leader == "" || leader == r.node.ID {
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER,
			"shard %d has no leader that this node can reach: it needs a majority of its replicas; see `kaiso status`", r.shardID)
	}
	endpoint := r.node.Peers.Endpoint(leader)
	refusal := apierror.New(kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER, "this node does not lead shard %d: call %s", r.shardID, endpoint)
	refusal.LeaderEndpoint = endpoint
	return refusal
}

func (r *Replica) unavailable(cause error) *kaisov1.Error {
	if errors.Is(cause, store.ErrNoSpace) {
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_NO_SPACE,
			"the node's tiers are full (%v): writes resume once there is room; delete keys, or raise a device's capacity", cause)
	}
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, "this replica of shard %d cannot serve: %v", r.shardID, cause)
}
