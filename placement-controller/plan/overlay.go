package plan

import (
	"cmp"
	"slices"

	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/search"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// overlay writes what the policies set into a scheme.
func (b bindings) overlay(scheme *kaisov1.Scheme, tiers []*kaisov1.TierReport) {
	for _, bound := range b {
		if bound.keyspaceID == 0 {
			overlayNode(scheme, bound.TierPolicy)
			continue
		}
		if len(bound.Levels) > 0 {
			overlayLevels(search.OwnLevels(scheme, bound.keyspaceID), bound.Levels)
		}
		for _, rule := range bound.Tiers {
			share, capacity := search.Share(scheme, bound.keyspaceID, rule.Name), costmodel.CapacityInUse(tiers[tierIndex(tiers, rule.Name)])
			share.MinBytes = max(share.MinBytes, b.leastBytes(rule, capacity))
			if rule.MaxSharePercent != nil {
				share.MaxBytes = new(percentOf(capacity, *rule.MaxSharePercent))
				share.MinBytes = min(share.MinBytes, *share.MaxBytes)
			}
		}
	}
}

func overlayNode(scheme *kaisov1.Scheme, policy *kaisov1.TierPolicy) {
	scheme.LogTier = cmp.Or(policy.LogTier, scheme.LogTier)
	scheme.MigrationBytesPerSecond = cmp.Or(policy.MigrationBytesPerSecond, scheme.MigrationBytesPerSecond)
	if policy.OverflowBytes != nil {
		scheme.OverflowBytes = *policy.OverflowBytes
	}
	overlayLevels(scheme.Levels, policy.Levels)
	for _, keyspace := range scheme.Keyspaces {
		if keyspace.Levels != nil {
			overlayLevels(keyspace.Levels, policy.Levels)
		}
	}
	for _, rule := range policy.Tiers {
		tier := search.TierScheme(scheme, rule.Name)
		if rule.CacheBytes != nil {
			tier.CacheBytes = *rule.CacheBytes
		}
		if rule.MigrateBelowFreePercent > 0 {
			tier.MigrateBelowFree = float64(rule.MigrateBelowFreePercent) / 100
			tier.ForceBelowFree = float64(rule.ForceBelowFreePercent) / 100
		}
	}
}

func overlayLevels(levels []*kaisov1.LevelScheme, rules []*kaisov1.LevelRule) {
	for _, rule := range rules {
		level := levels[rule.Level]
		level.Tier = cmp.Or(rule.Tier, level.Tier)
		level.Compression = cmp.Or(rule.Compression, level.Compression)
	}
}

// leastBytes cuts a least share in proportion where those of a tier come to more than all of it.
func (b bindings) leastBytes(rule *kaisov1.TierRule, capacity uint64) uint64 {
	return percentOf(capacity, rule.MinSharePercent*100/max(b.leastShares(rule.Name), 100))
}

func percentOf(bytes uint64, percent uint32) uint64 {
	return uint64(float64(bytes) * float64(percent) / 100)
}

// pins tells the search what the policies set.
func (b bindings) pins(m *costmodel.Model, tiers []*kaisov1.TierReport) search.Pins {
	pins := search.NoPins()
	pinLevels := func(levels *[costmodel.Levels]int, rules []*kaisov1.LevelRule) {
		for _, rule := range rules {
			if rule.Tier != "" {
				levels[rule.Level] = tierIndex(tiers, rule.Tier)
			}
		}
	}
	for _, bound := range b {
		if bound.keyspaceID == 0 {
			if bound.LogTier != "" {
				pins.Log = tierIndex(tiers, bound.LogTier)
			}
			pinLevels(&pins.Levels, bound.Levels)
			for _, rule := range bound.Tiers {
				if rule.CacheBytes != nil {
					pins.CacheBytes[tierIndex(tiers, rule.Name)] = float64(*rule.CacheBytes)
				}
			}
			continue
		}
		k := slices.IndexFunc(m.Keyspaces, func(k costmodel.Keyspace) bool { return k.ID == bound.keyspaceID })
		if k < 0 {
			continue
		}
		if pins.Keyspaces == nil {
			pins.Keyspaces = slices.Repeat([]costmodel.Allotment{costmodel.Unbounded()}, len(m.Keyspaces))
		}
		allotment := &pins.Keyspaces[k]
		allotment.Priority = float64(max(bound.KeyspacePriority, 1))
		if len(bound.Levels) > 0 {
			allotment.Levels = new(search.NoPins().Levels)
			pinLevels(allotment.Levels, bound.Levels)
		}
		for _, rule := range bound.Tiers {
			t := tierIndex(tiers, rule.Name)
			capacity := costmodel.CapacityInUse(tiers[t])
			allotment.MinBytes[t] = float64(b.leastBytes(rule, capacity))
			if rule.MaxSharePercent != nil {
				allotment.MaxBytes[t] = float64(percentOf(capacity, *rule.MaxSharePercent))
			}
		}
	}
	return pins
}

// avoidClosedTiers moves the log and the levels off each tier that has no device in use: to the next
// that has, or else to the last that has.
func avoidClosedTiers(scheme *kaisov1.Scheme, tiers []*kaisov1.TierReport) {
	open := func(name string) string {
		chosen, from := name, tierIndex(tiers, name)
		for i, tier := range tiers {
			if tier.Role != "cache" && costmodel.CapacityInUse(tier) > 0 {
				if chosen = tier.Name; i >= from {
					break
				}
			}
		}
		return chosen
	}
	move := func(levels []*kaisov1.LevelScheme) {
		for _, level := range levels {
			level.Tier = open(level.Tier)
		}
	}
	scheme.LogTier = open(scheme.LogTier)
	move(scheme.Levels)
	for _, keyspace := range scheme.Keyspaces {
		move(keyspace.Levels)
	}
}
