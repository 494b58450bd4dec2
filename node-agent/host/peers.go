package host

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/peer"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// peerHandler is the host as the network sees it.
type peerHandler struct{ *Host }

func (h peerHandler) Deliver(fromNodeID string, messages []peer.Message) {
	t := h.table.Load()
	for _, m := range messages {
		switch s, to := t.slots[m.ShardID], m.Raft.GetTo(); {
		case m.Absent && m.Raft.GetReject():
			if first := m.Raft.GetRejectHint(); first > s.firstReplicaID && s.held() {
				h.log.Warn("another node says that a shard was recovered without this one", "shard", m.ShardID)
				h.change(func() { h.toldFirst[m.ShardID] = max(h.toldFirst[m.ShardID], first) })
				if t = h.table.Load(); s.replica != nil {
					s.replica.Wake() // So that the rest of its group calls it, and is told too.
				}
			}
		case m.Raft.GetFrom() < s.firstReplicaID:
			h.network.Send(fromNodeID, peer.Message{ShardID: m.ShardID, Absent: true, Raft: &raftpb.Message{Reject: new(true), RejectHint: new(s.firstReplicaID)}})
		case to == s.GetReplicaId() && s.replica != nil:
			s.replica.Deliver(fromNodeID, m)
		case to > s.GetReplicaId() && !m.Absent:
			// Only a replica that this node has never been can be filled. One that it lost stays silent.
			h.network.Send(fromNodeID, peer.Message{ShardID: m.ShardID, Absent: true, Raft: &raftpb.Message{From: &to, To: m.Raft.From}})
		}
	}
}

func (h peerHandler) PeerChanged(nodeID string) {
	for _, r := range h.Running() {
		if shard.MemberOn(r.Descriptor(), nodeID) != nil || r.Leader() == nodeID {
			r.Wake()
		}
	}
}

func (h peerHandler) AcceptSnapshot(offered *kaisov1.ShardDescriptor) (string, func(error) error, error) {
	return h.acceptSnapshot(offered)
}

// SetBusy tells the peers whether this node serves clients.
func (h *Host) SetBusy(busy bool) { h.network.SetBusy(busy) }

// Followed counts the writes that this node has applied from the log alone, with no caller waiting here.
func (h *Host) Followed() uint64 { return h.node.Followed.Load() }

// Busy reports whether a node with one of a shard's replicas serves clients.
func (h *Host) Busy(d *kaisov1.ShardDescriptor) bool {
	return slices.ContainsFunc(d.Members, func(m *kaisov1.Member) bool { return h.network.Busy(m.NodeId) })
}
