package peer

// SetBusy says whether this node serves clients. Unlike a State, that wakes nobody when it changes.
func (n *Network) SetBusy(busy bool) { n.busy.Store(busy) }

// Busy returns what a node that is up, or this one, last gave to SetBusy.
func (n *Network) Busy(nodeID string) bool {
	if nodeID == n.options.NodeID {
		return n.busy.Load()
	}
	l := n.find(nodeID)
	return l != nil && l.busy.Load() && n.State(nodeID).Up
}
