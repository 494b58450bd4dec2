package host

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const labelPrefix = "shard-"

// roster says which replicas this node holds, and which it must never hold again. A replica is
// created, replaced or removed at the moment when that is stored: instances and logs that the
// roster does not name are unfinished work. Its methods are safe for concurrent use.
type roster struct {
	node *store.Node

	mu         sync.Mutex
	stored     *kaisov1.Roster
	lastSerial uint64
	doubtful   []string // Instances that a failed put may have listed.
}

// openRoster also drops the instances that a crash left unfinished.
func openRoster(node *store.Node, alone bool) (*roster, error) {
	r := &roster{node: node, stored: &kaisov1.Roster{}}
	found, err := loadRecord(node, rosterRecord, r.stored)
	if err != nil {
		return nil, err
	}
	labels, err := node.Instances()
	if err != nil {
		return nil, err
	}
	labels = slices.DeleteFunc(labels, func(label string) bool {
		named := func(entry *kaisov1.RosterEntry) bool { return entry.Instance == label }
		return !strings.HasPrefix(label, labelPrefix) || slices.ContainsFunc(r.stored.Entries, named)
	})
	if !found && len(labels) > 0 {
		return nil, fmt.Errorf("the tiers hold shards, but the node's record %q, which lists them, is gone: restore it", rosterRecord)
	}
	for _, label := range labels {
		if err := node.DropInstance(label); err != nil {
			return nil, fmt.Errorf("drop the unfinished instance %s: %w", label, err)
		}
	}
	for _, entry := range r.stored.Entries {
		if entry.Instance == "" {
			continue
		}
		if err := node.SetKeyspace(entry.Instance, entry.KeyspaceId); err != nil {
			return nil, err
		}
	}
	if r.lastSerial = r.stored.LastSerial; len(r.stored.Entries) == 0 && (!found || r.stored.Alone != alone) {
		r.stored.Alone = alone
		err = saveRecord(node, rosterRecord, r.stored)
	}
	return r, err
}

func (r *roster) snapshot() *kaisov1.Roster {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stored
}

// newLabel names the next instance of a shard, and tells the storage whose it will be.
func (r *roster) newLabel(d *kaisov1.ShardDescriptor) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastSerial++
	label := fmt.Sprintf("%s%d-%d", labelPrefix, d.ShardId, r.lastSerial)
	return label, r.node.SetKeyspace(label, d.KeyspaceId)
}

// put replaces a shard's entry, durably. After a failure, a restart may find either.
func (r *roster) put(entry *kaisov1.RosterEntry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(r.stored.Entries), func(old *kaisov1.RosterEntry) bool { return old.ShardId == entry.ShardId })
	next := &kaisov1.Roster{Entries: append(others, entry), LastSerial: r.lastSerial, Alone: r.stored.Alone}
	if err := saveRecord(r.node, rosterRecord, next); err != nil {
		r.doubtful = append(r.doubtful, entry.Instance)
		return err
	}
	for _, label := range r.doubtful {
		_ = r.node.DropInstance(label) // Or the next start will.
	}
	r.stored, r.doubtful = next, nil
	return nil
}
