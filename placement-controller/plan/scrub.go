package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A scrub is ordered anew if a working voter has not begun it by then: it has restarted, or got a snapshot.
	scrubStartTimeout = 30 * time.Second
	// rescrubGap keeps damage that only reads find from causing scrubs without a break.
	rescrubGap = 5 * time.Second
)

// Scrubs ends the scrubs that are done, and begins those that are due: one at a time on each node, first
// where damage is suspected, then those asked for, then the oldest. With a period of 0, none is due by age.
func Scrubs(c Cluster, period time.Duration) Changes {
	if c.Shards = scrubCandidates(c, period); len(c.Shards) == 0 {
		return Changes{}
	}
	v, busy := newSurvey(c), map[*site]bool{}
	occupy := func(s *shard) {
		for _, m := range s.scrubbers() {
			busy[m.site] = true
		}
	}
	var due []*shard
	for _, s := range v.shards {
		if s.Record.ScrubId != 0 {
			occupy(s)
			v.followScrub(s)
		} else if s.led() && s.Record.Order == nil && (v.suspect(s) || s.Scrub.GetWanted() || c.scrubDue(s.ShardPlan, period)) {
			due = append(due, s)
		}
	}
	slices.SortStableFunc(due, func(a, b *shard) int {
		return cmp.Or(trueFirst(v.suspect(a), v.suspect(b)), trueFirst(a.Scrub.GetWanted(), b.Scrub.GetWanted()),
			a.Scrub.GetBeganAt().AsTime().Compare(b.Scrub.GetBeganAt().AsTime()))
	})
	for _, s := range due {
		if members := s.scrubbers(); len(members) > 0 && !slices.ContainsFunc(members, func(m member) bool { return busy[m.site] }) {
			occupy(s)
			v.editScrub(s, func(plan *kaisov1.ShardPlan) {
				plan.Record.ScrubId, plan.Scrub.Wanted = uint64(c.Now.UnixMicro()), false
			})
		}
	}
	return v.changes
}

// scrubCandidates returns the few shards that have a scrub or may need one, so that a round need not survey the rest.
func scrubCandidates(c Cluster, period time.Duration) map[uint64]*kaisov1.ShardPlan {
	candidates := map[uint64]*kaisov1.ShardPlan{}
	for id, plan := range c.Shards {
		if plan.Record.GetScrubId() != 0 || plan.Scrub.GetWanted() || len(plan.Scrub.GetFindings()) > 0 || c.scrubDue(plan, period) {
			candidates[id] = plan
		}
	}
	for _, node := range c.Nodes {
		for id, report := range node.Replicas {
			if report.Damage != "" && c.Shards[id] != nil {
				candidates[id] = c.Shards[id]
			}
		}
	}
	return candidates
}

// unscrubbed is for a new shard, whose first scrub is due in a period.
func (c Cluster) unscrubbed() *kaisov1.Scrub { return &kaisov1.Scrub{BeganAt: timestamppb.New(c.Now)} }

func (c Cluster) scrubDue(plan *kaisov1.ShardPlan, period time.Duration) bool {
	return period > 0 && c.Now.Sub(plan.Scrub.GetBeganAt().AsTime()).Abs() >= period
}

// scrubbers are the voters that can take part in a scrub.
func (s *shard) scrubbers() []member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m member) bool { return !m.works() || m.site.Sick() })
}

// suspect tells whether a read has met damage that no scrub has judged, or more replicas could now judge what one found.
func (v *survey) suspect(s *shard) bool {
	if v.Now.Sub(s.Scrub.GetFinishedAt().AsTime()).Abs() < rescrubGap {
		return false
	}
	members := s.scrubbers()
	return slices.ContainsFunc(members, func(m member) bool {
		return m.finding == nil && m.report.Damage != "" || m.finding != nil && !m.finding.Condemned && len(members) > int(s.Scrub.Replicas)
	})
}

func (v *survey) editScrub(s *shard, edit func(*kaisov1.ShardPlan)) {
	if !v.changes.full() {
		plan := proto.CloneOf(s.ShardPlan)
		plan.Scrub = cmp.Or(plan.Scrub, &kaisov1.Scrub{})
		edit(plan)
		v.changes.putShard(plan)
	}
}

