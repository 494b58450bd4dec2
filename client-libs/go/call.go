package kaiso

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/operation"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// bulkBytes is the size of request above which a call takes the bulk lane.
const bulkBytes = 32 << 10

// budget is the time that an operation has, and what it has met so far.
type budget struct {
	ctx      context.Context
	deadline time.Time
	// defaultDeadline says that ctx will not end at the deadline.
	defaultDeadline bool

	failures    int
	lastFailure *Error
	// lastAgent had the latest attempt. It is also the refuser if another agent may do better.
	lastAgent, refuser *agent
	// hurried says that the latest attempt followed a redirect without a pause.
	hurried bool
	// departures counts the attempts that were given up for lack of an answer.
	departures     int
	mayHaveApplied bool

	observation
}

// call is one request on its way through routing, attempts and backoff. Calls are pooled.
type call struct {
	budget
	keyspace *Keyspace
	at       position
	// anyReplica is set for a read that need not go to the leader.
	anyReplica bool

	kind protowire.Number
	// request is encoded once, without its keyspace, route and write ID. Being a copy,
	// it leaves the caller's slices free whenever the call returns.
	request  []byte
	response proto.Message
	isWrite  bool
	// sequence is set when a write is sent, and kept for as long as it may have been applied.
	sequence  uint64
	firstSent time.Time

	// These belong to the lane during an attempt, which ends with one send on done.
	id          uint64
	waitedTicks int
	sent        bool
	suffix      []byte
	done        chan *Error

	// Get is the hottest call, so its messages are pooled too.
	getRequest  kaisov1.GetRequest
	getResponse kaisov1.GetResponse
	getEntry    kaisov1.Entry
}

var callPool = sync.Pool{New: func() any { return &call{done: make(chan *Error, 1)} }}

func (k *Keyspace) newBudget(ctx context.Context) budget {
	if deadline, ok := ctx.Deadline(); ok {
		return budget{ctx: ctx, deadline: deadline}
	}
	return budget{ctx: ctx, deadline: time.Now().Add(k.client.config.Timeout), defaultDeadline: true}
}

func (k *Keyspace) newCall(b budget) *call {
	c := callPool.Get().(*call)
	c.budget, c.keyspace = b, k
	return c
}

func (c *call) release() {
	c.endSequence()
	if cap(c.request) > 2*bulkBytes {
		c.request = nil
	}
	*c = call{request: c.request[:0], done: c.done}
	callPool.Put(c)
}

func (c *call) prepare(kind protowire.Number, request, response proto.Message) {
	// Encoding fails only on a string that is not UTF-8, and no string is set.
	c.request, _ = proto.MarshalOptions{}.MarshalAppend(c.request[:0], request)
	c.kind, c.response = kind, response
}

func (c *call) isBulk() bool {
	return len(c.request) > bulkBytes || c.kind == kindScan || c.kind == kindMultiGet ||
		c.kind == kindBatch || c.kind == kindDeleteRange || c.kind == kindIngest
}

func (c *call) endSequence() {
	if c.sequence != 0 {
		c.keyspace.client.session.end(c.sequence)
		c.sequence = 0
	}
}

// run makes attempts on the shard at a position until one succeeds or the call must fail.
func (c *call) run(at position) (err error) {
	c.at = at
	c.begin(operation.Kind(c.kind - kindGet))
	defer func() { c.end(err) }()
	for {
		routes, failure := c.routes()
		var target *shard
		if failure == nil {
			target, failure = routes.shardAt(at)
		}
		if failure == nil {
			failure = c.attempt(target)
		}
		if failure == nil {
			return nil
		}
		if err := c.prepareRetry(failure, routes, target); err != nil {
			return err
		}
	}
}

func (c *call) attempt(target *shard) *Error {
	if err := c.ctx.Err(); err != nil {
		return c.interrupted(err, "before the call was sent")
	}
	brake := target.brakeOf(c)
	if failure := brake.wait(c); failure != nil {
		return failure
	}
	if c.lastAgent != nil {
		c.counts.retries.Add(1)
	}
	if c.anyReplica {
		c.lastAgent = target.replicaAfter(c.lastAgent)
	} else {
		c.lastAgent = target.pickAgent(c.refuser)
	}
	c.suffix = target.requestSuffix
	lane := c.lastAgent.small
	if c.isBulk() {
		lane = c.lastAgent.bulk
	}
	failure := lane.exchange(c)
	brake.note(c.keyspace.client.lifetime, failure)
	if failure == nil && !c.anyReplica && target.leader.Load() != c.lastAgent {
		target.leader.Store(c.lastAgent)
	}
	if failure != nil && failure.mayHaveApplied && c.isWrite {
		c.mayHaveApplied = true
	}
	if !c.mayHaveApplied {
		// A refused write comes again as a new one, so that its backoff does not make shards
		// keep the results of all later writes.
		c.endSequence()
	}
	return failure
}
