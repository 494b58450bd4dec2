// Package rollout decides when a node is given the scheme that it should have, and takes back one that
// hurts. Like package plan it is pure, and all that it must remember is in the records.
package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A round stops at either of these, to stay within one transaction. The next does the rest.
const (
	maxChangedNodes = 256
	maxChangedBytes = 384 * size.KiB
)

// Changes are records to write in one transaction.
type Changes struct {
	// Control is nil if nothing changes.
	Control *kaisov1.SchemeControl
	// These two are by node ID.
	Schemes   map[string]*kaisov1.Scheme
	Histories map[string]*kaisov1.SchemeHistory
	// Rollouts are by name. A nil one is to be deleted.
	Rollouts map[string]*kaisov1.Rollout
}

// round is a cluster as it will be once the changes are written.
type round struct {
	plan.Cluster
	changes      Changes
	changedBytes int
	nodes        []*node // By name.
	byID         map[string]*node
	names        []string // Of the rollouts, in order.
	// These two are filled on first use.
	rules    map[string]plan.Rules
	shardsOn map[string][]*kaisov1.ShardDescriptor
}

type node struct {
	plan.Node
	// advice is for the forms of the policies that stand for the node now. It is zero until the node has had its turn.
	advice   plan.Advice
	standing generations
}

func newRound(c plan.Cluster) *round {
	r := &round{Cluster: c, byID: map[string]*node{}, rules: map[string]plan.Rules{}, changes: Changes{
		Schemes: map[string]*kaisov1.Scheme{}, Histories: map[string]*kaisov1.SchemeHistory{}, Rollouts: map[string]*kaisov1.Rollout{},
	}}
	r.Rollouts = map[string]*kaisov1.Rollout{}
	maps.Copy(r.Rollouts, c.Rollouts)
	r.names = slices.Sorted(maps.Keys(r.Rollouts))
	for _, known := range c.SortedNodes() {
		n := &node{Node: known}
		r.nodes, r.byID[n.NodeId] = append(r.nodes, n), n
	}
	return r
}

// Plan takes every rollout one step further.
func Plan(c plan.Cluster, prior Advice) (Changes, Advice) {
	r := newRound(c)
	r.beginRollouts()
	advice := r.adviseSome(prior)
	for _, step := range []func(*node){r.review, r.revert} {
		for _, n := range r.nodes {
			if !r.full() {
				step(n)
			}
		}
	}
	// A wave is planned only from what is on record, since the advice above may be out of date otherwise.
	if !r.disturbed() {
		r.startWaves()
	}
	r.endRollouts()
	return r.sealed(), advice
}

// disturbed tells whether the round has taken a scheme back.
func (r *round) disturbed() bool { return len(r.changes.Schemes) > 0 }

func (r *round) full() bool {
	return len(r.changes.Histories) >= maxChangedNodes || r.changedBytes >= int(maxChangedBytes)
}

func (r *round) sealed() Changes {
	if len(r.changes.Histories)+len(r.changes.Rollouts) > 0 {
		r.editControl()
	}
	return r.changes
}

// Each of these returns a record that the round may change, and will write.

func (r *round) editControl() *kaisov1.SchemeControl {
	if r.changes.Control == nil {
		r.Control = proto.CloneOf(cmp.Or(r.Control, &kaisov1.SchemeControl{}))
		r.changes.Control = r.Control
	}
	return r.Control
}

func (r *round) editHistory(n *node) *kaisov1.SchemeHistory {
	if r.changes.Histories[n.NodeId] == nil {
		n.History = proto.CloneOf(cmp.Or(n.History, &kaisov1.SchemeHistory{}))
		r.changes.Histories[n.NodeId] = n.History
		r.changedBytes += proto.Size(n.History)
	}
	return n.History
}

func (r *round) editRollout(name string) *kaisov1.Rollout {
	if r.changes.Rollouts[name] == nil {
		r.Rollouts[name] = proto.CloneOf(cmp.Or(r.Rollouts[name], &kaisov1.Rollout{Name: name}))
		r.changes.Rollouts[name] = r.Rollouts[name]
		r.changedBytes += proto.Size(r.Rollouts[name])
	}
	return r.Rollouts[name]
}

func (r *round) since(then *timestamppb.Timestamp) time.Duration { return r.Now.Sub(then.AsTime()) }
