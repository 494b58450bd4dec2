package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const absent = "<absent>"

// current is a staleness that makes a follower ask its leader first.
const current = time.Nanosecond

func put(key, value string) *kaisov1.Call {
	return &kaisov1.Call{Request: &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Key: []byte(key), Value: []byte(value), WriteId: newWriteID()}}}
}

func fleeting(key string, ttl time.Duration) *kaisov1.Call {
	call := put(key, "fleeting")
	call.GetPut().Expiry = &kaisov1.Expiry{Kind: &kaisov1.Expiry_Ttl{Ttl: durationpb.New(ttl)}}
	return call
}

func increment(key string) *kaisov1.Call {
	return &kaisov1.Call{Request: &kaisov1.Call_Increment{Increment: &kaisov1.IncrementRequest{Key: []byte(key), Delta: 1, WriteId: newWriteID()}}}
}

func newWriteID() *kaisov1.WriteId {
	return &kaisov1.WriteId{ClientId: []byte(rand.Text()[:16]), Sequence: 1}
}

func codeOf(e *kaisov1.Error) string { return strings.TrimPrefix(e.GetCode().String(), "ERROR_CODE_") }

func (n *node) replicaFor(key []byte) (*replica.Replica, *kaisov1.Error) {
	keyspace, refusal := n.Keyspace("", nil)
	if refusal != nil {
		return nil, refusal
	}
	return keyspace.ShardOf(key, nil)
}

func propose(r *replica.Replica, call *kaisov1.Call) <-chan *kaisov1.Reply {
	done := make(chan *kaisov1.Reply, 1)
	r.Propose(&replica.Proposal{Command: kaisov1.WriteCommand{Call: call}, Done: func(reply *kaisov1.Reply) { done <- reply }})
	return done
}

func (n *node) try(call *kaisov1.Call) *kaisov1.Reply {
	r, refusal := n.replicaFor(shard.StepOf(shard.Steps(call)[0]).GetKey())
	if refusal != nil {
		return shard.Failure(refusal)
	}
	return <-propose(r, call)
}

// write sends a call to each of these nodes, or else of all, until one decides it.
func (c *cluster) write(call *kaisov1.Call, among ...*node) (reply *kaisov1.Reply) {
	c.Helper()
	if among == nil {
		among = c.running()
	}
	c.eventually("a write", func() bool {
		for _, n := range among {
			if reply = n.try(call); reply.GetError().GetRetry() <= kaisov1.Retry_RETRY_NEVER {
				return true
			}
		}
		return false
	})
	return reply
}

// overflowLog writes enough under a prefix to make each node cut its log several times.
func (c *cluster) overflowLog(prefix string, among ...*node) {
	c.Helper()
	value := strings.Repeat("v", 64<<10)
	for i := range 4 * testLogBytes / len(value) {
		c.equal(c.write(put(fmt.Sprintf("%s%03d", prefix, i), value), among...).GetError(), nil)
	}
}

// read returns a value, or the code of a refusal.
func (n *node) read(key string, staleness time.Duration) string {
	r, refusal := n.replicaFor([]byte(key))
	if refusal == nil {
		refusal = r.AwaitReadable(n.c.within(), staleness)
	}
	if refusal != nil {
		return codeOf(refusal)
	}
	return n.c.lookUp(r, key)
}

func (c *cluster) lookUp(r *replica.Replica, key string) string {
	var lookup shard.Lookup
	lookup.Add([]byte(key))
	r.Get(c.within(), &lookup, 1<<30)
	switch entry, err := lookup.Entry(0); {
	case errors.Is(err, store.ErrNotFound):
		return absent
	case err != nil:
		return codeOf(shard.ReadError(err))
	default:
		return string(entry.Value)
	}
}

// value returns the first answer from the node's own replica that is no refusal.
func (n *node) value(key string) (value string) {
	n.c.Helper()
	n.c.eventually(fmt.Sprint("a read of ", key, " on ", n.name), func() bool {
		value = n.read(key, current)
		return value != "NOT_LEADER" && value != "UNAVAILABLE" && value != "WRONG_SHARD"
	})
	return value
}

// first is the node's replica of shard 1.
func (n *node) first() *replica.Replica { return n.table.Load().slots[1].replica }
