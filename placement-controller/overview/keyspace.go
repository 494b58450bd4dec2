package overview

import (
	"fmt"
	"slices"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Keyspace adds up one's shards.
type Keyspace struct {
	ID       uint64 `json:"id"`
	Name     string `json:"name"`
	Replicas uint32 `json:"replicas"`
	Hashed   bool   `json:"hashed"`
	// Deleted is set until it is purged.
	Deleted bool   `json:"deleted"`
	Shards  Shards `json:"shards"`
	// Bytes is that of one replica.
	Bytes          uint64 `json:"bytes"`
	CallsPerSecond uint64 `json:"callsPerSecond"`

	// Ranges are its shards, in order.
	Ranges []*kaisov1.ShardStatus `json:"-"`
	Usage  *kaisov1.KeyspaceUsage `json:"-"`
}

// Shards counts some by their health.
type Shards struct {
	Total      int `json:"total"`
	Leaderless int `json:"leaderless"`
	// Degraded ones serve, but have a problem or a voter that does not keep up.
	Degraded int `json:"degraded"`
}

func (s *Shards) count(shard *kaisov1.ShardStatus) {
	switch s.Total++; ShardHealth(shard) {
	case Critical:
		s.Leaderless++
	case Warning:
		s.Degraded++
	}
}

// ShardHealth is Critical with no leader, Warning if degraded, and Info during a step.
func ShardHealth(shard *kaisov1.ShardStatus) Severity {
	switch {
	case shard.LeaderNodeId == "":
		return Critical
	case shard.Problem != "" || slices.ContainsFunc(shard.Members, ailing):
		return Warning
	case shard.Step != "" || len(shard.OversizedGroup) > 0:
		return Info
	}
	return OK
}

// ailing leaves out learners, which lag until they are filled.
func ailing(m *kaisov1.MemberStatus) bool { return !m.Learner && (m.Lagging || m.Problem != "") }

func (f *Fleet) addUpShards() {
	byID := map[uint64]*Keyspace{}
	f.Keyspaces = make([]Keyspace, len(f.status.Keyspaces))
	for i, record := range f.status.Keyspaces {
		f.Keyspaces[i] = Keyspace{
			ID: record.Id, Name: record.Keyspace.GetName(), Replicas: record.Keyspace.GetReplicas(), Deleted: record.PurgeAt != nil,
			Hashed: record.Keyspace.GetPartitioning() == kaisov1.Partitioning_PARTITIONING_HASH,
		}
		byID[record.Id] = &f.Keyspaces[i]
	}
	for _, usage := range f.status.Usage {
		if k := byID[usage.KeyspaceId]; k != nil {
			k.Usage = usage
		}
	}
	for _, shard := range f.status.Shards {
		f.Shards.count(shard)
		if k := byID[shard.KeyspaceId]; k != nil {
			k.Shards.count(shard)
			k.Bytes, k.CallsPerSecond, k.Ranges = k.Bytes+shard.Bytes, k.CallsPerSecond+shard.CallsPerSecond, append(k.Ranges, shard)
		}
	}
}

// KeyText shows the first bytes of a routing key, with all that is not printable escaped.
func KeyText(key []byte, hashed bool, shown int) string {
	switch {
	case len(key) == 0:
		return ""
	case hashed && len(key) > routing.HashBytes:
		return KeyText(key[routing.HashBytes:], false, shown)
	case hashed:
		return fmt.Sprintf("#%x", key)
	case len(key) > shown:
		return fmt.Sprintf("%q...", key[:shown])
	}
	return fmt.Sprintf("%q", key)
}
