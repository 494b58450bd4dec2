package shard

import (
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// groupBytes ends a group of commands, so that the first of a long queue are answered early.
const groupBytes = 4 << 20

// Command is all that the state machine learns of a write. The same commands on the same
// state give the same replies and the same state, on any machine and in any grouping.
type Command struct {
	// StampMs is the leader's clock, in Unix milliseconds. Propose sets it.
	StampMs int64
	// Call is a Put, Delete, Increment, Touch, Batch or DeleteRange. Nil only advances the time.
	Call *kaisov1.Call
	// WriteID is the call's, or nil.
	WriteID *kaisov1.WriteId
	// DefaultTTLMs is the keyspace's. 0 means never.
	DefaultTTLMs int64
	// Deletion is what a DeleteRange comes to in this shard.
	Deletion *kaisov1.RangeDeletion
}

// counters only grow.
type counters struct {
	version     uint64 // The latest given to a key.
	timeMs      int64  // The shard's time: the greatest stamp applied.
	forgottenMs int64  // No forgotten write is later than this.
}

// machine evaluates commands. It reads no clock.
type machine struct {
	counters
	instance *store.Instance
	sessions *sessions
	keys     view
	writes   store.Writes // Of the group in progress.
}

// apply evaluates the first commands, and makes their effects and the shard's state durable
// together. It returns a reply for each command that it took, which is at least one if there
// are any. After an error, the machine must resume before it applies more.
func (m *machine) apply(commands []*Command) ([]*kaisov1.Reply, error) {
	steps := make([][]*kaisov1.Write, len(commands))
	for i, command := range commands {
		steps[i] = Steps(command.Call)
	}
	m.keys.prefetch(steps)
	defer m.keys.reset()

	timeBefore := m.timeMs
	replies := make([]*kaisov1.Reply, 0, len(commands))
	for i, command := range commands {
		if m.writes.Bytes() >= groupBytes {
			break
		}
		stepMs := max(command.StampMs-m.timeMs, 0)
		m.timeMs += stepMs
		m.sessions.expire(stepMs)
		replies = append(replies, m.applyOnce(command, steps[i]))
	}
	if m.writes.Len() == 0 && m.timeMs == timeBefore {
		return replies, nil
	}
	return replies, m.commit()
}

func (m *machine) commit() error {
	saveCounters(&m.writes, m.counters)
	err := m.instance.Apply(&m.writes, m.timeMs)
	if m.writes.Bytes() > groupBytes/4 {
		m.writes = store.Writes{} // Hundreds of shards cannot each keep a large buffer.
	}
	m.writes.Reset()
	return err
}

// resume recovers from a failed apply, whose writes may or may not be there. It keeps the
// counters, so that no version is used twice. Storing them shows that writes work again and
// settles the failed group's fate, which the sessions then learn from the store.
func (m *machine) resume() error {
	if err := m.commit(); err != nil {
		return err
	}
	return m.loadSessions()
}

func (m *machine) applyOnce(command *Command, steps []*kaisov1.Write) *kaisov1.Reply {
	if command.Call == nil {
		return nil
	}
	if command.WriteID != nil {
		if reply := m.sessions.recall(command.WriteID, callKind(command.Call)); reply != nil {
			return reply
		}
	}
	reply, err := m.evaluate(command, steps)
	if err != nil {
		return Failure(ReadError(err)) // Not remembered: a resend may fare better.
	}
	if command.WriteID != nil {
		if err := m.sessions.remember(command.WriteID, callKind(command.Call), reply); err != nil {
			unknown := apierror.New(kaisov1.ErrorCode_ERROR_CODE_INTERNAL, "keep the write's result: %v", err)
			unknown.Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
			return Failure(unknown)
		}
	}
	return reply
}

// evaluate adds a command's effects to the group. An error means that a read failed.
func (m *machine) evaluate(command *Command, steps []*kaisov1.Write) (*kaisov1.Reply, error) {
	if deletion := command.Deletion; deletion != nil {
		for _, key := range deletion.Keys {
			m.writes.Delete(store.Data, key)
			m.keys.swap(key, cell{known: true})
		}
		if !deletion.Listed {
			m.writes.DeleteRange(store.Data, deletion.Start, deletion.End)
			m.keys.deleteSpan(routing.Span{Start: deletion.Start, End: deletion.End})
		}
		return &kaisov1.Reply{Response: &kaisov1.Reply_DeleteRange{
			DeleteRange: &kaisov1.DeleteRangeResponse{Resume: deletion.Resume},
		}}, nil
	}
	t := transaction{keys: &m.keys, counters: m.counters, defaultTTLMs: command.DefaultTTLMs}
	results := make([]*kaisov1.WriteResult, len(steps))
	for i, step := range steps {
		result, refusal, err := t.run(step)
		if err != nil || refusal != nil {
			t.rollBack()
			if refusal != nil && command.Call.GetBatch() != nil {
				refusal.BatchIndex = new(uint32(i))
			}
			return Failure(refusal), err
		}
		results[i] = result
	}
	m.version = t.version
	t.addTo(&m.writes)
	return success(command.Call, results), nil
}

// Steps returns a call's writes of single keys, in order.
func Steps(call *kaisov1.Call) []*kaisov1.Write {
	switch request := call.GetRequest().(type) {
	case *kaisov1.Call_Put:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Put{Put: request.Put}}}
	case *kaisov1.Call_Delete:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Delete{Delete: request.Delete}}}
	case *kaisov1.Call_Increment:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Increment{Increment: request.Increment}}}
	case *kaisov1.Call_Touch:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Touch{Touch: request.Touch}}}
	default:
		return call.GetBatch().GetWrites()
	}
}

func success(call *kaisov1.Call, results []*kaisov1.WriteResult) *kaisov1.Reply {
	reply, first := &kaisov1.Reply{}, results[0]
	switch call.Request.(type) {
	case *kaisov1.Call_Put:
		reply.Response = &kaisov1.Reply_Put{Put: &kaisov1.PutResponse{Version: first.Version}}
	case *kaisov1.Call_Delete:
		reply.Response = &kaisov1.Reply_Delete{Delete: &kaisov1.DeleteResponse{}}
	case *kaisov1.Call_Increment:
		reply.Response = &kaisov1.Reply_Increment{Increment: &kaisov1.IncrementResponse{Value: first.Counter, Version: first.Version}}
	case *kaisov1.Call_Touch:
		reply.Response = &kaisov1.Reply_Touch{Touch: &kaisov1.TouchResponse{Found: first.Version != 0, Version: first.Version}}
	default:
		reply.Response = &kaisov1.Reply_Batch{Batch: &kaisov1.BatchResponse{Results: results}}
	}
	return reply
}

var requestField = (&kaisov1.Call{}).ProtoReflect().Descriptor().Oneofs().ByName("request")

// callKind is the number of the call's field, which is stable enough to store.
func callKind(call *kaisov1.Call) byte {
	return byte(call.ProtoReflect().WhichOneof(requestField).Number())
}
