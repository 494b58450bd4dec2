package overview

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Shares of a node's data tiers together. One fast tier that is full is only doing its job.
const nearlyFull, full = 0.8, 0.9

func (f *Fleet) examine() {
	notes := f.clusterFindings()
	for i := range f.Nodes {
		node := &f.Nodes[i]
		node.Findings = node.examine()
		for j := range node.Findings {
			node.Findings[j].NodeID = node.ID
		}
		node.Health, notes = Gravest(node.Findings), append(notes, node.Findings...)
	}
	for _, keyspace := range f.Keyspaces {
		for _, note := range f.keyspaceFindings(keyspace) {
			note.KeyspaceID = keyspace.ID
			notes = append(notes, note)
		}
	}
	f.Health, f.Findings = Gravest(notes), Condense(notes)
}

func (f *Fleet) clusterFindings() (notes []Note) {
	if len(f.Nodes) == 0 {
		notes = append(notes, Notef(Warning, "no node has joined").Advise("start kaiso-agent with this cluster's etcd.endpoints in its config"))
	}
	for _, problem := range f.status.Problems {
		note := Notef(Warning, "%s", problem)
		note.kind = problem // No two are alike.
		notes = append(notes, note)
	}
	if rebuild := f.status.Rebuild; rebuild != nil {
		note := Notef(Info, "replicas to rebuild: %d, of %s", rebuild.Replicas, size.Bytes(rebuild.Bytes))
		if left := rebuild.TimeLeft; left != nil {
			note.Text += "; about " + left.AsDuration().Round(time.Second).String() + " left"
		}
		notes = append(notes, note)
	}
	if f.status.SchemesPaused {
		notes = append(notes, Notef(Info, "schemes are paused, so placement does not follow the load").Advise("`kaiso scheme resume`"))
	}
	for _, rollout := range f.status.Rollouts {
		if rollout.State == kaisov1.RolloutState_ROLLOUT_STATE_HALTED {
			notes = append(notes, Notef(Warning, "the rollout of policy %s is halted: %s", rollout.Policy, rollout.Reason).
				Advise("change the policy, or run `kaiso scheme rollback --policy %s`", rollout.Policy))
		}
	}
	return notes
}

func (n *Node) examine() (notes []Note) {
	if n.State == Down {
		return []Note{Notef(Warning, "node %s is down", n.Name).
			Advise("start its agent, or check its way to etcd; if it is gone for good, run `kaiso node remove %s`", quoted(n.Name))}
	}
	if n.State == Sick {
		notes = append(notes, Notef(Warning, "node %s is sick: %s", n.Name, n.Status.Sickness).
			Advise("see `kaiso device list %s` and the kernel's log; it leads no shard until it is well", quoted(n.Name)))
	}
	if n.Status.Draining {
		notes = append(notes, Notef(Info, "node %s is draining, with %d replicas left", n.Name, n.Replicas).
			Advise("once it has none, run `kaiso node remove %[1]s`; `kaiso node undrain %[1]s` takes it back", quoted(n.Name)))
	}
	if n.Status.SchemePaused {
		notes = append(notes, Notef(Info, "the scheme of node %s is paused", n.Name).Advise("`kaiso scheme resume %s`", quoted(n.Name)))
	}
	if overflow := n.Status.Storage.GetOverflow(); overflow.GetReplicas() > 0 {
		notes = append(notes, Notef(Info, "node %s is absorbing a burst of writes, with %s in its overflow", n.Name, size.Bytes(overflow.Bytes)).
			Advise("it drains by itself; if this lasts, writes are outrunning compaction, so add devices or nodes"))
	}
	for _, problem := range n.Status.Problems {
		notes = append(notes, Notef(Warning, "node %s: %s", n.Name, problem))
	}
	var used, capacity uint64
	for _, tier := range n.Status.Storage.GetTiers() {
		notes = append(notes, n.examineTier(tier)...)
		if tier.Role != "cache" {
			used, capacity = used+tier.UsedBytes-min(tier.CacheBytes, tier.UsedBytes), capacity+costmodel.CapacityInUse(tier)
		}
	}
	if share := Ratio(used, capacity); share >= nearlyFull {
		severity := Warning
		if share >= full {
			severity = Critical
		}
		notes = append(notes, Notef(severity, "the data tiers of node %s are %.0f%% full, and a full node refuses new values", n.Name, 100*share).
			Advise("delete keys, add a node, or make room with `kaiso device resize` or `kaiso device add`"))
	}
	return notes
}

