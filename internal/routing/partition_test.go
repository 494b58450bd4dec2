package routing

import (
	"bytes"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func hashed(rule *kaisov1.GroupRule) *kaisov1.KeyspaceRoutes {
	return &kaisov1.KeyspaceRoutes{Partitioning: kaisov1.Partitioning_PARTITIONING_HASH, Groups: rule}
}

var firstField = &kaisov1.GroupRule{Delimiter: []byte("/"), Fields: 1}

// Stored keys and every SDK depend on these bytes. 44bc2cf5ad770999 is the XXH64 of "abc".
func TestRoutingKeysAndCuts(t *testing.T) {
	for _, c := range []struct {
		keyspace  *kaisov1.KeyspaceRoutes
		key, want string
	}{
		{hashed(nil), "abc", "44bc2cf5ad770999616263 44bc2cf5ad770999"},
		{hashed(&kaisov1.GroupRule{PrefixBytes: 3}), "abcd", "44bc2cf5ad77099961626364 44bc2cf5ad770999"},
		{&kaisov1.KeyspaceRoutes{Groups: firstField}, "a/b", "612f62 612f"},
		{&kaisov1.KeyspaceRoutes{}, "a/b", "612f62 612f62"},
	} {
		routingKey := Key(c.keyspace, []byte(c.key))
		if got := fmt.Sprintf("%x %x", routingKey, CutAt(c.keyspace, routingKey)); got != c.want {
			t.Errorf("the routing key and the cut of %q are %s, want %s", c.key, got, c.want)
		}
		if back := UserKey(c.keyspace, routingKey); string(back) != c.key {
			t.Errorf("%q came back as %q", c.key, back)
		}
	}
}

func TestARangeWithinOneGroupHasAnExactCover(t *testing.T) {
	for want, ranges := range map[bool][]*kaisov1.KeyRange{
		true: {nil, {Prefix: []byte("a/")}, {Prefix: []byte("a/b")}, {Start: []byte("a/b"), End: []byte("a0")},
			{Start: []byte("a"), End: []byte("a\x00")}},
		false: {{Prefix: []byte("a")}, {Start: []byte("a/b")}, {End: []byte("a/b")}, {Start: []byte("a/b"), End: []byte("a0\x00")}},
	} {
		for _, r := range ranges {
			if _, exact := Cover(hashed(firstField), SpanOf(r)); exact != want {
				t.Errorf("the cover of %v is exact: %v", r, exact)
			}
		}
	}
}

func TestACoverHoldsEveryKeyOfItsSpan(t *testing.T) {
	bounds := rapid.SliceOfN(rapid.SampledFrom([]byte{0, '/', 0xff}), 0, 3)
	rules := rapid.SampledFrom([]*kaisov1.GroupRule{nil, firstField, {PrefixBytes: 1}, {PrefixBytes: 2}, {Delimiter: []byte("/\x00"), Fields: 1}})
	keys := [][]byte{nil}
	for i := 0; len(keys[i]) < 4; i++ {
		for _, last := range []byte{0, '/', '0', 0xff} {
			keys = append(keys, append(bytes.Clone(keys[i]), last))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		keyspace := hashed(rules.Draw(t, "rule"))
		span := SpanOf(&kaisov1.KeyRange{Start: bounds.Draw(t, "start"), End: bounds.Draw(t, "end"), Prefix: bounds.Draw(t, "prefix")})
		cover, exact := Cover(keyspace, span)
		for _, key := range keys[1:] {
			if in, covered := span.Contains(key), cover.Contains(Key(keyspace, key)); in != covered && (in || exact) {
				t.Fatalf("%x (exact: %v) is wrong about %x", cover, exact, key)
			}
		}
	})
}
