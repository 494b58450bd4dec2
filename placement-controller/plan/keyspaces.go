package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// maxPurges keeps a round within one transaction.
	maxPurges = 100
	// A controller purges only once it has led for this long, or for the grace period if that is
	// shorter. Its clock may be wrong, or etcd restored, and an operator needs time to see that.
	leadBeforePurge = time.Hour
)

func noSuchKeyspace(id uint64) error {
	return NotFoundError(fmt.Sprintf("no keyspace has the ID %d", id))
}

// Delete frees a keyspace's name, and has it purged after a grace period. It never postpones a purge.
func Delete(c Cluster, id uint64, grace time.Duration) (changes Changes, err error) {
	stored, purgeAt := c.Keyspaces[id], c.Now.Add(grace)
	switch {
	case stored == nil:
		return changes, noSuchKeyspace(id)
	case stored.Purged:
	case grace == 0:
		changes.Keyspaces = append(changes.Keyspaces, tombstone(stored))
	case stored.PurgeAt == nil || purgeAt.Before(stored.PurgeAt.AsTime()):
		record := proto.CloneOf(stored)
		record.PurgeAt, record.Grace = timestamppb.New(purgeAt), durationpb.New(grace)
		changes.Keyspaces = append(changes.Keyspaces, record)
	}
	return changes, nil
}

// Undelete brings a keyspace back under a name. An empty one means the name that it had.
func Undelete(c Cluster, id uint64, name string) (changes Changes, err error) {
	stored := c.Keyspaces[id]
	name = cmp.Or(name, stored.GetKeyspace().GetName())
	switch holder := c.Keyspace(name); {
	case stored == nil:
		return changes, noSuchKeyspace(id)
	case stored.Purged:
		return changes, fmt.Errorf("keyspace %s (ID %d) is purged: its data is gone", stored.Keyspace.Name, id)
	case holder == stored:
		return changes, nil
	case !deleted(stored):
		return changes, fmt.Errorf("keyspace %s (ID %d) is not deleted", stored.Keyspace.Name, id)
	case holder != nil:
		return changes, fmt.Errorf("another keyspace (ID %d) has the name %s now: give this one a new name with --as, or delete the other", holder.Id, name)
	}
	record := proto.CloneOf(stored)
	record.Keyspace.Name, record.PurgeAt, record.Grace = name, nil, nil
	return Changes{Keyspaces: []*kaisov1.KeyspaceRecord{record}}, nil
}

// Purge writes the tombstones of the keyspaces whose grace has ended, and drops the shards of those that have one.
// A restore starts each grace period again, since the keyspace may have been brought back after the snapshot.
func Purge(c Cluster) (changes Changes) {
	restoredAt := c.restoredAt()
	for _, record := range byKey(c.Keyspaces) {
		switch restarted := restoredAt.Add(record.Grace.AsDuration()); {
		case record.PurgeAt == nil || len(changes.Keyspaces) == maxPurges:
		case restarted.After(record.PurgeAt.AsTime()):
			record = proto.CloneOf(record)
			record.PurgeAt = timestamppb.New(restarted)
			changes.Keyspaces = append(changes.Keyspaces, record)
		case c.pastGrace(record) && c.purgeWait(record) <= 0:
			changes.Keyspaces = append(changes.Keyspaces, tombstone(record))
		}
	}
	for id, plan := range c.Shards {
		if c.Keyspaces[plan.Record.GetShard().GetKeyspaceId()].GetPurged() {
			changes.DroppedShards = append(changes.DroppedShards, id)
		}
	}
	slices.Sort(changes.DroppedShards)
	changes.DroppedShards = changes.DroppedShards[:min(len(changes.DroppedShards), maxChangedShards)]
	return changes
}

func (c Cluster) pastGrace(record *kaisov1.KeyspaceRecord) bool {
	return record.PurgeAt != nil && !c.Now.Before(record.PurgeAt.AsTime())
}

// purgeWait is how much longer this controller must lead before it may purge a keyspace.
func (c Cluster) purgeWait(record *kaisov1.KeyspaceRecord) time.Duration {
	return min(record.Grace.AsDuration(), leadBeforePurge) - c.Now.Sub(c.Elected)
}

func tombstone(record *kaisov1.KeyspaceRecord) *kaisov1.KeyspaceRecord {
	return &kaisov1.KeyspaceRecord{Keyspace: &kaisov1.Keyspace{Name: record.Keyspace.GetName()}, Id: record.Id, Purged: true}
}
