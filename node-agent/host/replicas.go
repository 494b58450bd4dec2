package host

import "kaiso.dev/kaiso/node-agent/replica"

// Running returns the node's replicas that have started and not stopped, as of a moment ago.
func (h *Host) Running() []*replica.Replica { return h.table.Load().running() }
