package shard

import (
	"bytes"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Bytes estimates what the shard's range holds.
func (s *Shard) Bytes() (size uint64, err error) {
	d := s.Descriptor()
	err = s.use(func(instance *store.Instance) error {
		size, err = instance.Estimate(d.Start, d.End)
		return err
	})
	return size, err
}

// CutBySize returns a key between two groups, near the middle of the shard's bytes.
// If the shard holds only one group, it returns that group's first routing key instead.
func (s *Shard) CutBySize(keyspace *kaisov1.KeyspaceRoutes) (cut, onlyGroup []byte, err error) {
	d := s.Descriptor()
	err = s.use(func(instance *store.Instance) error {
		middle, err := instance.Middle(d.Start, d.End)
		if err != nil {
			return err
		}
		group := routing.CutAt(keyspace, middle)
		if bytes.Compare(group, d.Start) > 0 {
			if before, err := firstKey(instance, d.Start, group); before != nil || err != nil {
				cut = group
				return err
			}
		}
		var after []byte
		if end := groupEnd(keyspace, group); end != nil && SpanOf(d).Contains(end) {
			after, err = firstKey(instance, end, d.End)
		}
		if after == nil {
			onlyGroup = group
		} else {
			cut = routing.CutAt(keyspace, after)
		}
		return err
	})
	return cut, onlyGroup, err
}

// groupEnd returns the first routing key after a group, or nil if there is none.
func groupEnd(keyspace *kaisov1.KeyspaceRoutes, group []byte) []byte {
	if next := routing.After(group); !bytes.Equal(routing.CutAt(keyspace, next), group) {
		return next // The group is this one key.
	}
	return routing.SpanOf(&kaisov1.KeyRange{Prefix: group}).End
}

func firstKey(instance *store.Instance, start, end []byte) ([]byte, error) {
	var page store.Page
	if err := instance.Scan(store.Range{Start: start, End: end, NoValues: true, MaxEntries: 1}, &page); err != nil || page.Len() == 0 {
		return nil, err
	}
	return page.Entry(0).Key, nil
}
