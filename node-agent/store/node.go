package store

// #include "kaiso/storage.h"
import "C"

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Node is one tier set, and the memory and threads that its instances share.
// Its methods are safe for concurrent use, until Close.
type Node struct {
	handle *C.kaiso_node
}

// Open locks the devices and recovers them, or claims them when all are blank.
// Until it is given a scheme, the node follows its local rule.
func Open(config Config) (*Node, error) {
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, fmt.Errorf("encode the storage config: %w", err)
	}
	var handle *C.kaiso_node
	if err := check(C.kaiso_node_open(view(encoded), &handle)); err != nil {
		return nil, err
	}
	return &Node{handle}, nil
}

// Close releases the devices. The node's instances must be closed first.
func (n *Node) Close() {
	C.kaiso_node_close(n.handle)
	n.handle = nil
}

func (n *Node) call(name string, arguments, reply any) error {
	return command(func(name, arguments C.kaiso_bytes) C.kaiso_result {
		return C.kaiso_node_call(n.handle, name, arguments)
	}, name, arguments, reply)
}

// Identity is what the devices' markers say.
type Identity struct {
	NodeID    string `json:"nodeId"`
	ClusterID string `json:"clusterId"` // Empty until JoinCluster.
}

// Identity returns the node's permanent names.
func (n *Node) Identity() (identity Identity, err error) {
	err = n.call("identity", nil, &identity)
	return identity, err
}

// JoinCluster marks the devices as the cluster's. It fails with ErrInvalid if they are another's.
func (n *Node) JoinCluster(clusterID string) error {
	return n.call("join_cluster", clusterID, nil)
}

// ApplyScheme puts a scheme in force and keeps it across restarts. It fails with
// ErrInvalid, and changes nothing, if the scheme does not suit the tiers.
func (n *Node) ApplyScheme(scheme *kaisov1.Scheme) error {
	encoded, err := protojson.Marshal(scheme)
	if err != nil {
		return fmt.Errorf("encode the scheme: %w", err)
	}
	return n.call("apply_scheme", json.RawMessage(encoded), nil)
}

// Report describes the tiers and the workload. It does no I/O.
func (n *Node) Report() (*kaisov1.StorageReport, error) {
	var encoded json.RawMessage
	if err := n.call("report", nil, &encoded); err != nil {
		return nil, err
	}
	report := &kaisov1.StorageReport{}
	return report, protojson.Unmarshal(encoded, report)
}

// Profile measures the devices of a tier, or of all tiers when the name is empty, and
// keeps the results for Report. It blocks for up to 30 seconds a device.
func (n *Node) Profile(tier string) error {
	return n.call("profile", tier, nil)
}

// Settle plans now, and waits until no migration or cache fill is due.
func (n *Node) Settle() error {
	return n.call("settle", nil, nil)
}

// SetStarting makes compactions and moves leave the processors and the devices to the opening of instances, and their replay.
func (n *Node) SetStarting(starting bool) error {
	return n.call("set_starting", starting, nil)
}

// SetModelDelays turns the delays of the node's device models on or off. They start on.
func (n *Node) SetModelDelays(on bool) error {
	return n.call("set_model_delays", on, nil)
}

// SetReadCombining says whether the reads of vlog instances' concurrent callers share submissions. It starts on.
func (n *Node) SetReadCombining(on bool) error {
	return n.call("set_read_combining", on, nil)
}

// Event is a line for the log.
type Event struct {
	Level   string `json:"level"` // "info", "warn" or "error".
	Message string `json:"message"`
}

// DrainEvents returns the events since the last call. The node keeps the latest 1,024.
func (n *Node) DrainEvents() (events []Event, err error) {
	err = n.call("drain_events", nil, &events)
	return events, err
}

// Instances returns the labels in the catalogue.
func (n *Node) Instances() (labels []string, err error) {
	err = n.call("instances", nil, &labels)
	return labels, err
}

// SetKeyspace says whose an instance is, for the scheme and the report, until the node is closed. It fails with
// ErrBusy if the instance is open. For a label that is not in use, it holds for the next instance of that name,
// or until DropInstance. A checkpoint is its source's.
func (n *Node) SetKeyspace(label string, keyspaceID uint64) error {
	return n.call("set_keyspace", map[string]any{"label": label, "keyspace": keyspaceID}, nil)
}

// DropInstance deletes a closed instance for good.
func (n *Node) DropInstance(label string) error {
	return n.call("drop_instance", label, nil)
}

// PutRecord stores a document of at most 16 MiB, atomically and durably.
// A name is 1 to 64 of a-z, 0-9 and "-".
func (n *Node) PutRecord(name string, content []byte) error {
	return check(C.kaiso_node_put_record(n.handle, view([]byte(name)), view(content)))
}

// Record returns a document, or ErrNotFound.
func (n *Node) Record(name string) ([]byte, error) {
	return take(C.kaiso_node_get_record(n.handle, view([]byte(name))))
}
