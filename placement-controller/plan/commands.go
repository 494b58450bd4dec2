package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// restAfterCommand keeps balancing from undoing an operator's move at once.
	restAfterCommand = 10 * time.Minute
	byOperator       = "an operator asked"
)

// Progress is how far an operator's step has come. Asking again, until nothing is pending, carries it through.
type Progress struct {
	Changes
	Pending string
}

// SplitShard makes a key's group the first of a shard.
func SplitShard(c Cluster, name string, key []byte) (Progress, error) {
	record := c.Keyspace(name)
	if record == nil {
		return Progress{}, noKeyspaceNamed(name)
	}
	v, routes := newSurvey(c), &kaisov1.KeyspaceRoutes{Partitioning: record.Keyspace.Partitioning, Groups: record.Keyspace.Groups}
	cut := routing.CutAt(routes, routing.Key(routes, key))
	for _, s := range v.byKeyspace[record.Id] {
		switch {
		case bytes.Equal(s.Start, cut):
			return Progress{}, nil
		case !cuts(s.Start, s.End, cut):
		case len(c.Shards) >= maxShards:
			return Progress{}, fmt.Errorf("a cluster holds at most %d shards", maxShards)
		default:
			return v.command(s, v.canStep, func() { v.split(s, cut, byOperator) }), nil
		}
	}
	return Progress{Pending: "the keyspace has no shards yet"}, nil
}

func noKeyspaceNamed(name string) error {
	return NotFoundError(fmt.Sprintf("no keyspace has the name %.64q", name))
}

// MoveReplica moves a shard's replica from one node to another.
func MoveReplica(c Cluster, shardID uint64, fromID, toID string) (Progress, error) {
	v := newSurvey(c)
	s, err := v.find(shardID, fromID, toID)
	if err != nil {
		return Progress{}, err
	}
	from, to, there := v.site(fromID), v.site(toID), s.on(toID)
	switch {
	case s.on(fromID) == nil && there != nil && there.votes():
		return v.done(s), nil
	case s.on(fromID) == nil:
		return Progress{}, fmt.Errorf("shard %d has no replica on node %s", shardID, from.Name)
	case there != nil && s.idle():
		return Progress{}, fmt.Errorf("shard %d already has a replica on node %s", shardID, to.Name)
	case there != nil:
	case !to.fit():
		return Progress{}, fmt.Errorf("node %s is %s: choose another", to.Name, to.whyUnfit())
	case s.bars(to):
		return Progress{}, fmt.Errorf("a policy keeps keyspace %s off node %s: choose another, or change its placement", s.keyspace.Keyspace.Name, to.Name)
	case !to.hasRoom(s.bytes) && s.idle():
		return Progress{}, fmt.Errorf("node %s has no room for shard %d: choose another", to.Name, shardID)
	}
	return v.command(s, func(s *shard) bool { return v.canFill(s) && to.fillsIn < fillsPerNode },
		func() { v.addLearner(s, to, fromID, restAfterCommand, byOperator) }), nil
}

// MoveLeader makes a node's replica its shard's leader.
func MoveLeader(c Cluster, shardID uint64, nodeID string) (Progress, error) {
	v := newSurvey(c)
	s, err := v.find(shardID, nodeID)
	if err != nil {
		return Progress{}, err
	}
	switch to, there := v.site(nodeID), s.on(nodeID); {
	case s.leader == to:
		return v.done(s), nil
	case there == nil || there.Learner:
		return Progress{}, fmt.Errorf("shard %d has no voter on node %s: move a replica there first", shardID, to.Name)
	case !to.fit():
		return Progress{}, fmt.Errorf("node %s is %s: choose another", to.Name, to.whyUnfit())
	case !s.leadsFrom(to):
		return Progress{}, fmt.Errorf("a policy keeps the leaders of keyspace %s in zone %s: choose a node there, or change its placement",
			s.keyspace.Keyspace.Name, s.leaderZone)
	default:
		return v.command(s, v.canStep, func() { v.moveLeader(s, to, restAfterCommand, byOperator) }), nil
	}
}

// done keeps balancing off a shard that is as an operator wants it, even if that took no step.
func (v *survey) done(s *shard) Progress {
	plan := proto.CloneOf(s.ShardPlan)
	v.rest(plan, restAfterCommand)
	v.changes.putShard(plan)
	return Progress{Changes: v.changes}
}

func (v *survey) find(shardID uint64, nodeIDs ...string) (*shard, error) {
	for _, id := range nodeIDs {
		if _, known := v.Nodes[id]; !known {
			return nil, NoSuchNode(id)
		}
	}
	for _, s := range v.shards {
		if s.ShardId == shardID {
			return s, nil
		}
	}
	return nil, NotFoundError(fmt.Sprintf("no shard has the ID %d", shardID))
}

func (v *survey) command(s *shard, hasTurn func(*shard) bool, order func()) Progress {
	if s.idle() && hasTurn(s) {
		order()
	}
	pending := cmp.Or(v.Step(s.ShardPlan), s.whyNoLeader(), "waiting for other steps to end")
	return Progress{v.changes, fmt.Sprintf("shard %d: %s", s.ShardId, pending)}
}
