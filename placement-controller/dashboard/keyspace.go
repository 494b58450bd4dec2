package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A page is as large for 100,000 shards as for 1,000.
const (
	maxSpans      = 128
	shardsPerPage = 25
	maxHolders    = 6
	shownKeyBytes = 64
)

// KeyspacesPage is the answer to /api/keyspaces: those that the caller may read.
type KeyspacesPage struct {
	Keyspaces []overview.Keyspace `json:"keyspaces"`
}

// KeyspacePage is the answer to /api/keyspaces/ID?order=ORDER&from=N.
type KeyspacePage struct {
	Keyspace overview.Keyspace `json:"keyspace"`
	// Tiers has one for each of the fleet's, with the keyspace's tables and cached copies. It takes read access to the cluster.
	Tiers []overview.Tier `json:"tiers"`
	// Spans cover the key range.
	Spans []Span `json:"spans"`
	// Holders are the nodes with the most replicas, of NodeCount that have any.
	Holders   []Holder `json:"holders"`
	NodeCount int      `json:"nodeCount"`
	// Shards are a page of PageSize, of which the first is number From in the order that was asked for.
	Shards   []Shard `json:"shards"`
	From     int     `json:"from"`
	PageSize int     `json:"pageSize"`
	Trail    Trail   `json:"trail"`
}

// Span is a run of adjacent shards.
type Span struct {
	// First counts shards in the order of their ranges.
	First          int               `json:"first"`
	Shards         int               `json:"shards"`
	Start          string            `json:"start"`
	End            string            `json:"end"`
	Bytes          uint64            `json:"bytes"`
	CallsPerSecond uint64            `json:"callsPerSecond"`
	Health         overview.Severity `json:"health"`
}

// Holder is a node's part of a keyspace.
type Holder struct {
	NodeID   string `json:"nodeId"`
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	Leaders  int    `json:"leaders"`
}

// Shard is a span of one.
type Shard struct {
	Span
	ID       uint64    `json:"id"`
	Replicas []Replica `json:"replicas"`
	Notes    []string  `json:"notes"`
}

// Replica is a member of a shard.
type Replica struct {
	NodeID  string `json:"nodeId"`
	Name    string `json:"name"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner"`
	Problem string `json:"problem"`
}

var shardOrders = map[string]func(a, b *kaisov1.ShardStatus) int{
	"range": func(_, _ *kaisov1.ShardStatus) int { return 0 },
	"calls": func(a, b *kaisov1.ShardStatus) int { return cmp.Compare(b.CallsPerSecond, a.CallsPerSecond) },
	"size":  func(a, b *kaisov1.ShardStatus) int { return cmp.Compare(b.Bytes, a.Bytes) },
	"health": func(a, b *kaisov1.ShardStatus) int {
		return cmp.Compare(overview.ShardHealth(b), overview.ShardHealth(a))
	},
}

func keyspacesPage(q query) (any, *refusal) {
	hidden := func(k overview.Keyspace) bool { return !q.grants.Allow(k.ID, access.Read) }
	return KeyspacesPage{slices.DeleteFunc(slices.Clone(q.fleet.Keyspaces), hidden)}, nil
}

