package agent

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The node's record is a byte that holds grantsFormat, then a kaisov1.Principals.
const grantsRecord, grantsFormat = "grants", 1

// grants is the node's own copy of who may do what, so that no call waits for etcd.
type grants struct {
	node *store.Node
	// table is nil until the node has heard from its cluster.
	table atomic.Pointer[access.Table]
	// inForce and saved are records, and belong to set.
	inForce, saved []byte
}

// loadGrants gives an agent that serves alone an empty table, which leaves only admins' certificates.
func loadGrants(node *store.Node, alone bool) (*grants, error) {
	g, stored := &grants{node: node}, &kaisov1.Principals{}
	record, err := node.Record(grantsRecord)
	switch {
	case errors.Is(err, store.ErrNotFound):
		if !alone {
			return g, nil
		}
	case err != nil:
		return nil, fmt.Errorf("read the node's grants: %w", err)
	case len(record) > 0 && record[0] > grantsFormat:
		return nil, fmt.Errorf("the node's grants have format %d, and this agent reads %d: run a newer kaiso-agent", record[0], grantsFormat)
	case len(record) == 0 || proto.Unmarshal(record[1:], stored) != nil:
		return nil, fmt.Errorf("the node's record %q is damaged", grantsRecord)
	}
	if alone { // No revocation could reach the grants of a cluster that it once had.
		stored.Principals = nil
	}
	g.inForce, g.saved = record, record
	g.table.Store(access.NewTable(stored.Principals))
	return g, nil
}

// set puts principals in force even if they cannot be saved, since a full device must not delay a revocation.
// One caller at a time.
func (g *grants) set(principals []*kaisov1.Principal) error {
	record, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{grantsFormat}, &kaisov1.Principals{Principals: principals})
	if err == nil && !bytes.Equal(record, g.inForce) {
		g.table.Store(access.NewTable(principals))
		g.inForce = record
	}
	if err == nil && !bytes.Equal(record, g.saved) {
		err = g.node.PutRecord(grantsRecord, record)
	}
	if err != nil {
		return fmt.Errorf("the grants are in force, but a restart without etcd would bring older ones back: %w", err)
	}
	g.saved = g.inForce
	return nil
}
