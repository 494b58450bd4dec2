package plan

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Found gives each keyspace that has no shards all of its first ones, once enough nodes can take them.
func Found(c Cluster) Changes {
	v := newSurvey(c)
	for _, keyspace := range c.keptKeyspaces() {
		if !deleted(keyspace) && len(v.byKeyspace[keyspace.Id]) == 0 && v.whyNotFounded(keyspace) == "" && !v.changes.full() {
			v.found(keyspace)
		}
	}
	return v.changes
}

func (v *survey) whyNotFounded(keyspace *kaisov1.KeyspaceRecord) string {
	if fit, wanted := count(v.sites, (*site).fit), int(keyspace.Keyspace.Replicas); fit < wanted {
		return fmt.Sprintf("it waits for nodes, since it needs %d that are up, well and not draining, and there are %d", wanted, fit)
	}
	if len(v.Shards)+len(v.changes.Shards)+len(firstBounds(keyspace.Keyspace))-1 > maxShards {
		return fmt.Sprintf("a cluster holds at most %d shards", maxShards)
	}
	return ""
}

func (v *survey) found(keyspace *kaisov1.KeyspaceRecord) {
	// Its load is yet to come, so a new keyspace spreads evenly however full the nodes are.
	held, led := map[*site]int{}, map[*site]int{}
	bounds := firstBounds(keyspace.Keyspace)
	for i := range len(bounds) - 1 {
		descriptor := &kaisov1.ShardDescriptor{
			KeyspaceId: keyspace.Id, ShardId: v.changes.newShardID(v.Cluster), Epoch: 1,
			Start: bounds[i], End: bounds[i+1], LastReplicaId: uint64(keyspace.Keyspace.Replicas),
		}
		var hosts []*site
		inZone := map[string]int{}
		for id := range descriptor.LastReplicaId {
			host := v.best(func(n *site) bool { return !slices.Contains(hosts, n) }, func(a, b *site) int {
				return cmp.Or(cmp.Compare(inZone[a.Zone], inZone[b.Zone]), trueFirst(a.hasRoom(0), b.hasRoom(0)), cmp.Compare(held[a], held[b]))
			})
			hosts = append(hosts, host)
			inZone[host.Zone]++
			held[host]++
			host.weight += float64(emptyWeight)
			descriptor.Members = append(descriptor.Members, &kaisov1.Member{ReplicaId: id + 1, NodeId: host.NodeId})
		}
		leader := slices.MinFunc(hosts, func(a, b *site) int { return cmp.Or(cmp.Compare(led[a], led[b]), cmp.Compare(a.leaders, b.leaders)) })
		led[leader]++
		leader.leaders++
		v.changes.putShard(&kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: descriptor, LeaderNodeId: leader.NodeId}})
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
