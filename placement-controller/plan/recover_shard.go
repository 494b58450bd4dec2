package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// recoveryLeap is far more epochs and replica IDs than a group can have used that the controller does not know of.
const recoveryLeap = 1000

// survivor is a replica from which a shard could start again: one of its own, or one of a parent that missed its split.
type survivor struct {
	site   *site
	report *kaisov1.ShardReport // Nil if there is none, and the shard starts empty.
}

// RecoverShard says what starting a shard again from one replica may lose and, once that is accepted, orders it.
func RecoverShard(c Cluster, request *kaisov1.RecoverShardRequest) (Changes, *kaisov1.RecoverShardResponse, error) {
	v := newSurvey(c)
	s, err := v.find(request.ShardId)
	if err != nil {
		return Changes{}, nil, err
	}
	accepted, ordered := request.AcceptedEpoch, s.Record.Order.GetRecovery().GetShard()
	response := &kaisov1.RecoverShardResponse{Epoch: max(s.Epoch, ordered.GetEpoch())}
	switch {
	case accepted != 0 && response.Epoch >= accepted+recoveryLeap:
		if ordered != nil {
			n := v.site(ordered.Members[0].NodeId)
			response.Pending = strings.TrimSuffix(fmt.Sprintf("shard %d: %s: %s", s.ShardId, v.Step(s.ShardPlan), n.Replicas[s.ShardId].GetProblem()), ": ")
		} else if s.leader == nil {
			response.Pending = fmt.Sprintf("shard %d: %s", s.ShardId, s.whyNoLeader())
		}
		return Changes{}, response, nil
	case accepted != 0 && accepted != response.Epoch:
		return Changes{}, nil, fmt.Errorf("shard %d has changed meanwhile: look at it again", s.ShardId)
	}
	if why := s.whyNotRecovered(); why != "" && ordered == nil {
		return Changes{}, nil, fmt.Errorf("shard %d needs no recovery: %s", s.ShardId, why)
	}
	from, err := v.survivorOf(s, request)
	if err != nil {
		return Changes{}, nil, err
	}
	if response.NodeId, response.Loss = from.site.NodeId, s.loss(from); accepted == 0 {
		return Changes{}, response, nil
	}
	if other := v.stranded(s, from); other != nil {
		return Changes{}, nil, fmt.Errorf("the replica of shard %d on %s also has the keys of shard %d, which it would drop: recover that one first",
			s.ShardId, from.site.Name, other.ShardId)
	}
	next := proto.CloneOf(s.ShardDescriptor)
	id := max(s.LastReplicaId, ordered.GetLastReplicaId()) + recoveryLeap
	next.Epoch, next.FirstReplicaId, next.LastReplicaId = accepted+recoveryLeap, id, id
	next.Members = []*kaisov1.Member{{ReplicaId: id, NodeId: from.site.NodeId}}
	v.change(s, func(plan *kaisov1.ShardPlan) {
		plan.LeavingNodeId, plan.Record.ScrubId, plan.Scrub = "", 0, &kaisov1.Scrub{Wanted: true}
	}, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_Recovery{Recovery: &kaisov1.Recovery{Shard: next, Empty: from.report == nil}}}, "")
	response.Pending = fmt.Sprintf("shard %d: %s", s.ShardId, v.Step(s.ShardPlan))
	return v.changes, response, nil
}

// whyNotRecovered wants two witnesses, like a repair: nodes that are down may only be cut off from etcd.
func (s *shard) whyNotRecovered() string {
	voters := count(s.members, member.votes)
	left := count(s.members, func(m member) bool { return m.votes() && m.site.Live && !m.lost() && !m.damaged() })
	if left >= majority(voters) {
		return fmt.Sprintf("it has a majority, with %d of %s up and sound", left, plural(voters, "replica"))
	}
	for _, m := range s.members {
		if m.votes() && m.site.Live && m.runs() && m.report.LogEnd == nil && !slices.ContainsFunc(s.members, member.damaged) {
			return fmt.Sprintf("its replica on %s still has a leader; if the others have only just gone, try again in a moment", m.site.Name)
		}
	}
	return ""
}

func (m member) runs() bool { return m.report.GetShard().GetEpoch() > 0 && m.report.Problem == "" }

func (v *survey) survivorOf(s *shard, request *kaisov1.RecoverShardRequest) (survivor, error) {
	named := request.NodeId != ""
	allowed := func(n *site) bool { return !named || n.NodeId == request.NodeId }
	if named && !v.site(request.NodeId).Live {
		return survivor{}, fmt.Errorf("node %.64s is not up: choose another", v.site(request.NodeId).Name)
	}
	found := v.survivors(s)
	for _, from := range found {
		// Files without a log are lost to the shard, but an operator may know them to be worth keeping.
		if allowed(from.site) && (!from.report.Lost || named && !request.AllowEmpty) {
			return from, nil
		}
	}
	switch {
	case len(found) > 0 && !found[0].report.Lost:
		return survivor{}, fmt.Errorf("node %s has no replica of shard %d to start from, but %s has: leave out --from",
			v.site(request.NodeId).Name, s.ShardId, found[0].site.Name)
	case len(found) > 0 && !request.AllowEmpty:
		return survivor{}, fmt.Errorf("shard %d has no whole replica left: bring one of its nodes back, "+
			"try the files of the lost one with --from %s, or give its keys up with --allow-empty", s.ShardId, found[0].site.Name)
	case !request.AllowEmpty:
		return survivor{}, fmt.Errorf("shard %d has no replica left to start from: bring one of its nodes back, or give its keys up with --allow-empty", s.ShardId)
	}
	home := v.best(func(n *site) bool { return allowed(n) && !s.bars(n) }, func(a, b *site) int { return cmp.Compare(a.share(0), b.share(0)) })
	if home == nil {
		return survivor{}, fmt.Errorf("no node can take shard %d: add one that is well and allowed by the keyspace's policy", s.ShardId)
	}
	return survivor{site: home}, nil
}

