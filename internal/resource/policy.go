package resource

import (
	"cmp"
	"fmt"
	"slices"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Levels counts L0 to L6.
const Levels = 7

const (
	maxTierRules        = 16
	maxTierNameBytes    = 64
	maxZoneBytes        = 256
	maxKeyspacePriority = 100
	// A lower rate is far more likely a forgotten unit than a wish.
	minMigrationRate = size.MiB
	slowMigration    = "must be at least 1MiB (a second); leave it out for the default"
)

func validateTierPolicy(policy *kaisov1.TierPolicy) *fieldError {
	if err := cmp.Or(
		validateMetadata(policy.Name, policy.Labels),
		validateSelector("spec.nodeSelector", policy.NodeSelector),
		validateSelector("spec.keyspaceSelector", policy.KeyspaceSelector),
		validateSelector("spec.placement.nodeSelector", policy.Placement.GetNodeSelector()),
		validateScope(policy),
	); err != nil {
		return err
	}
	if zone := policy.Placement.GetLeaderZone(); len(zone) > maxZoneBytes {
		return invalid("spec.placement.leaderZone", "a zone's name is at most %d bytes", maxZoneBytes)
	}
	if policy.KeyspacePriority > maxKeyspacePriority {
		return invalid("spec.keyspacePriority", "found %d: give 1 to %d", policy.KeyspacePriority, maxKeyspacePriority)
	}
	if rate := size.Bytes(policy.MigrationBytesPerSecond); rate > 0 && rate < minMigrationRate {
		return invalid("spec.migrationRate", "%s", slowMigration)
	}
	for _, use := range TierUses(policy) {
		if len(use.Tier) > maxTierNameBytes {
			return invalid(use.Path, "a tier's name is at most %d bytes", maxTierNameBytes)
		}
	}
	if err := validateLevelRules(policy.Levels); err != nil {
		return err
	}
	return validateTierRules(policy.Tiers)
}

// validateScope keeps a node's settings out of a policy for keyspaces, and the reverse.
func validateScope(policy *kaisov1.TierPolicy) *fieldError {
	type field struct {
		path             string
		set, forKeyspace bool
	}
	fields := []field{
		{"spec.log", policy.LogTier != "", false},
		{"spec.migrationRate", policy.MigrationBytesPerSecond > 0, false},
		{"spec.overflowSize", policy.OverflowBytes != nil, false},
		{"spec.keyspacePriority", policy.KeyspacePriority > 0, true},
		{"spec.placement", policy.Placement != nil, true},
	}
	for i, rule := range policy.Tiers {
		path := fmt.Sprintf("spec.tiers[%d].", i)
		fields = append(fields,
			field{path + "cacheSize", rule.CacheBytes != nil, false},
			field{path + "migrateBelowFreePercent", rule.MigrateBelowFreePercent > 0, false},
			field{path + "minSharePercent", rule.MinSharePercent > 0, true},
			field{path + "maxSharePercent", rule.MaxSharePercent != nil, true})
	}
	for _, f := range fields {
		switch {
		case f.set && f.forKeyspace && policy.KeyspaceSelector == nil:
			return invalid(f.path, "is a keyspace's setting: add spec.keyspaceSelector, where {} selects every keyspace")
		case f.set && !f.forKeyspace && policy.KeyspaceSelector != nil:
			return invalid(f.path, "is a whole node's setting: move it to a policy without spec.keyspaceSelector")
		}
	}
	return nil
}

func validateLevelRules(rules []*kaisov1.LevelRule) *fieldError {
	var seen [Levels]bool
	for i, rule := range rules {
		path := fmt.Sprintf("spec.levels[%d]", i)
		switch {
		case rule.Level >= Levels:
			return invalid(path+".level", "found %d: give 0 to %d", rule.Level, Levels-1)
		case seen[rule.Level]:
			return invalid(path+".level", "level %d is given twice: keep one", rule.Level)
		case rule.Tier == "" && rule.Compression == "":
			return invalid(path, "give a tier, a compression or both")
		case !slices.Contains([]string{"", "none", "lz4", "zstd"}, rule.Compression):
			return invalid(path+".compression", "found %.64q: use none, lz4 or zstd", rule.Compression)
		}
		seen[rule.Level] = true
	}
	return nil
}

func validateTierRules(rules []*kaisov1.TierRule) *fieldError {
	if len(rules) > maxTierRules {
		return invalid("spec.tiers", "%d tiers are more than the limit of %d", len(rules), maxTierRules)
	}
	seen := map[string]bool{}
	for i, rule := range rules {
		path := fmt.Sprintf("spec.tiers[%d]", i)
		migrate, force := rule.MigrateBelowFreePercent, rule.ForceBelowFreePercent
		switch {
		case rule.Name == "":
			return invalid(path+".name", "is missing: name a tier")
		case seen[rule.Name]:
			return invalid(path+".name", "the tier %q is given twice: keep one", rule.Name)
		case (migrate == 0) != (force == 0) || force > migrate || migrate > 99:
			return invalid(path, "give both marks or neither, with 1 <= forceBelowFreePercent <= migrateBelowFreePercent <= 99")
		case rule.MinSharePercent > 100 || rule.MaxSharePercent != nil && (*rule.MaxSharePercent > 100 || *rule.MaxSharePercent < rule.MinSharePercent):
			return invalid(path, "give shares with 0 <= minSharePercent <= maxSharePercent <= 100")
		}
		seen[rule.Name] = true
	}
	return nil
}

// TierUse is a place where a policy names a tier.
type TierUse struct {
	Path, Tier string
	// HoldsData means that a tier with the role cache will not do.
	HoldsData bool
}

// TierUses lists every place where a policy names a tier.
func TierUses(policy *kaisov1.TierPolicy) []TierUse {
	uses := []TierUse{{"spec.log.tier", policy.LogTier, true}}
	for i, rule := range policy.Levels {
		uses = append(uses, TierUse{fmt.Sprintf("spec.levels[%d].tier", i), rule.Tier, true})
	}
	for i, rule := range policy.Tiers {
		uses = append(uses, TierUse{fmt.Sprintf("spec.tiers[%d].name", i), rule.Name, false})
	}
	return slices.DeleteFunc(uses, func(use TierUse) bool { return use.Tier == "" })
}
