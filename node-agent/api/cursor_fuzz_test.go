package api

import (
	"bytes"
	"slices"
	"testing"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// No token takes a call outside its range or its shards, not even one with a good sum.
func FuzzResumeToken(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x00m"), []byte("a"), []byte("z"), uint8(scanForward), false)
	f.Add([]byte("\x02"), []byte(""), []byte("m"), uint8(scanReverse), true)
	f.Add([]byte("m"), []byte("a/1"), []byte("a/2"), uint8(deleteForward), true)
	f.Fuzz(func(t *testing.T, token, start, end []byte, direction uint8, hashed bool) {
		keyspace := &host.Keyspace{Routes: &kaisov1.KeyspaceRoutes{
			Groups: &kaisov1.GroupRule{Delimiter: []byte("/"), Fields: 1},
			Shards: []*kaisov1.ShardRoute{{End: []byte("m")}, {Start: []byte("m")}},
		}}
		if hashed {
			keyspace.Routes.Partitioning = kaisov1.Partitioning_PARTITIONING_HASH
		}
		open := func(token []byte) (cursor, *kaisov1.Error) {
			return newCursor(keyspace, walk(direction)%(deleteForward+1), &kaisov1.KeyRange{Start: start, End: end}, token)
		}
		inside := func(part, whole routing.Span) bool {
			both := part.Intersect(whole)
			return bytes.Equal(both.Start, part.Start) && bytes.Equal(both.End, part.End)
		}
		first, _ := open(nil)
		for i, token := range [][]byte{token, first.token(append(slices.Clip(token), 0))} {
			c, refusal := open(token)
			if refusal != nil && i == 1 {
				t.Fatalf("its own token is refused: %v", refusal)
			}
			if refusal != nil || c.left.Empty() {
				continue
			}
			if route, part, _ := c.next(); route == nil || part.Empty() || !inside(part, first.whole) || !inside(part, routing.ShardSpan(route)) {
				t.Fatalf("%q leads to %q of the shard %v, for the range %q", token, part, route, first.whole)
			}
		}
	})
}
