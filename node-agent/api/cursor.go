package api

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A resume token is tokenFormat, a CRC-32 of the request and the position, then the position.
// The sum catches mistakes. It guards no secret: a position can only narrow the request's range.
const (
	tokenFormat      = 1
	tokenHeaderBytes = 1 + 4
)

type walk byte

const (
	scanForward walk = iota
	scanReverse
	deleteForward
)

// cursor is the progress of a call over a range, which takes one shard at a time.
type cursor struct {
	keyspace *host.Keyspace
	walk     walk
	// keys is the request's range. whole and left are routing keys: where it lies, and what
	// remains of that.
	keys, whole, left routing.Span
	// exact is false if whole also holds keys outside the range.
	exact bool
}

func newCursor(keyspace *host.Keyspace, w walk, r *kaisov1.KeyRange, token []byte) (cursor, *kaisov1.Error) {
	c := cursor{keyspace: keyspace, walk: w, keys: routing.SpanOf(r)}
	c.whole, c.exact = routing.Cover(keyspace.Routes, c.keys)
	c.left = c.whole
	if len(token) == 0 {
		return c, nil
	}
	if token[0] > tokenFormat {
		return c, apierror.Invalid("the resume token is damaged, or has a format newer than this agent's: start the range again")
	}
	if len(token) <= tokenHeaderBytes || !bytes.Equal(token, c.token(token[tokenHeaderBytes:])) {
		return c, apierror.Invalid("the resume token is damaged, or is another request's: " +
			"keep the keyspace, range and direction of the first call, or start again if the keyspace was replaced")
	}
	c.left = c.from(token[tokenHeaderBytes:])
	return c, nil
}

func (c cursor) token(position []byte) []byte {
	// A scan goes on across a swap. A deletion must not, or it would apply to both keyspaces.
	id := c.keyspace.Routes.GetId()
	if swap := c.keyspace.LastSwap; swap != nil && c.walk != deleteForward {
		id = swap.NameId
	}
	signed := binary.BigEndian.AppendUint64([]byte{byte(c.walk)}, id)
	for _, part := range [][]byte{c.keys.Start, c.keys.End, position} {
		signed = append(binary.AppendUvarint(signed, uint64(len(part))), part...)
	}
	return append(binary.BigEndian.AppendUint32([]byte{tokenFormat}, crc32.ChecksumIEEE(signed)), position...)
}

// from returns what is left of the range at a position.
func (c cursor) from(position []byte) routing.Span {
	if c.walk == scanReverse {
		return c.whole.Intersect(routing.Span{End: position})
	}
	return c.whole.Intersect(routing.Span{Start: position})
}

// next returns the shard to take now, its part of what is left, and the position past it.
func (c cursor) next() (route *kaisov1.ShardRoute, part routing.Span, past []byte) {
	if c.walk == scanReverse {
		route = routing.ShardBelow(c.keyspace.Routes, c.left.End)
		past = route.GetStart()
	} else {
		route = routing.ShardOf(c.keyspace.Routes, c.left.Start)
		past = route.GetEnd()
	}
	return route, c.left.Intersect(routing.ShardSpan(route)), past
}

// selects reports whether a routing key stands for a key of the request's range.
func (c cursor) selects(routingKey []byte) bool {
	return c.keys.Contains(routing.UserKey(c.keyspace.Routes, routingKey))
}

// resume returns nil when nothing is left at the position. An empty one is past every key.
func (c cursor) resume(position []byte) *kaisov1.Resume {
	if len(position) == 0 || c.from(position).Empty() {
		return nil
	}
	return &kaisov1.Resume{Token: c.token(position), RoutingKey: position}
}
