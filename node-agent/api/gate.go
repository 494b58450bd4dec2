package api

import (
	"context"
	"sync/atomic"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// readClass keeps reads of unlike cost from waiting for each other.
type readClass int

const (
	pointRead readClass = iota // Gets that need a slow device.
	shortRead                  // Scans and MultiGets of up to shortReadKeys keys.
	bulkRead
	readClasses
)

const (
	shortReadKeys   = 128
	maxWaitingReads = 4096 // For each class.
)

// readBounds limits the reads in progress. Each takes a thread while it is in the storage
// library, and memory for its reply.
var readBounds = [readClasses]struct{ perNode, perStream int }{
	pointRead: {32, 16},
	shortRead: {16, 8},
	bulkRead:  {4, 2},
}

// priority is that of a client's reads of this class.
func (c readClass) priority(client *admission.Client) admission.Priority {
	if c == bulkRead {
		return admission.Low
	}
	return client.Priority
}

// gate bounds the node's reads of one class.
type gate struct {
	slots   chan struct{}
	waiting atomic.Int32
}

func newGate(slots int) *gate { return &gate{slots: make(chan struct{}, slots)} }

// enter waits for a slot, which the caller must leave unless it was refused.
func (g *gate) enter(ctx context.Context) *kaisov1.Error {
	if err := ctx.Err(); err != nil {
		return shard.ReadError(err)
	}
	defer g.waiting.Add(-1)
	if g.waiting.Add(1) > maxWaitingReads {
		return apierror.Overloaded("node_read_queue", "%d reads already wait on this node: send fewer at once", maxWaitingReads)
	}
	select {
	case g.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return shard.ReadError(ctx.Err())
	}
}

func (g *gate) leave() { <-g.slots }