func (v *survey) followScrub(s *shard) {
	members, began := s.scrubbers(), time.UnixMicro(int64(s.Record.ScrubId))
	begun := count(members, func(m member) bool { return m.report.Scrub.GetScrubId() == s.Record.ScrubId })
	giveUp := func(plan *kaisov1.ShardPlan) { plan.Record.ScrubId, plan.Scrub.Wanted = 0, true }
	switch {
	case begun < len(members) || begun == 0:
		if v.Now.Sub(began).Abs() >= scrubStartTimeout {
			v.editScrub(s, giveUp)
		}
	case slices.ContainsFunc(members, func(m member) bool { return m.report.Scrub.Index != members[0].report.Scrub.Index }):
		v.editScrub(s, giveUp)
	case count(members, func(m member) bool { return m.report.Scrub.Done }) == len(members):
		outcome := judge(members, count(s.members, member.votes))
		outcome.BeganAt, outcome.FinishedAt, outcome.Wanted = timestamppb.New(began), timestamppb.New(v.Now), s.Scrub.GetWanted()
		v.editScrub(s, func(plan *kaisov1.ShardPlan) { plan.Record.ScrubId, plan.Scrub = 0, outcome })
	}
}

// judge condemns a replica only if a majority of all the voters is sound and agrees.
func judge(members []member, voters int) *kaisov1.Scrub {
	sound := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.report.Scrub.Damage != "" })
	alike := func(m member) int {
		return count(sound, func(other member) bool { return bytes.Equal(m.report.Scrub.Digest, other.report.Scrub.Digest) })
	}
	outcome, most := &kaisov1.Scrub{Replicas: uint32(len(members))}, 0
	for _, m := range sound {
		if alike(m) > most {
			most, outcome.Keys = alike(m), m.report.Scrub.Keys
		}
	}
	decided := most >= majority(voters)
	for _, m := range members {
		finding := &kaisov1.ScrubFinding{ReplicaId: m.ReplicaId, NodeId: m.NodeId, Condemned: decided}
		switch result := m.report.Scrub; {
		case result.Damage != "":
			finding.Problem = "corrupt: " + result.Damage
		case alike(m) < len(sound) && alike(m) < majority(voters):
			finding.Problem = fmt.Sprintf("its %s at log entry %d differ from another replica's", plural(int(result.Keys), "key"), result.Index)
		default:
			continue
		}
		outcome.Findings = append(outcome.Findings, finding)
	}
	return outcome
}

// findingOf returns what a shard's last scrub has found of a replica, or nil.
func findingOf(plan *kaisov1.ShardPlan, replicaID uint64) *kaisov1.ScrubFinding {
	for _, finding := range plan.Scrub.GetFindings() {
		if finding.ReplicaId == replicaID {
			return finding
		}
	}
	return nil
}

// damaged tells whether a read or a scrub has found fault with the member.
func (m member) damaged() bool { return m.finding != nil || m.reportsDamage }

func (m member) condemned() bool { return m.finding.GetCondemned() }

// outvoted returns a condemned member, for as long as a majority is sound and works without it.
func (s *shard) outvoted() *member {
	at := slices.IndexFunc(s.members, member.condemned)
	if at < 0 || count(s.members, func(m member) bool { return m.works() && !m.damaged() }) < majority(count(s.members, member.votes)) {
		return nil
	}
	return &s.members[at]
}

// whyNotRepaired tells of what a scrub has found, and cannot mend.
func (s *shard) whyNotRepaired() string {
	switch {
	case !slices.ContainsFunc(s.members, func(m member) bool { return m.finding != nil && !m.condemned() }):
		return ""
	case len(s.members) == 1:
		return "its only replica is corrupt, and is kept as it is: the damaged keys fail, so restore them from a backup"
	}
	return "no sound majority of its replicas agrees, so none is rebuilt: bring back any that is down, or keep one with `kaiso recover shards`"
}

// AskScrubs wants a scrub of one shard, or with the ID 0 of each of a keyspace's, unless it has had one since a time.
func AskScrubs(c Cluster, name string, shardID uint64, since time.Time) (Progress, error) {
	v := newSurvey(c)
	shards := v.byKeyspace[c.Keyspace(name).GetId()]
	if shardID != 0 {
		s, err := v.find(shardID)
		if err != nil {
			return Progress{}, err
		}
		shards = []*shard{s}
	} else if c.Keyspace(name) == nil {
		return Progress{}, noKeyspaceNamed(name)
	}
	left, obstacle := 0, ""
	for _, s := range shards {
		if s.Scrub.GetFinishedAt() != nil && !s.Scrub.BeganAt.AsTime().Before(since) {
			continue
		}
		if left++; s.leader == nil {
			obstacle = fmt.Sprintf("; shard %d has %s", s.ShardId, s.whyNoLeader())
		}
		if !s.Scrub.GetWanted() && time.UnixMicro(int64(s.Record.ScrubId)).Before(since) {
			v.editScrub(s, func(plan *kaisov1.ShardPlan) { plan.Scrub.Wanted = true })
		}
	}
	if left == 0 {
		return Progress{}, nil
	}
	return Progress{v.changes, fmt.Sprintf("%d of %s left to scrub%s", left, plural(len(shards), "shard"), obstacle)}, nil
}
