package host

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/store"
)

// Each of the host's records is a byte that holds recordFormat, then a body.
const (
	recordFormat     = 1
	assignmentRecord = "assignment" // A kaisov1.Assignment.
	rosterRecord     = "roster"     // A kaisov1.Roster.
)

func saveRecord(node *store.Node, name string, body proto.Message) error {
	content, err := proto.MarshalOptions{}.MarshalAppend([]byte{recordFormat}, body)
	if err == nil {
		err = node.PutRecord(name, content)
	}
	if err != nil {
		return fmt.Errorf("store the node's record %q: %w", name, err)
	}
	return nil
}

func loadRecord(node *store.Node, name string, body proto.Message) (found bool, err error) {
	content, err := node.Record(name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read the node's record %q: %w", name, err)
	case len(content) > 0 && content[0] != recordFormat:
		return false, fmt.Errorf("the node's record %q has format %d, and this agent reads %d: run a newer kaiso-agent",
			name, content[0], recordFormat)
	case len(content) == 0 || proto.Unmarshal(content[1:], body) != nil:
		return false, fmt.Errorf("the node's record %q is damaged", name)
	}
	return true, nil
}