func (n *Node) examineTier(tier *kaisov1.TierReport) (notes []Note) {
	if tier.Volatile && tier.Role != "cache" {
		notes = append(notes, Notef(Info, "tier %s of node %s lies in memory, and a power cut empties it", tier.Name, n.Name).
			Advise("for data that matters, use a real device, or give the tier `role: cache`"))
	}
	for _, device := range tier.Devices {
		switch leftOut := slices.IndexFunc(device.Notes, func(note string) bool { return strings.HasPrefix(note, "left out") }); {
		case device.State == kaisov1.DeviceState_DEVICE_STATE_FAILED:
			notes = append(notes, Notef(Warning, "device %s of node %s has failed", device.Path, n.Name).
				Advise("once its replicas are rebuilt, run `kaiso device remove %s %s`, and add another", quoted(n.Name), quoted(device.Path)))
		case device.State == kaisov1.DeviceState_DEVICE_STATE_SLOW:
			notes = append(notes, Notef(Warning, "device %s of node %s is far slower than its profile", device.Path, n.Name).
				Advise("check or replace it; if this is its speed now, run `kaiso profile %s`", quoted(n.Name)))
		case leftOut >= 0:
			notes = append(notes, Notef(Warning, "cache device %s of node %s is %s", device.Path, n.Name, device.Notes[leftOut]).
				Advise("repair it, or mount a blank one at the same path"))
		case device.State == kaisov1.DeviceState_DEVICE_STATE_DRAINING:
			notes = append(notes, Notef(Info, "device %s of node %s is draining", device.Path, n.Name).
				Advise("once it is empty, run `kaiso device remove %s %s`", quoted(n.Name), quoted(device.Path)))
		case device.Profile == nil:
			notes = append(notes, Notef(Info, "device %s of node %s is not measured, so the cost model cannot plan the node", device.Path, n.Name).
				Advise("`kaiso profile %s`", quoted(n.Name)))
		}
	}
	return notes
}

// keyspaceFindings quotes the first shard of each kind.
func (f *Fleet) keyspaceFindings(k Keyspace) (notes []Note) {
	first := func(health Severity) *kaisov1.ShardStatus {
		return k.Ranges[slices.IndexFunc(k.Ranges, func(s *kaisov1.ShardStatus) bool { return ShardHealth(s) == health })]
	}
	if k.Deleted {
		return nil
	}
	if count := k.Shards.Leaderless; count > 0 {
		shard := first(Critical)
		notes = append(notes, Notef(Critical, "keyspace %s has no leader for %d of %d shards; shard %d: %s", k.Name, count, k.Shards.Total, shard.ShardId, shard.Problem).
			Advise("an election takes seconds; if this lasts, bring back a majority of the shard's nodes"))
	}
	if count := k.Shards.Degraded; count > 0 {
		shard := first(Warning)
		cause := shard.Problem
		if at := slices.IndexFunc(shard.Members, ailing); cause == "" {
			cause = f.NameOf(shard.Members[at].NodeId) + ": " + cmp.Or(shard.Members[at].Problem, "it lags")
		}
		notes = append(notes, Notef(Warning, "keyspace %s is degraded in %d of %d shards; shard %d: %s", k.Name, count, k.Shards.Total, shard.ShardId, cause).
			Advise("they still serve, and the controller replaces a replica that stays away; `kaiso status` lists them"))
	}
	if k.Replicas == 1 && len(f.Nodes) >= 3 {
		notes = append(notes, Notef(Info, "keyspace %s has one replica, so it loses data with a node", k.Name).Advise("apply it with `replicas: 3`"))
	}
	return notes
}

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// quoted makes a name one word of a shell, since people paste the commands that are advised.
func quoted(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
