package host

import (
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// SetBusy tells the peers whether this node serves clients.
func (h *Host) SetBusy(busy bool) { h.network.SetBusy(busy) }

// Busy reports whether a node with one of a shard's replicas serves clients.
func (h *Host) Busy(d *kaisov1.ShardDescriptor) bool {
	return slices.ContainsFunc(d.Members, func(m *kaisov1.Member) bool { return h.network.Busy(m.NodeId) })
}
