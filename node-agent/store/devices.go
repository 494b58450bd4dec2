package store

// A change of devices is durable on return, and holds at later starts whether or not their Config follows it.
// A device is named by its ID or its path. A change fails with ErrInvalid or ErrNotFound if it is mistaken, with
// ErrNoSpace if data would not fit, and with ErrBusy if it must wait.

// AddDevice puts an empty folder into one of the node's tiers. The path may be any text.
func (n *Node) AddDevice(tier, path string, capacityBytes uint64) error {
	return n.call("add_device", map[string]any{"tier": tier, "path": path, "capacity": capacityBytes}, nil)
}

// ResizeDevice changes a capacity, until the Config gives a new one.
func (n *Node) ResizeDevice(device string, capacityBytes uint64) error {
	return n.call("resize_device", map[string]any{"device": device, "capacity": capacityBytes}, nil)
}

// DrainDevice starts to move a device's files to the others. Report says when it is emptied.
func (n *Node) DrainDevice(device string) error { return n.call("drain_device", device, nil) }

// UndrainDevice stops that, or takes back a failed device that works again.
func (n *Node) UndrainDevice(device string) error { return n.call("undrain_device", device, nil) }

// RemoveDevice lets go of a device that is drained, or that has failed and whose instances have been dropped.
func (n *Node) RemoveDevice(device string) error { return n.call("remove_device", device, nil) }

// LostInstances returns the labels of the instances on failed devices. It does no I/O.
func (n *Node) LostInstances() (labels []string, err error) {
	err = n.call("lost_instances", nil, &labels)
	return labels, err
}