// survivors lists those on live nodes, the best first. One that has its order stays the best, since it reports no log meanwhile.
func (v *survey) survivors(s *shard) (found []survivor) {
	for _, n := range v.sites {
		if report := s.keysOn(n); n.Live && report != nil {
			found = append(found, survivor{n, report})
		}
	}
	ordered := func(from survivor) bool {
		return slices.ContainsFunc(s.Record.Order.GetRecovery().GetShard().GetMembers(), func(m *kaisov1.Member) bool { return m.NodeId == from.site.NodeId })
	}
	slices.SortStableFunc(found, func(a, b survivor) int {
		return cmp.Or(trueFirst(!a.report.Lost, !b.report.Lost), trueFirst(ordered(a), ordered(b)), trueFirst(s.soundOn(a), s.soundOn(b)),
			trueFirst(a.report.Shard.ShardId == s.ShardId, b.report.Shard.ShardId == s.ShardId),
			cmp.Compare(b.report.LogEnd.GetTerm(), a.report.LogEnd.GetTerm()), cmp.Compare(b.lastIndex(), a.lastIndex()))
	})
	return found
}

// keysOn returns the report of a node's replica that has the shard's keys, or nil.
func (s *shard) keysOn(n *site) *kaisov1.ShardReport {
	// One that failed to be founded or recovered has no ID.
	if own := n.Replicas[s.ShardId]; own.GetReplicaId() != 0 {
		return own
	}
	for _, report := range byKey(n.Replicas) {
		if d := report.Shard; d.GetKeyspaceId() == s.KeyspaceId && d.Epoch > 0 && spanOf(d).Contains(s.Start) {
			return report
		}
	}
	return nil
}

func spanOf(d *kaisov1.ShardDescriptor) routing.Span {
	return routing.Span{Start: d.GetStart(), End: d.GetEnd()}
}

func (s *shard) soundOn(from survivor) bool {
	return from.report.Damage == "" && findingOf(s.ShardPlan, from.report.ReplicaId) == nil
}

func (from survivor) lastIndex() uint64 {
	return max(from.report.LogEnd.GetIndex(), from.report.AppliedIndex)
}

// stranded returns a shard without a leader whose keys the survivor still has, since it missed a split.
func (v *survey) stranded(s *shard, from survivor) *shard {
	for _, other := range v.byKeyspace[s.KeyspaceId] {
		if d := from.report.GetShard(); d.GetShardId() == s.ShardId && bytes.Compare(other.Start, s.Start) > 0 &&
			other.leader == nil && other.keysOn(from.site) == from.report {
			return other
		}
	}
	return nil
}

func (s *shard) loss(from survivor) string {
	var others []string
	var furthest uint64
	for _, m := range s.members {
		if m.site != from.site || from.report == nil {
			others, furthest = append(others, m.site.Name), max(furthest, m.report.GetAppliedIndex())
		}
	}
	text := fmt.Sprintf("shard %d of keyspace %s starts again on %s, ", s.ShardId, s.keyspace.Keyspace.Name, from.site.Name)
	switch {
	case from.report == nil:
		text += fmt.Sprintf("without keys. ALL keys are lost from the routing key %.40q up to %.40q (where \"\" is no bound).", s.Start, s.End)
	case from.report.Shard.ShardId != s.ShardId:
		text += fmt.Sprintf("from a replica of shard %d that missed its split. Every write since before that split is lost.", from.report.Shard.ShardId)
	case from.report.Problem != "" && !from.report.Lost && from.report.LogEnd == nil:
		text += fmt.Sprintf("whose replica does not tell where its log ends (%s). Any write that it lacks is lost.", from.report.Problem)
	case from.report.Lost:
		text += "from what the files of a lost replica hold. Every write since they were last flushed may be lost."
	case furthest > from.lastIndex():
		text += fmt.Sprintf("whose log ends at entry %d. Another had reached entry %d, so acknowledged writes ARE lost.", from.lastIndex(), furthest)
	default:
		text += fmt.Sprintf("whose log ends at entry %d. No other had reported more, but any write acknowledged after that entry is lost.", from.lastIndex())
	}
	if from.report != nil && !s.soundOn(from) {
		text += " This replica is itself damaged, or differs from others."
	}
	if len(others) > 0 {
		text += fmt.Sprintf(" The replicas on %s are given up, and deleted if they come back.", strings.Join(others, ", "))
	}
	return text
}
