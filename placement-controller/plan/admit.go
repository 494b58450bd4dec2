package plan

import (
	"cmp"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A cluster's limits.
const (
	maxKeyspaces = 1000
	maxPolicies  = 256
	maxShards    = 100_000
)

// Admit turns valid resources into changes, and says what becomes of each.
// If it refuses one, it refuses all.
func Admit(c Cluster, resources []*kaisov1.Resource) (Changes, []kaisov1.Change, error) {
	a := admission{Cluster: c, keyspaces: len(c.keptKeyspaces()), policies: len(c.Policies)}
	outcomes := make([]kaisov1.Change, len(resources))
	for i, wanted := range resources {
		var err error
		if policy := wanted.GetTierPolicy(); policy != nil {
			outcomes[i], err = a.admitPolicy(policy)
		} else {
			outcomes[i], err = a.admitKeyspace(wanted.GetKeyspace())
		}
		if err != nil {
			return Changes{}, nil, fmt.Errorf("%s: %w", resource.Title(wanted), err)
		}
	}
	if err := a.checkLeastShares(); err != nil {
		return Changes{}, nil, err
	}
	return a.changes, outcomes, nil
}

// Decreases warns of each resource that would lower a keyspace's count of replicas.
func Decreases(c Cluster, resources []*kaisov1.Resource) (warnings []string) {
	for _, given := range resources {
		wanted := given.GetKeyspace().GetReplicas()
		if stored := c.Keyspace(given.GetKeyspace().GetName()).GetKeyspace().GetReplicas(); wanted > 0 && wanted < stored {
			warnings = append(warnings, fmt.Sprintf("%s goes from %d replicas down to %d, and the other copies of its data are deleted",
				resource.Title(given), stored, wanted))
		}
	}
	return warnings
}

type admission struct {
	Cluster
	changes             Changes
	keyspaces, policies int
}

func (a *admission) admitKeyspace(given *kaisov1.Keyspace) (kaisov1.Change, error) {
	stored, wanted := a.Keyspace(given.Name), resource.WithDefaults(given)
	if stored == nil {
		if a.keyspaces++; a.keyspaces > maxKeyspaces {
			return 0, fmt.Errorf("a cluster holds at most %d keyspaces, with the deleted ones that are not yet purged", maxKeyspaces)
		}
		a.changes.record(a.Cluster).LastKeyspaceId++
		a.changes.Keyspaces = append(a.changes.Keyspaces, &kaisov1.KeyspaceRecord{Keyspace: wanted, Id: a.changes.Record.LastKeyspaceId})
		return kaisov1.Change_CHANGE_CREATED, nil
	}
	// Only a document that says so takes copies of the data away.
	wanted.Replicas = cmp.Or(given.Replicas, stored.Keyspace.Replicas)
	if len(wanted.InitialSplits) == 0 && wanted.InitialShards == 0 {
		// They have done their work, so a document may drop them.
		wanted.InitialSplits, wanted.InitialShards = stored.Keyspace.InitialSplits, stored.Keyspace.InitialShards
	}
	if proto.Equal(stored.Keyspace, wanted) {
		return kaisov1.Change_CHANGE_UNCHANGED, nil
	}
	changed := proto.CloneOf(stored)
	changed.Keyspace = wanted
	a.changes.Keyspaces = append(a.changes.Keyspaces, changed)
	return kaisov1.Change_CHANGE_CONFIGURED, resource.CheckChange(stored.Keyspace, wanted)
}

// admitPolicy asks only live nodes, so that one that is gone for good blocks nothing.
func (a *admission) admitPolicy(wanted *kaisov1.TierPolicy) (kaisov1.Change, error) {
	stored := a.Policies[wanted.Name]
	if proto.Equal(stored, wanted) {
		return kaisov1.Change_CHANGE_UNCHANGED, nil
	}
	uses := resource.TierUses(wanted)
	for _, node := range a.liveNodes() {
		if !Selects(wanted, node) {
			continue
		}
		if err := checkTiers(uses, node); err != nil {
			return 0, fmt.Errorf("%w: name another tier, or narrow spec.nodeSelector", err)
		}
	}
	a.changes.Policies = append(a.changes.Policies, wanted)
	if stored != nil {
		return kaisov1.Change_CHANGE_CONFIGURED, nil
	}
	if a.policies++; a.policies > maxPolicies {
		return 0, fmt.Errorf("a cluster holds at most %d policies", maxPolicies)
	}
	return kaisov1.Change_CHANGE_CREATED, nil
}

// checkLeastShares judges the policies together, so that one document may give up what another takes.
func (a *admission) checkLeastShares() error {
	if len(a.changes.Policies) == 0 {
		return nil
	}
	after := a.Cluster
	after.Policies = map[string]*kaisov1.TierPolicy{}
	maps.Copy(after.Policies, a.Policies)
	for _, policy := range a.changes.Policies {
		after.Policies[policy.Name] = policy
	}
	before, wanted := NewRules(a.Cluster), NewRules(after)
	for _, node := range a.liveNodes() {
		had, has := before.bindings(node), wanted.bindings(node)
		for _, tier := range node.Tiers() {
			if percent := has.leastShares(tier.Name); percent > max(had.leastShares(tier.Name), 100) {
				return fmt.Errorf("the keyspaces on node %s would have least shares of %d%% of the tier %q in all, by the policies %q: "+
					"lower minSharePercent, which counts for each keyspace", node.Name, percent, tier.Name, has.names())
			}
		}
	}
	return nil
}
