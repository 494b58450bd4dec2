package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Tier finds one of the node's tiers.
func (n Node) Tier(name string) (*kaisov1.TierReport, error) {
	tiers := n.Tiers()
	if at := tierIndex(tiers, name); at >= 0 {
		return tiers[at], nil
	}
	var names []string
	for _, tier := range tiers {
		names = append(names, tier.Name)
	}
	return nil, fmt.Errorf("node %s has no tier %.64q, only %s", n.Name, name, strings.Join(names, ", "))
}

func tierIndex(tiers []*kaisov1.TierReport, name string) int {
	return slices.IndexFunc(tiers, func(tier *kaisov1.TierReport) bool { return tier.Name == name })
}

func checkTiers(uses []resource.TierUse, node Node) error {
	for _, use := range uses {
		tier, err := node.Tier(use.Tier)
		if err != nil {
			return fmt.Errorf("%s: %w", use.Path, err)
		}
		if use.HoldsData && tier.Role == "cache" {
			return fmt.Errorf("%s: the tier %q of node %s has the role cache, and holds only copies", use.Path, use.Tier, node.Name)
		}
	}
	return nil
}

// Unmet says what the node cannot do of the policies that it follows.
func (r Rules) Unmet(node Node) (problems []string) {
	if len(node.Tiers()) == 0 {
		return nil
	}
	followed := r.bindings(node)
	for _, bound := range followed {
		if err := checkTiers(bound.uses, node); err != nil {
			problems = append(problems, fmt.Sprintf("policy %s cannot be met, so placement stays automatic: %v", bound.Name, err))
		}
	}
	followed = followed.inForce(node)
	for _, tier := range node.Tiers() {
		if percent := followed.leastShares(tier.Name); percent > 100 {
			problems = append(problems, fmt.Sprintf("the keyspaces' least shares of tier %s come to %d%%, so each is cut in proportion", tier.Name, percent))
		}
		for _, bound := range followed {
			if problem := bound.whyPinsFail(node, tier); problem != "" {
				problems = append(problems, fmt.Sprintf("policy %s cannot be met in full: %s", bound.Name, problem))
			}
		}
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}

func (b binding) whyPinsFail(node Node, tier *kaisov1.TierReport) string {
	load := node.Report.GetStorage().GetWorkload()
	levels := load.GetLevels()
	if b.keyspaceID != 0 {
		levels = nil
		if at := slices.IndexFunc(load.GetKeyspaces(), func(k *kaisov1.KeyspaceWorkload) bool { return k.KeyspaceId == b.keyspaceID }); at >= 0 {
			levels = load.Keyspaces[at].Levels
		}
	}
	var pinned uint64
	for _, pin := range b.Levels {
		if pin.Tier == tier.Name && int(pin.Level) < len(levels) {
			pinned += levels[pin.Level].Bytes
		}
	}
	room := costmodel.CapacityInUse(tier)
	if room == 0 && slices.ContainsFunc(b.uses, func(use resource.TierUse) bool { return use.HoldsData && use.Tier == tier.Name }) {
		return fmt.Sprintf("no device of tier %s takes files, so they go to another", tier.Name)
	}
	for _, share := range b.Tiers {
		if share.Name == tier.Name && share.MaxSharePercent != nil {
			room = percentOf(room, *share.MaxSharePercent)
		}
	}
	if pinned > room {
		return fmt.Sprintf("the levels that it pins to tier %s hold %s and have %s there, so they spill", tier.Name, size.Bytes(pinned), size.Bytes(room))
	}
	return ""
}

// UnmetPlacements names the keyspaces whose placement the cluster's nodes cannot give.
func (r Rules) UnmetPlacements() (problems []string) {
	type offer struct{ nodes, inZone int }
	offers := map[*rule]offer{}
	for _, id := range slices.Sorted(maps.Keys(r.placements)) {
		placed, record := r.placements[id], r.cluster.Keyspaces[id]
		found, counted := offers[placed]
		if !counted {
			for _, node := range r.cluster.Nodes {
				if r.MayHost(id, node) {
					if found.nodes++; node.Zone == placed.Placement.LeaderZone {
						found.inZone++
					}
				}
			}
			offers[placed] = found
		}
		start := fmt.Sprintf("policy %s cannot be met for keyspace %s", placed.Name, record.Keyspace.GetName())
		switch replicas := int(record.Keyspace.GetReplicas()); {
		case deleted(record):
		case placed.Placement.NodeSelector != nil && found.nodes < replicas:
			problems = append(problems, fmt.Sprintf("%s: spec.placement.nodeSelector matches %d of the nodes, and its replicas need %d", start, found.nodes, replicas))
		case placed.Placement.LeaderZone != "" && found.inZone == 0:
			problems = append(problems, fmt.Sprintf("%s: none of the nodes that it may use is in the zone %q", start, placed.Placement.LeaderZone))
		}
	}
	return problems
}

// PolicyWarnings tells of the stored policies among the resources that nothing follows, or that cannot be met in full.
func PolicyWarnings(c Cluster, resources []*kaisov1.Resource) (warnings []string) {
	r, nodes := NewRules(c), c.SortedNodes()
	problems := r.UnmetPlacements()
	for _, node := range nodes {
		for _, problem := range r.Unmet(node) {
			problems = append(problems, problem+" (node "+node.Name+")")
		}
	}
	for _, applied := range resources {
		policy := applied.GetTierPolicy()
		if policy == nil {
			continue
		}
		if reason := r.whyNotFollowed(policy, nodes); reason != "" {
			warnings = append(warnings, fmt.Sprintf("no node follows %s: %s", resource.Title(applied), reason))
		}
		if at := slices.IndexFunc(problems, func(p string) bool { return strings.HasPrefix(p, "policy "+policy.Name+" ") }); at >= 0 {
			warnings = append(warnings, problems[at])
		}
	}
	return warnings
}

func (r Rules) whyNotFollowed(policy *kaisov1.TierPolicy, nodes []Node) string {
	contests, reason := [][]*rule{r.forNodes}, "its selector matches none"
	if policy.KeyspaceSelector != nil {
		contests = nil
		for _, record := range r.cluster.keptKeyspaces() {
			if !selectsKeyspace(policy, record) {
				continue
			}
			if placed := r.placements[record.Id]; placed != nil && policy.Placement != nil {
				contests = append(contests, []*rule{placed})
			}
			contests = append(contests, r.forKeyspace[record.Id])
		}
		if contests == nil {
			return "its keyspace selector matches none"
		}
	}
	for _, node := range nodes {
		if !Selects(policy, node) {
			continue
		}
		for _, contest := range contests {
			switch winner := firstFor(node, contest); {
			case winner == nil:
			case winner.Name == policy.Name:
				return ""
			default:
				reason = fmt.Sprintf("policy %s comes before it, by priority or else by name", winner.Name)
			}
		}
	}
	return reason
}
