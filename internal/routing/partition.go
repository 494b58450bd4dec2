package routing

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// HashBytes is how much longer than its key a routing key is, in a hash keyspace.
const HashBytes = 8

// Hashed reports whether a keyspace is partitioned by hash.
func Hashed(keyspace *kaisov1.KeyspaceRoutes) bool {
	return keyspace.GetPartitioning() == kaisov1.Partitioning_PARTITIONING_HASH
}

// Key returns the routing key of a key. In a range keyspace that is the key itself, not a copy.
func Key(keyspace *kaisov1.KeyspaceRoutes, key []byte) []byte {
	if !Hashed(keyspace) {
		return key
	}
	return underHash(Group(keyspace.Groups, key), key)
}

func underHash(group, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, HashBytes+len(key)), xxhash.Sum64(group)), key...)
}

// UserKey undoes Key. The result shares the routing key's bytes.
func UserKey(keyspace *kaisov1.KeyspaceRoutes, routingKey []byte) []byte {
	if !Hashed(keyspace) {
		return routingKey
	}
	return routingKey[min(HashBytes, len(routingKey)):]
}

// CutAt returns the first routing key of a routing key's group, where a shard may be cut.
// In a hash keyspace that is the hash alone. The result shares the routing key's bytes.
func CutAt(keyspace *kaisov1.KeyspaceRoutes, routingKey []byte) []byte {
	if !Hashed(keyspace) {
		return slices.Clip(Group(keyspace.GetGroups(), routingKey))
	}
	return slices.Clip(routingKey[:min(HashBytes, len(routingKey))])
}

// Cover returns the span of routing keys in which a span's keys lie. It is exact if it holds no
// other key. In a hash keyspace, a span that reaches over several groups may lie anywhere.
func Cover(keyspace *kaisov1.KeyspaceRoutes, keys Span) (cover Span, exact bool) {
	if !Hashed(keyspace) || keys.Empty() || len(keys.Start)+len(keys.End) == 0 {
		return keys, true
	}
	group := Group(keyspace.Groups, keys.Start)
	if end := groupEnd(keyspace.Groups, group); len(end) > 0 && keys.endsAfter(end) {
		return Span{}, false
	}
	if len(keys.End) == 0 {
		return Span{underHash(group, keys.Start), prefixEnd(underHash(group, nil))}, true
	}
	return Span{underHash(group, keys.Start), underHash(group, keys.End)}, true
}

// groupEnd returns the first key after a group, or nil if there is none.
func groupEnd(rule *kaisov1.GroupRule, group []byte) []byte {
	next := After(group)
	if bytes.Equal(Group(rule, next), group) {
		return prefixEnd(group)
	}
	return next // The group is a single key.
}

// After returns the least key that follows a key, in new memory.
func After(key []byte) []byte { return append(slices.Clip(key), 0) }
