package plan

import (
	"cmp"
	"slices"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Plan is one round's steps. Each may be taken twice, or not at all.
type Plan struct {
	// Run need their claims and a pod.
	Run []Member
	// Stop lose their pods, which serve nothing.
	Stop []Member
	// Restart hands its leaderships on, and then loses its pod.
	Restart *Member
	// Discard lose their claims and their place in the roster.
	Discard []Member

	Drain, Undrain []*kaisov1.NodeRecord
	// Remove are asked for. The controller refuses one whose loss could lose data.
	Remove []*kaisov1.NodeRecord

	Ready, Progressing, Disruptable Verdict
	// MinAvailable is the disruption budget. It must be in force before any pod is made or deleted.
	MinAvailable          int32
	UpNodes, UpdatedNodes int32
}

// Decide plans a round, from a view whose roster Enrol has made.
func Decide(v View) Plan {
	s := newSurvey(v)
	p := Plan{Ready: s.ready(), Disruptable: s.calm(), MinAvailable: int32(len(v.Roster.Members))}
	var outdated []Member
	for _, m := range v.Roster.Members {
		pod, exists := v.Pods[m.Name]
		if s.up(m) {
			p.UpNodes++
		}
		if exists && !pod.Outdated {
			p.UpdatedNodes++
		} else if exists && m.counts() {
			outdated = append(outdated, m)
		}
		s.planPod(&p, m)
		if s.sees() {
			s.planNodes(&p, m)
		}
	}
	p.Progressing = s.progress(outdated, p.Disruptable)
	switch {
	case !p.Disruptable.Holds:
	case len(outdated) > 0 && !v.ControllersUpdating:
		p.Restart = &outdated[0]
		p.Disruptable = no(v1alpha1.ReasonUpdating, "%s is being restarted", p.Restart.Name)
	default:
		p.MinAvailable--
	}
	return p
}

func (s survey) planPod(p *Plan, m Member) {
	pod, exists := s.Pods[m.Name]
	removed := m.State == Retiring && s.sees() && len(s.nodes[m.Name]) == 0
	// A pod that is down waits for no turn, or a bad update could not be taken back.
	broken := pod.Outdated && pod.ReadySince.IsZero() && s.sees() && !s.up(m)
	switch {
	case removed && !exists:
		p.Discard = append(p.Discard, m)
	case removed || pod.Ended || broken && !pod.Terminating:
		p.Stop = append(p.Stop, m)
	default:
		p.Run = append(p.Run, m)
	}
}

func (s survey) planNodes(p *Plan, m Member) {
	for _, node := range s.nodes[m.Name] {
		superseded := !isUp(node) && s.up(m)
		switch {
		case superseded, m.State == Retiring && (!isUp(node) || node.Draining && node.Replicas == 0):
			p.Remove = append(p.Remove, node.Node)
		case !m.counts() && !node.Draining:
			p.Drain = append(p.Drain, node.Node)
		case m.State == Returning && node.Draining:
			p.Undrain = append(p.Undrain, node.Node)
		}
	}
}

func (s survey) progress(outdated []Member, calm Verdict) Verdict {
	if going := slices.DeleteFunc(slices.Clone(s.Roster.Members), Member.counts); len(going) > 0 {
		switch m := slices.MaxFunc(going, func(a, b Member) int { return cmp.Compare(s.replicas(a), s.replicas(b)) }); {
		case !s.sees():
			return yes(v1alpha1.ReasonDraining, "%s waits to leave: %s", m.Name, s.blind.Message)
		case s.replicas(m) > 0:
			return yes(v1alpha1.ReasonDraining, "%s has %d replicas left%s", m.Name, s.replicas(m), s.whyStuck(m))
		default:
			return yes(v1alpha1.ReasonRetiring, "%s holds no replica, and is being removed", m.Name)
		}
	}
	switch {
	case s.ControllersUpdating:
		return yes(v1alpha1.ReasonUpdating, "the controllers are being started or updated")
	case len(outdated) > 0 && calm.Holds:
		return yes(v1alpha1.ReasonUpdating, "%d nodes are left to restart", len(outdated))
	case len(outdated) > 0:
		return yes(v1alpha1.ReasonUpdating, "%d nodes wait to restart: %s", len(outdated), calm.Message)
	}
	for _, m := range s.Roster.Members {
		if m.State == Returning || s.sees() && len(s.nodes[m.Name]) == 0 {
			return yes(v1alpha1.ReasonGrowing, "%s is joining", m.Name)
		}
	}
	return no(v1alpha1.ReasonSettled, "the nodes are those of the spec")
}

func (s survey) whyStuck(m Member) string {
	for _, shard := range s.Status.Shards {
		holds := func(node *kaisov1.NodeStatus) bool { return slices.Contains(shard.ReplicaNodeIds, node.Node.NodeId) }
		if shard.Problem != "" && slices.ContainsFunc(s.nodes[m.Name], holds) {
			return "; " + title(shard) + " waits: " + shard.Problem
		}
	}
	return ""
}

// Handover moves one shard's leadership.
type Handover struct {
	ShardID  uint64
	ToNodeID string
}

// Handovers moves a member's leaderships to the other voters, evenly.
func Handovers(status *kaisov1.GetStatusResponse, m Member) (handovers []Handover) {
	from, leaders := map[string]bool{}, map[string]uint32{}
	for _, node := range status.Nodes {
		if node.Node.Name == m.Name {
			from[node.Node.NodeId] = true
		} else if isUp(node) && !node.Draining && node.Sickness == "" {
			leaders[node.Node.NodeId] = node.Leaders
		}
	}
	for _, shard := range status.Shards {
		to := ""
		for _, id := range shard.ReplicaNodeIds {
			if count, fit := leaders[id]; fit && (to == "" || count < leaders[to]) {
				to = id
			}
		}
		if from[shard.LeaderNodeId] && to != "" {
			leaders[to]++
			handovers = append(handovers, Handover{shard.ShardId, to})
		}
	}
	return handovers
}
