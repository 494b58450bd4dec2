package overview

import (
	"fmt"
	"strings"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Since tells what has happened between an earlier overview and this one. A recovery is OK, and routine is Info.
func (f *Fleet) Since(last *Fleet) (events []Note) {
	for _, node := range f.Nodes {
		before, known := last.Node(node.ID)
		news := []Note{Notef(Info, "node %s joined", node.Name)}
		if known {
			news = node.since(before)
		}
		for _, event := range news {
			event.NodeID = node.ID
			events = append(events, event)
		}
	}
	for _, node := range last.Nodes {
		if _, kept := f.places[node.ID]; !kept {
			events = append(events, Notef(Info, "node %s was removed", node.Name))
		}
	}
	keyspaces := map[uint64]Keyspace{}
	for _, keyspace := range last.Keyspaces {
		keyspaces[keyspace.ID] = keyspace
	}
	for _, keyspace := range f.Keyspaces {
		for _, event := range keyspace.since(keyspaces[keyspace.ID]) {
			event.KeyspaceID = keyspace.ID
			events = append(events, event)
		}
	}
	return append(events, f.rolloutsSince(last)...)
}

func (n Node) since(before Node) (events []Note) {
	switch n.State {
	case before.State:
	case Down:
		events = append(events, Notef(Warning, "node %s went down", n.Name))
	case Sick:
		events = append(events, Notef(Warning, "node %s fell sick: %s", n.Name, n.Status.Sickness))
	case Draining:
		events = append(events, Notef(Info, "node %s is draining", n.Name))
	default:
		events = append(events, Notef(OK, "node %s is up again", n.Name))
	}
	if n.SchemeVersion > before.SchemeVersion {
		events = append(events, Notef(Info, "node %s took scheme %d, from %s", n.Name, n.SchemeVersion, n.Status.Storage.Scheme.Reason))
	}
	states := map[string]string{}
	for _, tier := range before.Status.Storage.GetTiers() {
		for _, device := range tier.Devices {
			states[device.Id] = DeviceState(device)
		}
	}
	for _, tier := range n.Status.Storage.GetTiers() {
		for _, device := range tier.Devices {
			if state := DeviceState(device); state != states[device.Id] && states[device.Id] != "" {
				severity := map[string]Severity{"active": OK, "draining": Info, "slow": Warning, "failed": Warning}[state]
				events = append(events, Notef(severity, "device %s of node %s is now %s", device.Path, n.Name, state))
			}
		}
	}
	return events
}

// DeviceState is "active", "draining", "slow" or "failed".
func DeviceState(device *kaisov1.DeviceReport) string {
	return Word(max(device.State, kaisov1.DeviceState_DEVICE_STATE_ACTIVE), "DEVICE_STATE_")
}

// Word spells an enum's value for people.
func Word(enum fmt.Stringer, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(enum.String(), prefix)), "_", " ")
}

func (k Keyspace) since(before Keyspace) (events []Note) {
	switch {
	case before.ID == 0:
		return []Note{Notef(Info, "keyspace %s was created", k.Name)}
	case k.Deleted && !before.Deleted:
		return []Note{Notef(Info, "keyspace %s was deleted", k.Name)}
	case !k.Deleted && before.Deleted:
		return []Note{Notef(Info, "keyspace %s was brought back", k.Name)}
	case k.Name != before.Name:
		return []Note{Notef(Info, "keyspace %s is now named %s", before.Name, k.Name)}
	case before.Shards.Total == 0:
		return nil // New shards have no leader yet.
	case k.Shards.Leaderless > 0 && before.Shards.Leaderless == 0:
		events = append(events, Notef(Critical, "keyspace %s has no leader for %d of %d shards", k.Name, k.Shards.Leaderless, k.Shards.Total))
	case k.Shards.Leaderless == 0 && before.Shards.Leaderless > 0:
		events = append(events, Notef(OK, "every shard of keyspace %s has a leader", k.Name))
	}
	if k.Shards.Total > before.Shards.Total {
		events = append(events, Notef(Info, "keyspace %s split from %d into %d shards", k.Name, before.Shards.Total, k.Shards.Total))
	}
	steps := map[uint64]string{}
	for _, shard := range before.Ranges {
		if shard.Step != "" {
			steps[shard.ShardId] = shard.Step
		}
	}
	for _, shard := range k.Ranges {
		if shard.Step != "" && shard.Step != steps[shard.ShardId] {
			events = append(events, Notef(Info, "shard %d of %s: %s", shard.ShardId, k.Name, shard.Step))
		}
	}
	return events
}

func (f *Fleet) rolloutsSince(last *Fleet) (events []Note) {
	earlier := map[string]*kaisov1.RolloutStatus{}
	for _, rollout := range last.status.Rollouts {
		earlier[rollout.Policy] = rollout
	}
	for _, rollout := range f.status.Rollouts {
		if before := earlier[rollout.Policy]; rollout.State != before.GetState() || rollout.Generation != before.GetGeneration() {
			severity := Info
			if rollout.State == kaisov1.RolloutState_ROLLOUT_STATE_HALTED {
				severity = Warning
			}
			events = append(events, Notef(severity, "the rollout of policy %s is %s, on %d of %d nodes",
				rollout.Policy, Word(rollout.State, "ROLLOUT_STATE_"), rollout.UpdatedNodes, rollout.Nodes))
		}
	}
	return events
}