func keyspacePage(q query) (any, *refusal) {
	at := slices.IndexFunc(q.fleet.Keyspaces, func(k overview.Keyspace) bool { return strconv.FormatUint(k.ID, 10) == q.PathValue("id") })
	if at < 0 || !q.grants.Allow(q.fleet.Keyspaces[at].ID, access.Read) {
		return nil, &refusal{http.StatusNotFound, "no keyspace that you may read has this ID"}
	}
	order := shardOrders[cmp.Or(q.FormValue("order"), "range")]
	from, err := strconv.ParseUint(cmp.Or(q.FormValue("from"), "0"), 10, 31)
	if order == nil || err != nil {
		return nil, &refusal{http.StatusBadRequest, "order must be range, calls, size or health, and from a whole number"}
	}
	k := q.fleet.Keyspaces[at]
	page := KeyspacePage{Keyspace: k, Trail: q.ofKeyspaces[k.ID], PageSize: shardsPerPage, From: min(int(from), max(len(k.Ranges)-1, 0))}
	if q.grants.Allow(access.Cluster, access.Read) {
		page.Tiers = usageByTier(q.tierNames(), k.Usage)
	}
	for i, spans := 0, min(len(k.Ranges), maxSpans); i < spans; i++ {
		page.Spans = append(page.Spans, spanOf(k, i*len(k.Ranges)/spans, (i+1)*len(k.Ranges)/spans))
	}
	holders := holdersOf(k, q.fleet)
	page.Holders, page.NodeCount = holders[:min(len(holders), maxHolders)], len(holders)

	places := make([]int, len(k.Ranges))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Or(order(k.Ranges[a], k.Ranges[b]), a-b) })
	for _, place := range places[page.From:min(page.From+shardsPerPage, len(places))] {
		page.Shards = append(page.Shards, shardOf(k, place, q.fleet))
	}
	return page, nil
}

func usageByTier(names []string, usage *kaisov1.KeyspaceUsage) (tiers []overview.Tier) {
	for _, name := range names {
		tier := overview.Tier{Name: name}
		for _, used := range usage.GetTiers() {
			if used.Tier == name {
				tier.TableBytes, tier.CacheBytes = used.TableBytes, used.CacheBytes
			}
		}
		tiers = append(tiers, tier)
	}
	return tiers
}

func spanOf(k overview.Keyspace, first, end int) Span {
	span := Span{
		First: first, Shards: end - first,
		Start: overview.KeyText(k.Ranges[first].Start, k.Hashed, shownKeyBytes), End: overview.KeyText(k.Ranges[end-1].End, k.Hashed, shownKeyBytes),
	}
	for _, shard := range k.Ranges[first:end] {
		span.Bytes, span.CallsPerSecond = span.Bytes+shard.Bytes, span.CallsPerSecond+shard.CallsPerSecond
		span.Health = max(span.Health, overview.ShardHealth(shard))
	}
	return span
}

func holdersOf(k overview.Keyspace, fleet *overview.Fleet) []Holder {
	byID := map[string]Holder{}
	for _, shard := range k.Ranges {
		for _, member := range shard.Members {
			holder := byID[member.NodeId]
			if holder.Replicas++; member.NodeId == shard.LeaderNodeId {
				holder.Leaders++
			}
			holder.NodeID, holder.Name = member.NodeId, fleet.NameOf(member.NodeId)
			byID[member.NodeId] = holder
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b Holder) int {
		return cmp.Or(b.Replicas-a.Replicas, cmp.Compare(a.Name, b.Name), cmp.Compare(a.NodeID, b.NodeID))
	})
}

func shardOf(k overview.Keyspace, place int, fleet *overview.Fleet) Shard {
	status := k.Ranges[place]
	shard := Shard{Span: spanOf(k, place, place+1), ID: status.ShardId}
	shard.Notes = slices.DeleteFunc([]string{status.Problem, status.Step}, func(note string) bool { return note == "" })
	if len(status.OversizedGroup) > 0 {
		shard.Notes = append(shard.Notes, fmt.Sprintf("the group at %s is too big to split", overview.KeyText(status.OversizedGroup, k.Hashed, shownKeyBytes)))
	}
	for _, member := range status.Members {
		replica := Replica{member.NodeId, fleet.NameOf(member.NodeId), member.NodeId == status.LeaderNodeId, member.Learner, member.Problem}
		if member.Lagging && replica.Problem == "" {
			replica.Problem = fmt.Sprintf("it lags by about %d entries", member.LagEntries)
		}
		shard.Replicas = append(shard.Replicas, replica)
	}
	slices.SortFunc(shard.Replicas, func(a, b Replica) int { return cmp.Compare(a.Name, b.Name) })
	return shard
}
