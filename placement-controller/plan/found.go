package plan

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Found gives each keyspace that has no shards all of its first ones, once enough nodes can take them.
// One that was founded after the snapshot from which etcd is restored gets those that it has.
func Found(c Cluster) Changes {
	if allFounded(c) {
		return Changes{}
	}
	v := newSurvey(c)
	reported, _ := latestReported(c)
	for _, keyspace := range c.keptKeyspaces() {
		switch shards := v.byKeyspace[keyspace.Id]; {
		case len(shards) == 0 && !deleted(keyspace) && v.whyNotFounded(keyspace) == "" && !v.changes.full():
			v.found(keyspace)
		case len(shards) == 0:
			v.adopt(reported.cover(keyspace.Id, nil, nil))
		case len(shards[len(shards)-1].End) > 0:
			v.adopt(reported.cover(keyspace.Id, shards[len(shards)-1].End, nil))
		}
	}
	return v.changes
}

// allFounded spares most rounds a survey.
func allFounded(c Cluster) bool {
	ended := map[uint64]bool{}
	for _, plan := range c.Shards {
		if shard := plan.Record.GetShard(); len(shard.GetEnd()) == 0 {
			ended[shard.GetKeyspaceId()] = true
		}
	}
	return !slices.ContainsFunc(c.keptKeyspaces(), func(keyspace *kaisov1.KeyspaceRecord) bool { return !ended[keyspace.Id] })
}

// adopt may leave some for the next round. Until then, agents keep their last assignment.
func (v *survey) adopt(shards []*kaisov1.ShardDescriptor) {
	for _, descriptor := range shards {
		if !v.changes.full() {
			v.changes.putShard(&kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: descriptor}, Scrub: v.unscrubbed()})
		}
	}
}

// reported tells whether any node has a replica of a keyspace.
func (v *survey) reported(keyspaceID uint64) bool {
	if v.reportedKeyspaces == nil {
		v.reportedKeyspaces = map[uint64]bool{}
		for _, node := range v.Nodes {
			for _, report := range node.Replicas {
				v.reportedKeyspaces[report.Shard.GetKeyspaceId()] = true
			}
		}
	}
	return v.reportedKeyspaces[keyspaceID]
}

func (v *survey) whyNotFounded(keyspace *kaisov1.KeyspaceRecord) string {
	if v.reported(keyspace.Id) {
		return "it was founded before etcd was restored, and waits for all of its shards to be reported: bring their nodes back"
	}
	// Its nodes may have joined after the snapshot too, so there is no telling when all have reported.
	if wait := v.restored.Add(v.RepairAfter).Sub(v.Now); wait > 0 && (keyspace.Id <= v.Record.GetRestore().GetLastKeyspaceId() || v.restoreUnnoted()) {
		return fmt.Sprintf("etcd was restored, so nodes have another %s to report any that it had", wait.Round(time.Second))
	}
	if fit, wanted := count(v.sites, (*site).fit), int(keyspace.Keyspace.Replicas); fit < wanted {
		return fmt.Sprintf("it waits for nodes, since it needs %d that are up, well and not draining, and there are %d", wanted, fit)
	}
	if allowed, wanted := v.homesOf(keyspace.Id).fit, int(keyspace.Keyspace.Replicas); allowed < wanted {
		return fmt.Sprintf("it waits for nodes, since it needs %d, and its policy allows %d of those that are up, well and not draining", wanted, allowed)
	}
	if len(v.Shards)+len(v.changes.Shards)+len(firstBounds(keyspace.Keyspace))-1 > maxShards {
		return fmt.Sprintf("a cluster holds at most %d shards", maxShards)
	}
	return ""
}

func (v *survey) found(keyspace *kaisov1.KeyspaceRecord) {
	// Its load is yet to come, so a new keyspace spreads evenly however full the nodes are.
	held, led := make([]int, len(v.sites)), map[*site]int{}
	bounds, homes := firstBounds(keyspace.Keyspace), v.homesOf(keyspace.Id)
	for i := range len(bounds) - 1 {
		descriptor := &kaisov1.ShardDescriptor{
			KeyspaceId: keyspace.Id, ShardId: v.changes.newShardID(v.Cluster), Epoch: 1,
			Start: bounds[i], End: bounds[i+1], LastReplicaId: uint64(keyspace.Keyspace.Replicas), FirstVersion: keyspace.FirstVersion,
		}
		var hosts []*site
		for id := range descriptor.LastReplicaId {
			allowed := func(n *site) bool {
				return !homes.bars(n) && !slices.Contains(hosts, n) && (id > 0 || homes.leadsFrom(n))
			}
			neighbours := func(n *site) int { return count(hosts, func(host *site) bool { return host.Zone == n.Zone }) }
			host := v.best(allowed, func(a, b *site) int {
				return cmp.Or(cmp.Compare(neighbours(a), neighbours(b)), trueFirst(a.hasRoom(0), b.hasRoom(0)), cmp.Compare(held[a.index], held[b.index]))
			})
			hosts = append(hosts, host)
			held[host.index]++
			host.weight += float64(emptyWeight)
			descriptor.Members = append(descriptor.Members, &kaisov1.Member{ReplicaId: id + 1, NodeId: host.NodeId})
		}
		leader := slices.MinFunc(hosts, func(a, b *site) int {
			return cmp.Or(trueFirst(homes.leadsFrom(a), homes.leadsFrom(b)), cmp.Compare(led[a], led[b]), cmp.Compare(a.leaders, b.leaders))
		})
		led[leader]++
		leader.leaders++
		v.changes.putShard(&kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: descriptor, LeaderNodeId: leader.NodeId}, Scrub: v.unscrubbed()})
	}
}

// firstBounds returns the routing keys between a new keyspace's shards, with an empty one at each end.
func firstBounds(keyspace *kaisov1.Keyspace) [][]byte {
	bounds := append([][]byte{nil}, keyspace.InitialSplits...)
	for i, shards := uint64(1), uint64(keyspace.InitialShards); i < shards; i++ {
		hash, _ := bits.Div64(i, 0, shards)
		bounds = append(bounds, binary.BigEndian.AppendUint64(nil, hash))
	}
	return append(bounds, nil)
}
