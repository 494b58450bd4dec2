package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// DefaultHitTarget is that of a scheme that gives none.
const DefaultHitTarget = 0.99

// LayoutOf reads a scheme. A tier that the machine lacks counts as its last.
func LayoutOf(m *costmodel.Model, scheme *kaisov1.Scheme) costmodel.Layout {
	index := func(name string) int {
		return slices.IndexFunc(m.Tiers, func(tier costmodel.Tier) bool { return tier.Name == name })
	}
	dataTier := func(name string) int {
		if tier := index(name); tier >= 0 {
			return m.DataTierFrom(tier)
		}
		return m.LastDataTier()
	}
	levelsOf := func(levels []*kaisov1.LevelScheme) (tiers [costmodel.Levels]int) {
		for l, level := range levels[:min(len(levels), len(tiers))] {
			tiers[l] = dataTier(level.Tier)
		}
		return tiers
	}
	layout := costmodel.Layout{Log: dataTier(scheme.LogTier), Levels: levelsOf(scheme.Levels), HitTarget: cmp.Or(scheme.CacheHitTarget, DefaultHitTarget)}
	for _, tier := range scheme.Tiers {
		if t := index(tier.Name); t >= 0 {
			layout.CacheBytes[t] = float64(tier.CacheBytes)
		}
	}
	layout.Keyspaces = slices.Repeat([]costmodel.Allotment{costmodel.Unbounded()}, len(m.Keyspaces))
	for _, keyspace := range scheme.Keyspaces {
		k := slices.IndexFunc(m.Keyspaces, func(k costmodel.Keyspace) bool { return k.ID == keyspace.KeyspaceId })
		if k < 0 {
			continue
		}
		allotment := &layout.Keyspaces[k]
		if len(keyspace.Levels) > 0 {
			allotment.Levels = new(levelsOf(keyspace.Levels))
		}
		for _, share := range keyspace.Shares {
			if t := index(share.Tier); t >= 0 {
				if allotment.MinBytes[t] = float64(share.MinBytes); share.MaxBytes != nil {
					allotment.MaxBytes[t] = float64(*share.MaxBytes)
				}
			}
		}
	}
	return layout
}

// Write puts the choices of a search into a scheme that has seven levels.
func Write(m *costmodel.Model, layout *costmodel.Layout, scheme *kaisov1.Scheme) {
	writeLevels := func(levels []*kaisov1.LevelScheme, tiers *[costmodel.Levels]int) {
		for l, tier := range tiers {
			levels[l].Tier = m.Tiers[tier].Name
		}
	}
	scheme.LogTier, scheme.CacheHitTarget = m.Tiers[layout.Log].Name, layout.HitTarget
	writeLevels(scheme.Levels, &layout.Levels)
	for t, tier := range m.Tiers {
		TierScheme(scheme, tier.Name).CacheBytes = uint64(layout.CacheBytes[t])
	}
	for k, allotment := range layout.Keyspaces {
		id := m.Keyspaces[k].ID
		if allotment.Levels != nil {
			writeLevels(OwnLevels(scheme, id), allotment.Levels)
		}
		for t, tier := range m.Tiers {
			if allotment.MinBytes[t] > 0 {
				Share(scheme, id, tier.Name).MinBytes = uint64(allotment.MinBytes[t])
			}
		}
	}
}

// TierScheme returns a tier's part of a scheme, which it adds if there is none.
func TierScheme(scheme *kaisov1.Scheme, name string) *kaisov1.TierScheme {
	return entry(&scheme.Tiers, &kaisov1.TierScheme{Name: name}, (*kaisov1.TierScheme).GetName)
}

// Share returns a keyspace's share of a tier, which it adds if there is none.
func Share(scheme *kaisov1.Scheme, keyspaceID uint64, tier string) *kaisov1.TierShare {
	return entry(&keyspaceScheme(scheme, keyspaceID).Shares, &kaisov1.TierShare{Tier: tier}, (*kaisov1.TierShare).GetTier)
}

// OwnLevels returns a keyspace's levels, which begin as a copy of the scheme's.
func OwnLevels(scheme *kaisov1.Scheme, keyspaceID uint64) []*kaisov1.LevelScheme {
	keyspace := keyspaceScheme(scheme, keyspaceID)
	if keyspace.Levels == nil {
		for _, level := range scheme.Levels {
			keyspace.Levels = append(keyspace.Levels, proto.CloneOf(level))
		}
	}
	return keyspace.Levels
}

func keyspaceScheme(scheme *kaisov1.Scheme, id uint64) *kaisov1.KeyspaceScheme {
	keyspace := entry(&scheme.Keyspaces, &kaisov1.KeyspaceScheme{KeyspaceId: id}, (*kaisov1.KeyspaceScheme).GetKeyspaceId)
	slices.SortFunc(scheme.Keyspaces, func(a, b *kaisov1.KeyspaceScheme) int { return cmp.Compare(a.KeyspaceId, b.KeyspaceId) })
	return keyspace
}

func entry[T any, K comparable](list *[]T, blank T, key func(T) K) T {
	if at := slices.IndexFunc(*list, func(item T) bool { return key(item) == key(blank) }); at >= 0 {
		return (*list)[at]
	}
	*list = append(*list, blank)
	return blank
}

// Describe says in one line what each tier takes, such as "nvme takes the log, L0 to L5 and up to 2GiB of cache; hdd takes L6".
func Describe(m *costmodel.Model, layout *costmodel.Layout) string {
	var tiers []string
	for t, tier := range m.Tiers {
		var takes []string
		if t == layout.Log {
			takes = append(takes, "the log")
		}
		for first := 0; first < costmodel.Levels; first++ {
			last := first
			for last+1 < costmodel.Levels && layout.Levels[last+1] == layout.Levels[first] {
				last++
			}
			if layout.Levels[first] == t && first == last {
				takes = append(takes, fmt.Sprintf("L%d", first))
			} else if layout.Levels[first] == t {
				takes = append(takes, fmt.Sprintf("L%d to L%d", first, last))
			}
			first = last
		}
		if layout.CacheBytes[t] > 0 && t < slices.Max(layout.Levels[:]) {
			takes = append(takes, fmt.Sprintf("up to %s of cache", size.Bytes(layout.CacheBytes[t])))
		}
		if last := len(takes) - 1; last > 0 {
			tiers = append(tiers, tier.Name+" takes "+strings.Join(takes[:last], ", ")+" and "+takes[last])
		} else if last == 0 {
			tiers = append(tiers, tier.Name+" takes "+takes[0])
		}
	}
	return strings.Join(tiers, "; ")
}
