package plan

import (
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// usage adds up the nodes' reports for each of some keyspaces.
func (v *survey) usage(keyspaces []*kaisov1.KeyspaceRecord) (usages []*kaisov1.KeyspaceUsage) {
	byID := map[uint64]*kaisov1.KeyspaceUsage{}
	for _, keyspace := range keyspaces {
		byID[keyspace.Id] = &kaisov1.KeyspaceUsage{KeyspaceId: keyspace.Id}
		usages = append(usages, byID[keyspace.Id])
	}
	for _, n := range v.sites {
		for _, held := range n.Report.GetStorage().GetWorkload().GetKeyspaces() {
			if usage := byID[held.KeyspaceId]; usage != nil {
				addUsage(usage, held, n.Tiers())
			}
		}
	}
	for _, usage := range usages {
		shards, replicas := v.byKeyspace[usage.KeyspaceId], 0
		for _, s := range shards {
			replicas += count(s.members, func(m member) bool { return m.report.GetBytes() > 0 || m.works() })
		}
		if replicas > len(shards) {
			usage.LogicalBytes = uint64(float64(usage.LogicalBytes) * float64(len(shards)) / float64(replicas))
		}
	}
	return usages
}

func addUsage(usage *kaisov1.KeyspaceUsage, held *kaisov1.KeyspaceWorkload, tiers []*kaisov1.TierReport) {
	usage.LogicalBytes += held.LogicalBytes
	for i, tier := range tiers[:min(len(tiers), len(held.TableBytes), len(held.CacheBytes))] {
		at := slices.IndexFunc(usage.Tiers, func(known *kaisov1.TierUsage) bool { return known.Tier == tier.Name })
		if at < 0 {
			at, usage.Tiers = len(usage.Tiers), append(usage.Tiers, &kaisov1.TierUsage{Tier: tier.Name})
		}
		usage.Tiers[at].TableBytes += held.TableBytes[i]
		usage.Tiers[at].CacheBytes += held.CacheBytes[i]
	}
}
