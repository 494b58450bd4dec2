package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"kaiso.dev/kaiso/placement-controller/overview"
)

// maxListedShards is how many shards status lists unasked. Of more, it lists those that need attention.
const maxListedShards = 20

func (p page) keyspaces(keyspaces []keyspaceView) {
	p.row("KEYSPACE", "ID", "REPLICAS", "PARTITIONING", "SHARDS", "SIZE", "STATE")
	for _, k := range keyspaces {
		state := "in use"
		if k.deleted() {
			state = "deleted, to be purged at " + k.PurgeAt.Format(time.RFC3339)
		} else if k.Shards == 0 {
			state = "waiting for nodes"
		}
		p.row(k.Name, fmt.Sprint(k.ID), fmt.Sprint(k.Replicas), k.Partitioning, fmt.Sprint(k.Shards), bytesOrDash(k.Bytes), state)
	}
}

// usage lists the keyspaces that have tables.
func (p page) usage(keyspaces []keyspaceView) {
	keyspaces = where(keyspaces, func(k keyspaceView) bool { return k.PhysicalBytes > 0 })
	if len(keyspaces) > 0 {
		p.row()
		p.row("KEYSPACE", "LOGICAL", "PHYSICAL", "TIER", "TABLES", "CACHE")
	}
	for _, k := range keyspaces {
		totals := []string{k.Name, bytesOrDash(k.LogicalBytes), bytesOrDash(k.PhysicalBytes)}
		for _, tier := range k.Tiers {
			p.row(append(totals, tier.Tier, bytesOrDash(tier.TableBytes), bytesOrDash(tier.CacheBytes))...)
			totals = make([]string, len(totals))
		}
	}
}

func (k keyspaceView) deleted() bool { return !k.PurgeAt.IsZero() }

func (p page) shards(cluster clusterView, all bool) {
	names, keyspaces := map[string]string{}, cluster.keyspacesByID()
	for _, node := range cluster.Nodes {
		names[node.ID] = node.Name
	}
	nameOf := func(id string) string { return cmp.Or(names[id], id, "-") }
	hashed := func(s shardView) bool { return keyspaces[s.KeyspaceID].Partitioning == "hash" }
	listed, noteworthy := cluster.Shards, 0
	if !all && len(listed) > maxListedShards {
		listed = where(listed, func(s shardView) bool { return len(s.notes(nameOf, hashed(s))) > 0 })
		listed, noteworthy = listed[:min(len(listed), maxListedShards)], len(listed)
	}
	if len(cluster.Shards) > 0 {
		p.row()
	}
	if len(listed) > 0 {
		p.row("SHARD", "KEYSPACE", "FROM", "SIZE", "CALLS/S", "LEADER", "REPLICAS", "STATE")
	}
	for _, s := range listed {
		keyspace, members := s.Keyspace, each(s.Members, func(m memberView) string {
			if m.Learner {
				return "+" + nameOf(m.Node)
			}
			return nameOf(m.Node)
		})
		if keyspaces[s.KeyspaceID].deleted() {
			keyspace += " (deleted)"
		}
		p.row(fmt.Sprint(s.ID), keyspace, bound(s.Start, hashed(s)), bytesOrDash(s.Bytes), fmt.Sprint(s.CallsPerSecond), nameOf(s.Leader),
			strings.Join(members, ","), cmp.Or(strings.Join(s.notes(nameOf, hashed(s)), "; "), "serving"))
	}
	if len(listed) < len(cluster.Shards) {
		p.line("%d of %d shards serve with nothing to note. --shards lists them all.", len(cluster.Shards)-noteworthy, len(cluster.Shards))
	}
}

// notes lists what is under way in a shard, or wrong with it.
func (s shardView) notes(nameOf func(string) string, hashed bool) []string {
	notes := where([]string{s.Problem, s.Step}, func(note string) bool { return note != "" })
	for _, m := range s.Members {
		switch {
		case s.Leader == "": // Its problem covers its members'.
		case m.Problem != "":
			notes = append(notes, nameOf(m.Node)+": "+m.Problem)
		case m.Lagging && m.LagEntries > 0:
			notes = append(notes, fmt.Sprintf("%s lags by about %d entries", nameOf(m.Node), m.LagEntries))
		case m.Lagging:
			notes = append(notes, nameOf(m.Node)+" lags")
		}
	}
	if len(s.OversizedGroup) > 0 {
		notes = append(notes, fmt.Sprintf("the group at %s is too big to split", bound(s.OversizedGroup, hashed)))
	}
	return append(notes, s.Scrub.notes(nameOf)...)
}

// bound shows a routing key, cut short.
func bound(key []byte, hashed bool) string {
	const shown = 24
	return cmp.Or(overview.KeyText(key, hashed, shown), "-")
}
