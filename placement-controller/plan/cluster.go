// Package plan makes the controller's decisions. It does no I/O, reads no clock and
// leaves its inputs unchanged: equal inputs give equal plans.
package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Cluster is all that is known, at one moment.
type Cluster struct {
	Now time.Time
	// Revision is etcd's.
	Revision int64
	// RepairAfter is how long a node must stay down before its replicas are replaced.
	RepairAfter time.Duration
	// TrialPeriod is how long a node tries a new scheme before the next wave. 0 suits it to the cluster's size.
	TrialPeriod time.Duration
	// Elected is when this controller began to lead, or its clock was last stepped.
	Elected time.Time

	Record    *kaisov1.ClusterRecord
	Keyspaces map[uint64]*kaisov1.KeyspaceRecord
	Shards    map[uint64]*kaisov1.ShardPlan
	Policies  map[string]*kaisov1.TierPolicy
	Rollouts  map[string]*kaisov1.Rollout
	Control   *kaisov1.SchemeControl
	// Nodes are the registered ones, and NodePlans has the removed ones too. Both are by ID.
	Nodes     map[string]Node
	NodePlans map[string]*kaisov1.NodePlan
}

// Node is all that is known of one agent.
type Node struct {
	*kaisov1.NodeRecord
	Live      bool
	Condition *kaisov1.NodeCondition
	Report    *kaisov1.NodeReport
	Replicas  map[uint64]*kaisov1.ShardReport // By shard ID.
	// Scheme is the latest written for the node, which need not be in force.
	Scheme  *kaisov1.Scheme
	History *kaisov1.SchemeHistory
}

// SortedNodes lists the nodes by name.
func (c Cluster) SortedNodes() []Node {
	return slices.SortedFunc(maps.Values(c.Nodes), func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.NodeId, b.NodeId))
	})
}

func (c Cluster) liveNodes() []Node {
	return slices.DeleteFunc(c.SortedNodes(), func(n Node) bool { return !n.Live })
}

// Keyspace returns the keyspace that has the name now, or nil.
func (c Cluster) Keyspace(name string) *kaisov1.KeyspaceRecord {
	for _, record := range c.Keyspaces {
		if record.Keyspace.GetName() == name && !deleted(record) {
			return record
		}
	}
	return nil
}

func deleted(record *kaisov1.KeyspaceRecord) bool { return record.PurgeAt != nil || record.Purged }

// keptKeyspaces lists, by name, those that are not purged.
func (c Cluster) keptKeyspaces() []*kaisov1.KeyspaceRecord {
	kept := slices.DeleteFunc(byKey(c.Keyspaces), (*kaisov1.KeyspaceRecord).GetPurged)
	slices.SortStableFunc(kept, func(a, b *kaisov1.KeyspaceRecord) int { return cmp.Compare(a.Keyspace.GetName(), b.Keyspace.GetName()) })
	return kept
}

// Tiers lists the node's tiers, fastest first.
func (n Node) Tiers() []*kaisov1.TierReport { return n.Report.GetStorage().GetTiers() }

// InForce is the scheme that the node last reported.
func (n Node) InForce() *kaisov1.Scheme { return n.Report.GetStorage().GetScheme() }

func (n Node) versionInForce() uint64 { return n.InForce().GetVersion() }

func (n Node) lastOutcome() kaisov1.SchemeOutcome {
	if changes := n.History.GetChanges(); len(changes) > 0 {
		return changes[len(changes)-1].Outcome
	}
	return kaisov1.SchemeOutcome_SCHEME_OUTCOME_KEPT
}

// OnTrial tells whether the node's latest scheme has yet to pass its trial.
func (n Node) OnTrial() bool { return n.lastOutcome() == kaisov1.SchemeOutcome_SCHEME_OUTCOME_ON_TRIAL }

// Changing tells whether the node is on trial, or about to be rolled back.
func (n Node) Changing() bool { return n.lastOutcome() != kaisov1.SchemeOutcome_SCHEME_OUTCOME_KEPT }

// Sick tells whether the node is up, and says that it should lead no shard.
func (n Node) Sick() bool { return n.Live && n.Report.GetSickness() != "" }

// conditionKnown tells whether the node is as the controller last noted it.
func (n Node) conditionKnown() bool {
	return n.Condition != nil && n.Condition.Live == n.Live && n.Condition.Sick == n.Sick()
}

// UnchangedFor tells whether the node has been well, sick or down, whichever it is, for that long.
func (c Cluster) UnchangedFor(n Node, period time.Duration) bool {
	return n.conditionKnown() && c.Now.Sub(n.Condition.Since.AsTime()) >= period
}

func byKey[K cmp.Ordered, V any](records map[K]V) []V {
	values := make([]V, 0, len(records))
	for _, key := range slices.Sorted(maps.Keys(records)) {
		values = append(values, records[key])
	}
	return values
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

// trueFirst orders by a condition.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
