package shard

import (
	"bytes"
	"testing"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestDigestShowsOnlyWhatMustAgree(t *testing.T) {
	live, expired := store.Header{Version: 1, WrittenAtMs: 5, ExpiresAtMs: 11}, store.Header{ExpiresAtMs: 10}
	cases := []struct {
		what       string
		space      store.Space
		key, value string
		header     store.Header
		differs    bool
	}{
		{"nothing", store.Data, "c", "v", live, false},
		{"an expired key", store.Data, "d", "v", expired, false},
		{"an expired load", store.State, "load", "v", expired, false},
		{"a session", store.State, "r1", "v", live, false},
		{"a key below the range", store.Data, "a", "v", live, false},
		{"a key above the range", store.Data, "m", "v", live, false},
		{"another key", store.Data, "d", "v", live, true},
		{"another value", store.Data, "c", "w", live, true},
		{"another version", store.Data, "c", "v", store.Header{Version: 2, WrittenAtMs: 5, ExpiresAtMs: 11}, true},
		{"another expiry", store.Data, "c", "v", store.Header{Version: 1, WrittenAtMs: 5}, true},
		{"a load", store.State, "load", "v", live, true},
	}
	var first []byte
	for i, m := range newMachines(t, len(cases)) {
		c := cases[i]
		m.timeMs = 10
		check(t, m.begin(&kaisov1.ShardDescriptor{Start: []byte("b"), End: []byte("m")}))
		m.writes.Put(store.Data, []byte("b"), make([]byte, digestPageBytes), live) // The rest is on a later page.
		m.writes.Put(store.Data, []byte("c"), []byte("v"), live)
		m.writes.Put(c.space, []byte(c.key), []byte(c.value), c.header)
		check(t, m.store())
		pinned, err := (&Shard{instance: m.instance}).Pin()
		check(t, err)
		read := 0
		digest, keys, err := pinned.Digest(func(bytes int) error {
			read += bytes
			return nil
		})
		check(t, err)
		if first == nil {
			first = digest
		}
		if bytes.Equal(digest, first) == c.differs || !c.differs && keys != 2 || read <= digestPageBytes {
			t.Errorf("with %s: %d keys in %d bytes have the digest %x, and at first %x", c.what, keys, read, digest, first)
		}
	}
}
