package resource

import (
	"fmt"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/yamldoc"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type tierPolicySpec struct {
	NodeSelector     *selectorSpec `yaml:"nodeSelector"`
	KeyspaceSelector *selectorSpec `yaml:"keyspaceSelector"`
	Priority         int32         `yaml:"priority"`
	Log              struct {
		Tier string `yaml:"tier"`
	} `yaml:"log"`
	Levels []struct {
		Level       *uint32 `yaml:"level"`
		Tier        string  `yaml:"tier"`
		Compression string  `yaml:"compression"`
	} `yaml:"levels"`
	Tiers []struct {
		Name                    string      `yaml:"name"`
		CacheSize               *size.Bytes `yaml:"cacheSize"`
		MigrateBelowFreePercent uint32      `yaml:"migrateBelowFreePercent"`
		ForceBelowFreePercent   uint32      `yaml:"forceBelowFreePercent"`
		MinSharePercent         uint32      `yaml:"minSharePercent"`
		MaxSharePercent         *uint32     `yaml:"maxSharePercent"`
	} `yaml:"tiers"`
	MigrationRate    *size.Bytes `yaml:"migrationRate"`
	OverflowSize     *size.Bytes `yaml:"overflowSize"`
	KeyspacePriority *uint32     `yaml:"keyspacePriority"`
	Placement        *struct {
		NodeSelector *selectorSpec `yaml:"nodeSelector"`
		LeaderZone   string        `yaml:"leaderZone"`
	} `yaml:"placement"`
}

type selectorSpec struct {
	MatchLabels      map[string]string `yaml:"matchLabels"`
	MatchExpressions []struct {
		Key      string   `yaml:"key"`
		Operator string   `yaml:"operator"`
		Values   []string `yaml:"values"`
	} `yaml:"matchExpressions"`
}

func (s *selectorSpec) convert() *kaisov1.LabelSelector {
	if s == nil {
		return nil
	}
	selector := &kaisov1.LabelSelector{MatchLabels: s.MatchLabels}
	for _, term := range s.MatchExpressions {
		selector.MatchExpressions = append(selector.MatchExpressions, &kaisov1.LabelRequirement{Key: term.Key, Operator: term.Operator, Values: term.Values})
	}
	return selector
}

func convertTierPolicy(source yamldoc.Document) (*kaisov1.TierPolicy, error) {
	var parsed document[tierPolicySpec]
	if err := source.Decode(&parsed); err != nil {
		return nil, err
	}
	spec := parsed.Spec
	policy := &kaisov1.TierPolicy{
		Name: parsed.Metadata.Name, Labels: parsed.Metadata.Labels, Priority: spec.Priority, LogTier: spec.Log.Tier,
		NodeSelector: spec.NodeSelector.convert(), KeyspaceSelector: spec.KeyspaceSelector.convert(), OverflowBytes: (*uint64)(spec.OverflowSize),
	}
	if spec.Placement != nil {
		policy.Placement = &kaisov1.PlacementRule{NodeSelector: spec.Placement.NodeSelector.convert(), LeaderZone: spec.Placement.LeaderZone}
	}
	switch {
	case setToZero(&policy.MigrationBytesPerSecond, (*uint64)(spec.MigrationRate)):
		return nil, source.Errorf("spec.migrationRate", "%s", slowMigration)
	case setToZero(&policy.KeyspacePriority, spec.KeyspacePriority):
		return nil, source.Errorf("spec.keyspacePriority", "found 0: give 1 to %d", maxKeyspacePriority)
	}
	for i, rule := range spec.Levels {
		if rule.Level == nil {
			return nil, source.Errorf(fmt.Sprintf("spec.levels[%d].level", i), "is missing: give 0 to %d", Levels-1)
		}
		policy.Levels = append(policy.Levels, &kaisov1.LevelRule{Level: *rule.Level, Tier: rule.Tier, Compression: rule.Compression})
	}
	for _, rule := range spec.Tiers {
		policy.Tiers = append(policy.Tiers, &kaisov1.TierRule{
			Name: rule.Name, CacheBytes: (*uint64)(rule.CacheSize),
			MigrateBelowFreePercent: rule.MigrateBelowFreePercent, ForceBelowFreePercent: rule.ForceBelowFreePercent,
			MinSharePercent: rule.MinSharePercent, MaxSharePercent: rule.MaxSharePercent,
		})
	}
	return policy, nil
}
