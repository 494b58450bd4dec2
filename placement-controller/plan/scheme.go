package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Scheme returns the node's next scheme, or nil while its latest stands: the node's own
// proposal, overlaid with its policy if that can be met.
func Scheme(c Cluster, node Node) *kaisov1.Scheme {
	proposed := node.Report.GetStorage().GetProposedScheme()
	if !node.Live || len(proposed.GetLevels()) != resource.Levels {
		return nil
	}
	wanted := proto.CloneOf(proposed)
	if policy := policyOf(c, node); policy != nil && checkPolicy(policy, node) == nil {
		overlay(wanted, policy)
	}
	if node.Scheme != nil && node.Scheme.Version >= node.versionInForce() && samePlacement(wanted, node.Scheme) {
		return nil
	}
	wanted.Version = max(node.Scheme.GetVersion(), node.versionInForce()) + 1
	return wanted
}

func samePlacement(a, b *kaisov1.Scheme) bool {
	a = proto.CloneOf(a)
	a.Version, a.Reason = b.Version, b.Reason
	return proto.Equal(a, b)
}

// policyOf picks among the policies that select a node: the highest priority, then the first name.
func policyOf(c Cluster, node Node) (chosen *kaisov1.TierPolicy) {
	for _, policy := range c.Policies {
		outranks := chosen == nil || cmp.Or(cmp.Compare(policy.Priority, chosen.Priority), cmp.Compare(chosen.Name, policy.Name)) > 0
		if outranks && selects(policy, node) {
			chosen = policy
		}
	}
	return chosen
}

func selects(policy *kaisov1.TierPolicy, node Node) bool {
	return resource.Selects(policy.NodeSelector, resource.Labelled{Name: node.Name, Zone: node.Zone, Labels: node.Labels})
}

func checkPolicy(policy *kaisov1.TierPolicy, node Node) error {
	for _, use := range resource.TierUses(policy) {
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

// Tier finds one of the node's tiers.
func (n Node) Tier(name string) (*kaisov1.TierReport, error) {
	var names []string
	for _, tier := range n.Tiers() {
		if tier.Name == name {
			return tier, nil
		}
		names = append(names, tier.Name)
	}
	return nil, fmt.Errorf("node %s has no tier %.64q, only %s", n.Name, name, strings.Join(names, ", "))
}

func overlay(scheme *kaisov1.Scheme, policy *kaisov1.TierPolicy) {
	automatic := proto.CloneOf(scheme)
	scheme.LogTier = cmp.Or(policy.LogTier, scheme.LogTier)
	scheme.MigrationBytesPerSecond = cmp.Or(policy.MigrationBytesPerSecond, scheme.MigrationBytesPerSecond)
	for _, rule := range policy.Levels {
		level := scheme.Levels[rule.Level]
		level.Tier = cmp.Or(rule.Tier, level.Tier)
		level.Compression = cmp.Or(rule.Compression, level.Compression)
	}
	for _, rule := range policy.Tiers {
		at := slices.IndexFunc(scheme.Tiers, func(tier *kaisov1.TierScheme) bool { return tier.Name == rule.Name })
		if at < 0 {
			at, scheme.Tiers = len(scheme.Tiers), append(scheme.Tiers, &kaisov1.TierScheme{Name: rule.Name})
		}
		tier := scheme.Tiers[at]
		if rule.CacheBytes != nil {
			tier.CacheBytes = *rule.CacheBytes
		}
		if rule.MigrateBelowFreePercent > 0 {
			tier.MigrateBelowFree = float64(rule.MigrateBelowFreePercent) / 100
			tier.ForceBelowFree = float64(rule.ForceBelowFreePercent) / 100
		}
	}
	if !samePlacement(scheme, automatic) {
		scheme.Reason = fmt.Sprintf("policy %s, over the local rule (%s)", policy.Name, automatic.Reason)
	}
}
