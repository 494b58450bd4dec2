package shard

import (
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// lostVersions is more than the writes that a recovery can lose have given out. Bulk loads take theirs from the clock.
const lostVersions = 1 << 32

// Revive makes an instance the first replica of a recovered shard, durably. It is a checkpoint of a
// survivor, or else empty. Versions leap, so that none that a client got from a lost write is given again.
func Revive(instance *store.Instance, d *kaisov1.ShardDescriptor, empty bool, nowMs int64) (err error) {
	m := &machine{instance: instance}
	if !empty {
		if m, err = loadMachine(instance); err != nil {
			return err
		}
	}
	m.version = max(m.version, d.FirstVersion, uint64(nowMs)*versionsPerMs) + lostVersions
	return m.begin(d)
}
