package plan

import (
	"fmt"
	"maps"
	"slices"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Roster is all that the operator remembers of a cluster. It is stored before anything is done about it.
type Roster struct {
	ClusterID string `json:"clusterID,omitempty"`
	// Pools are those of the spec, and the last form of any other that still has members.
	Pools []v1alpha1.Pool `json:"pools,omitempty"`
	// Issued counts the members that each pool has ever had. No name is used twice, so neither is a claim.
	Issued map[string]int `json:"issued,omitempty"`
	// Members are oldest first.
	Members []Member `json:"members,omitempty"`
}

// Member is one node: the name of its pod, and the stem of its claims' names.
type Member struct {
	Name  string `json:"name"`
	Pool  string `json:"pool"`
	State State  `json:"state,omitempty"`
	// Machine is where it last ran.
	Machine string `json:"machine,omitempty"`
}

// State is where a member is going.
type State string

const (
	// Staying members are left as they are, even if somebody drains them by hand.
	Staying State = ""
	// Leaving members are being drained, and come back if their pool grows meanwhile.
	Leaving State = "leaving"
	// Returning members are being undrained.
	Returning State = "returning"
	// Retiring members never come back, since the cluster may already have removed them.
	Retiring State = "retiring"
)

func (m Member) counts() bool { return m.State == Staying || m.State == Returning }

// Pool returns a member's pool.
func (r Roster) Pool(m Member) v1alpha1.Pool { return r.Pools[r.poolIndex(m)] }

func (r Roster) poolIndex(m Member) int {
	return slices.IndexFunc(r.Pools, func(pool v1alpha1.Pool) bool { return pool.Name == m.Pool })
}

// Check refuses a roster that Enrol did not make, where a misreading would drain a node.
func (r Roster) Check() error {
	for _, m := range r.Members {
		if r.poolIndex(m) < 0 || !slices.Contains([]State{Staying, Leaving, Returning, Retiring}, m.State) {
			return fmt.Errorf("the member %.64q has an unknown pool or state", m.Name)
		}
	}
	return nil
}

// Enrol returns the roster that follows from the view and the wanted pools.
func Enrol(v View, cluster string, pools []v1alpha1.Pool) Roster {
	s := newSurvey(v)
	next := Roster{ClusterID: v.Roster.ClusterID, Pools: slices.Clone(pools), Issued: map[string]int{}, Members: slices.Clone(v.Roster.Members)}
	maps.Copy(next.Issued, v.Roster.Issued)
	if s.sees() {
		next.ClusterID = v.Status.ClusterId
	}
	for i, m := range next.Members {
		if next.poolIndex(m) < 0 {
			dropped := v.Roster.Pool(m)
			dropped.Nodes = 0
			next.Pools = append(next.Pools, dropped)
		}
		pod := v.Pods[m.Name]
		if pod.Machine != "" {
			next.Members[i].Machine = pod.Machine
		}
		if pod.Replace {
			next.Members[i].State = Retiring
		}
	}
	for _, pool := range next.Pools {
		next.resize(cluster, pool)
	}
	// Only a member that this round left alone moves on: the status predates any other change.
	for i, m := range v.Roster.Members {
		if s.sees() && next.Members[i].State == m.State {
			next.Members[i].State = s.advance(m)
		}
	}
	return next
}

func (r *Roster) resize(cluster string, pool v1alpha1.Pool) {
	var counted, leaving []*Member
	for i := range r.Members {
		switch m := &r.Members[i]; {
		case m.Pool != pool.Name:
		case m.counts():
			counted = append(counted, m)
		case m.State == Leaving:
			leaving = append(leaving, m)
		}
	}
	wanted := int(pool.Nodes)
	for _, m := range counted[min(wanted, len(counted)):] {
		m.State = Leaving
	}
	for i := range wanted - len(counted) {
		if i < len(leaving) {
			leaving[i].State = Returning
			continue
		}
		r.Members = append(r.Members, Member{Name: fmt.Sprintf("%s-%s-%d", cluster, pool.Name, r.Issued[pool.Name]), Pool: pool.Name})
		r.Issued[pool.Name]++
	}
}

func (s survey) advance(m Member) State {
	nodes := s.nodes[m.Name]
	switch {
	case m.State == Leaving && len(nodes) == 0 && !s.Pods[m.Name].ReadySince.IsZero():
		// Its agent is about to register, and has replicas if etcd was restored from before it joined.
	case m.State == Leaving && !slices.ContainsFunc(nodes, func(n *kaisov1.NodeStatus) bool { return !n.Draining || n.Replicas > 0 }):
		return Retiring
	case m.State == Returning && !slices.ContainsFunc(nodes, (*kaisov1.NodeStatus).GetDraining):
		return Staying
	}
	return m.State
}
