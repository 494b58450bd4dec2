// Package plan makes the operator's decisions. It does no I/O: equal views give equal plans.
package plan

import (
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// View is a cluster at one moment.
type View struct {
	Roster Roster
	// Pods are by name, and were read before Status. So a member with no pod and no node has none on the way.
	Pods map[string]Pod
	// Status is nil if the controller did not answer, and Silence then says why.
	Status  *kaisov1.GetStatusResponse
	Silence string
	// ControllersUpdating holds the agents back, since controllers are upgraded first.
	ControllersUpdating bool
	MinReady            time.Duration
	Now                 time.Time
}

// Pod is what matters of an agent's pod.
type Pod struct {
	// Machine is empty until it is scheduled.
	Machine string
	// ReadySince is zero unless it is ready.
	ReadySince time.Time
	// Trouble is what Kubernetes says keeps it from running.
	Trouble string
	// Stranded means that it fits no machine, or that its machine does not answer.
	Stranded bool
	// Outdated means that a new pod would differ.
	Outdated    bool
	Terminating bool
	// Ended means that Kubernetes will not start it again.
	Ended bool
	// Replace is the user's wish for a new node in its place.
	Replace bool
}

// Verdict is a condition's state.
type Verdict struct {
	Holds           bool
	Reason, Message string
}

func yes(reason, format string, arguments ...any) Verdict {
	return Verdict{true, reason, fmt.Sprintf(format, arguments...)}
}

func no(reason, format string, arguments ...any) Verdict {
	return Verdict{false, reason, fmt.Sprintf(format, arguments...)}
}

// survey is a view with its nodes indexed.
type survey struct {
	View
	// nodes are by name. A name has several once a pod has come back with blank volumes.
	nodes map[string][]*kaisov1.NodeStatus
	// blind says why nothing may be concluded from Status, if it has a reason.
	blind Verdict
}

func newSurvey(v View) survey {
	s := survey{View: v, nodes: map[string][]*kaisov1.NodeStatus{}}
	for _, node := range v.Status.GetNodes() {
		s.nodes[node.Node.Name] = append(s.nodes[node.Node.Name], node)
	}
	unknown := func(m Member) bool { return len(s.nodes[m.Name]) == 0 }
	switch recorded := v.Roster.ClusterID; {
	case v.Status.GetClusterId() == "":
		s.blind = no(v1alpha1.ReasonControllerUnreachable, "no controller answers: %s", v.Silence)
	case recorded != "" && recorded != v.Status.ClusterId && slices.ContainsFunc(v.Roster.Members, unknown):
		// An emptied etcd knows of no replica, which must not pass for drained nodes.
		s.blind = no(v1alpha1.ReasonForeignEtcd, "etcd holds the cluster %s, but the volumes belong to %s: restore a snapshot, or run `kaiso recover etcd`",
			v.Status.ClusterId, recorded)
	}
	return s
}

func (s survey) sees() bool { return s.blind.Reason == "" }

func isUp(node *kaisov1.NodeStatus) bool { return node.State == kaisov1.NodeState_NODE_STATE_UP }

func (s survey) up(m Member) bool { return slices.ContainsFunc(s.nodes[m.Name], isUp) }

func (s survey) replicas(m Member) (count uint32) {
	for _, node := range s.nodes[m.Name] {
		count += node.Replicas
	}
	return count
}
