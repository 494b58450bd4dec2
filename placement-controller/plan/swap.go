package plan

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// SwapPatience is how long two keyspaces stay paused for a node that does not answer.
const SwapPatience = 3 * time.Second

// A swap has two steps. The first pauses both keyspaces. The second exchanges their names, once every
// node that could serve them has paused. So at no moment do two nodes serve one name from different data.

// Swapped tells whether a request has been carried out.
func Swapped(c Cluster, request *kaisov1.SwapKeyspacesRequest) bool {
	holder := c.Keyspace(request.FirstName)
	return holder != nil && holder.Id == request.SecondId
}

// BeginSwap pauses two keyspaces.
func BeginSwap(c Cluster, request *kaisov1.SwapKeyspacesRequest) (changes Changes, err error) {
	first, second := c.Keyspaces[request.FirstId], c.Keyspaces[request.SecondId]
	switch {
	case first == nil:
		return changes, noSuchKeyspace(request.FirstId)
	case second == nil:
		return changes, noSuchKeyspace(request.SecondId)
	case first == second:
		return changes, errors.New("a keyspace cannot be swapped with itself: name two")
	case Swapped(c, request) || first.PendingSwap.GetOtherId() == second.Id:
		return changes, nil
	case first.Keyspace.GetName() != request.FirstName:
		return changes, fmt.Errorf("the keyspace with the ID %d is no longer named %.64q: see `kaiso keyspace list`", first.Id, request.FirstName)
	case beingRestored(first) || beingRestored(second):
		return changes, errors.New("one of the keyspaces is not whole: swap once `kaiso restore` has given it its name")
	case first.PendingSwap != nil || second.PendingSwap != nil:
		return changes, errors.New("one of the keyspaces is being swapped with a third: try again")
	}
	if err := checkSwap(c, first, second); err != nil {
		return changes, err
	}
	for _, pair := range [][2]*kaisov1.KeyspaceRecord{{first, second}, {second, first}} {
		record := proto.CloneOf(pair[0])
		record.PendingSwap = &kaisov1.PendingSwap{OtherId: pair[1].Id, AssignmentVersion: c.Record.AssignmentVersion + 1, BeganAt: timestamppb.New(c.Now)}
		changes.Keyspaces = append(changes.Keyspaces, record)
	}
	return changes, nil
}

func checkSwap(c Cluster, first, second *kaisov1.KeyspaceRecord) error {
	founded := map[uint64]bool{}
	for _, plan := range byKey(c.Shards) {
		shard := plan.Record.GetShard()
		if shard.GetKeyspaceId() != first.Id && shard.GetKeyspaceId() != second.Id {
			continue
		}
		founded[shard.KeyspaceId] = true
		for _, member := range shard.Members {
			if !c.Nodes[member.NodeId].Live && !c.NodePlans[member.NodeId].GetRemoved() {
				return fmt.Errorf("node %s holds a replica of shard %d and is down, and if it is only cut off it would go on serving the old names: "+
					"swap once it is back, replaced or removed", cmp.Or(c.Nodes[member.NodeId].GetName(), member.NodeId), shard.ShardId)
			}
		}
	}
	for _, record := range []*kaisov1.KeyspaceRecord{first, second} {
		if deleted(record) || !founded[record.Id] {
			return fmt.Errorf("keyspace %s is deleted, or has no shards yet: see `kaiso status`", record.Keyspace.GetName())
		}
	}
	a, b := first.Keyspace, second.Keyspace
	if a.Engine != b.Engine || a.Replicas != b.Replicas || a.Partitioning != b.Partitioning || !proto.Equal(a.Groups, b.Groups) {
		return fmt.Errorf("%s and %s differ in engine, replicas, partitioning or groups, on which their clients rely: make the new keyspace like the old one", a.Name, b.Name)
	}
	return nil
}

// EndSwap ends one swap that has succeeded, and then sets exchanged, or one that has failed.
func EndSwap(c Cluster) (changes Changes, exchanged bool) {
	for _, stored := range byKey(c.Keyspaces) {
		pending := stored.PendingSwap
		if pending == nil {
			continue
		}
		other := c.Keyspaces[pending.OtherId]
		switch {
		case other.GetPendingSwap().GetOtherId() != stored.Id:
			return Unpause(c, stored.Id), false
		case checkSwap(c, stored, other) != nil:
			return Unpause(c, stored.Id, other.Id), false
		case WhyAssignmentWaits(c, pending.AssignmentVersion) == "":
			changes = Unpause(c, stored.Id, other.Id)
			first, second := changes.Keyspaces[0], changes.Keyspaces[1]
			first.Keyspace, second.Keyspace = second.Keyspace, first.Keyspace
			first.LastSwap, second.LastSwap = swappedFrom(c, other), swappedFrom(c, stored)
			return changes, true
		case c.Now.Sub(pending.BeganAt.AsTime()).Abs() >= SwapPatience:
			return Unpause(c, stored.Id, other.Id), false
		}
	}
	return Changes{}, false
}

func swappedFrom(c Cluster, former *kaisov1.KeyspaceRecord) *kaisov1.LastSwap {
	return &kaisov1.LastSwap{NameId: cmp.Or(former.LastSwap.GetNameId(), former.Id), At: timestamppb.New(c.Now)}
}

// Unpause lets keyspaces serve again under the names that they have.
func Unpause(c Cluster, ids ...uint64) (changes Changes) {
	for _, id := range ids {
		record := proto.CloneOf(c.Keyspaces[id])
		record.PendingSwap = nil
		changes.Keyspaces = append(changes.Keyspaces, record)
	}
	return changes
}
