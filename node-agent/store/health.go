package store

// Health says whether a node can be trusted with more work. Both fields clear by themselves.
type Health struct {
	// Problem names a data device that hangs or fails, within about 5 seconds. It is empty while all work.
	Problem string `json:"problem"`
	// Full says that there is little more room than flushing the memtables and one compaction need.
	Full bool `json:"full"`
}

// Health does no I/O, and never waits behind any.
func (n *Node) Health() (health Health) {
	if err := n.call("health", nil, &health); err != nil {
		return Health{Problem: err.Error()}
	}
	return health
}
