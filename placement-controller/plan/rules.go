package plan

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Rules is a cluster's policies, ready to be asked about. It never changes, so goroutines may share it.
//
// Where policies overlap, the highest priority wins, then the first name, and they do not merge. A node
// follows one policy without a keyspace selector. Each keyspace on it follows one with a keyspace selector,
// whose levels come before the node's. A keyspace's placement is that of the first policy which has one.
type Rules struct {
	cluster Cluster
	// These are in the order in which they win.
	forNodes    []*rule
	forKeyspace map[uint64][]*rule
	placements  map[uint64]*rule
}

type rule struct {
	*kaisov1.TierPolicy
	digest uint64
	uses   []resource.TierUse
}

// NewRules sorts the policies, and matches them with the keyspaces.
func NewRules(c Cluster) Rules {
	r := Rules{cluster: c, forKeyspace: map[uint64][]*rule{}, placements: map[uint64]*rule{}}
	for _, policy := range slices.SortedFunc(maps.Values(c.Policies), func(a, b *kaisov1.TierPolicy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	}) {
		// It was decoded or validated, so it can be encoded.
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(policy)
		hash := fnv.New64a()
		hash.Write(encoded)
		next := &rule{policy, hash.Sum64(), resource.TierUses(policy)}
		if policy.KeyspaceSelector == nil {
			r.forNodes = append(r.forNodes, next)
			continue
		}
		// One that only places replicas hides no other's levels and shares.
		shapesSchemes := len(policy.Levels)+len(policy.Tiers) > 0 || policy.KeyspacePriority > 0 || policy.Placement == nil
		for id, record := range c.Keyspaces {
			if !selectsKeyspace(policy, record) {
				continue
			}
			if shapesSchemes {
				r.forKeyspace[id] = append(r.forKeyspace[id], next)
			}
			if policy.Placement != nil && r.placements[id] == nil {
				r.placements[id] = next
			}
		}
	}
	return r
}

func (n Node) labelled() resource.Labelled {
	return resource.Labelled{Name: n.Name, Zone: n.Zone, Labels: n.Labels}
}

// Selects tells whether there is a policy, and its node selector matches the node.
func Selects(policy *kaisov1.TierPolicy, node Node) bool {
	return policy != nil && resource.Selects(policy.NodeSelector, node.labelled())
}

func selectsKeyspace(policy *kaisov1.TierPolicy, record *kaisov1.KeyspaceRecord) bool {
	return !record.Purged && resource.Selects(policy.KeyspaceSelector, resource.Labelled{Name: record.Keyspace.GetName(), Labels: record.Keyspace.GetLabels()})
}

// MayHost tells whether a keyspace's placement allows a replica on the node.
func (r Rules) MayHost(keyspaceID uint64, node Node) bool {
	placed := r.placements[keyspaceID]
	return placed == nil || resource.Selects(placed.Placement.NodeSelector, node.labelled())
}

// LeaderZone returns the zone in which a keyspace's leaders should be, or "" for any.
func (r Rules) LeaderZone(keyspaceID uint64) string {
	if placed := r.placements[keyspaceID]; placed != nil {
		return placed.Placement.LeaderZone
	}
	return ""
}

// NodePolicy names the policy that the node as a whole follows, if there is one.
func (r Rules) NodePolicy(node Node) string {
	if chosen := firstFor(node, r.forNodes); chosen != nil {
		return chosen.Name
	}
	return ""
}

func firstFor(node Node, rules []*rule) *rule {
	for _, candidate := range rules {
		if Selects(candidate.TierPolicy, node) {
			return candidate
		}
	}
	return nil
}

// binding is a policy that a keyspace follows on one node or, with the ID 0, that the node does.
type binding struct {
	*rule
	keyspaceID uint64
}

// bindings are in the order of their IDs.
type bindings []binding

func (r Rules) bindings(node Node) (found bindings) {
	if chosen := firstFor(node, r.forNodes); chosen != nil {
		found = append(found, binding{rule: chosen})
	}
	if len(r.forKeyspace) == 0 {
		return found
	}
	var ids []uint64
	for _, replica := range node.Replicas {
		ids = append(ids, replica.Shard.GetKeyspaceId())
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if chosen := firstFor(node, r.forKeyspace[id]); chosen != nil {
			found = append(found, binding{chosen, id})
		}
	}
	return found
}

// inForce leaves out the policies that name a tier which the node cannot give.
func (b bindings) inForce(node Node) bindings {
	return slices.DeleteFunc(b, func(bound binding) bool { return checkTiers(bound.uses, node) != nil })
}

func (b bindings) names() (names []string) {
	for _, bound := range b {
		if !slices.Contains(names, bound.Name) {
			names = append(names, bound.Name)
		}
	}
	return names
}

func (b bindings) digest() (digest uint64) {
	for _, bound := range b {
		digest = fold(fold(digest, bound.digest), bound.keyspaceID)
	}
	return digest
}

// leastShares adds up the percentages of a tier that keyspaces are promised.
func (b bindings) leastShares(tier string) (percent uint32) {
	for _, bound := range b {
		for _, share := range bound.Tiers {
			if share.Name == tier {
				percent += share.MinSharePercent
			}
		}
	}
	return percent
}

// fold adds a number to a digest, as FNV adds a byte.
func fold(digest, number uint64) uint64 { return (digest ^ number) * 1099511628211 }
