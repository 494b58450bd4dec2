package shard

import (
	"slices"
	"sync"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// groupBytes ends a group of commands, since small requests can have large effects.
	groupBytes = 4 << 20
	// gatherBytes ends a group of entries. The engine would map fresh memory for each batch of 128 KiB.
	gatherBytes = 64 << 10
)

// spareWrites lends buffers, since hundreds of shards cannot each keep one.
var spareWrites = sync.Pool{New: func() any { return new(store.Writes) }}

// Position is the place of an entry in the shard's log.
type Position struct{ Index, Term uint64 }

// Entry is all that the state machine learns of some writes. The same entries on the same
// state give the same replies and the same state, on any machine.
type Entry struct {
	Position
	StampMs  int64 // The leader's clock, in Unix milliseconds.
	Commands []*kaisov1.WriteCommand
	// SessionBytes, unless 0, is what the sessions are cut to after the commands.
	SessionBytes uint64
}

// counters only grow.
type counters struct {
	version     uint64 // The latest given to a key.
	timeMs      int64  // The shard's time: the greatest stamp applied.
	forgottenMs int64  // No forgotten write is later than this.
}

// progress is how much of the log the state holds.
type progress struct {
	applied Position
	// begun counts the commands of the next entry that are applied too.
	begun uint32
}

// machine evaluates commands. It reads no clock.
type machine struct {
	counters
	progress
	instance   *store.Instance
	descriptor *kaisov1.ShardDescriptor
	sessions   *sessions
	keys       view
	writes     store.Writes // Evaluated, and not yet stored.
	gathered   bool         // The writes lack the sessions and the counters that go with them.
	ingesting  bool         // The writes are a chunk's.
	loadBytes  uint64       // That chunk's expected_bytes.
	written    bool         // writtenKey is known to be set.
}

// evaluate goes on with an entry, for one group of commands, and returns their replies.
// An error says that a read failed: no other outcome would be the same on every replica.
func (m *machine) evaluate(entry Entry) (replies []*kaisov1.Reply, err error) {
	if m.writes.Len() == 0 {
		m.writes = *spareWrites.Get().(*store.Writes)
	}
	commands := entry.Commands[m.begun:]
	steps := make([][]*kaisov1.Write, len(commands))
	for i, command := range commands {
		steps[i] = Steps(command.Call)
	}
	m.keys.prefetch(steps)
	defer m.keys.reset()

	stepMs := max(entry.StampMs-m.timeMs, 0)
	m.timeMs += stepMs
	m.sessions.expire(stepMs)
	replies = make([]*kaisov1.Reply, 0, len(commands))
	for i, command := range commands {
		if i > 0 && (m.writes.Bytes() >= groupBytes || m.ingesting || command.Call.GetIngest() != nil) {
			return replies, nil
		}
		reply, err := m.applyOnce(command, steps[i])
		if err != nil {
			return replies, err
		}
		replies = append(replies, reply)
		m.begun++
	}
	m.sessions.trim(entry.SessionBytes)
	m.progress = progress{applied: entry.Position}
	return replies, nil
}

// readsStore reports whether a command must see the writes before it in the engine.
func readsStore(command *kaisov1.WriteCommand) bool {
	return command.Call.GetIngest() != nil || slices.ContainsFunc(Steps(command.Call), readsKey)
}

// store writes what has been evaluated, together with the state. It may be called again after a failure.
func (m *machine) store() error {
	if m.gathered {
		m.gathered = false
		m.sessions.save()
		m.saveCounters()
	}
	if err := m.write(); err != nil {
		return err
	}
	if used := m.writes; used.Bytes() <= groupBytes {
		used.Reset()
		spareWrites.Put(&used)
	}
	m.writes = store.Writes{}
	return nil
}

func (m *machine) applyOnce(command *kaisov1.WriteCommand, steps []*kaisov1.Write) (*kaisov1.Reply, error) {
	if request := command.Call.GetIngest(); request != nil {
		return m.ingest(request, command.DefaultTtlMs)
	}
	if !m.holds(command, steps) {
		return Failure(moved(m.descriptor)), nil
	}
	id, kind := identify(command.Call)
	if id == nil {
		return m.run(command, steps)
	}
	if reply := m.sessions.recall(id, kind); reply != nil {
		return reply, nil
	}
	if command.SwappedMs != 0 && m.sessions.mayPrecede(id, command.SwappedMs) {
		return sessionExpired(), nil // The keyspace that had the name then may have applied it.
	}
	reply, err := m.run(command, steps)
	if err == nil {
		m.sessions.remember(id, kind, reply)
	}
	return reply, err
}

// holds reports whether a command still lies in the shard, which may have split since it was routed.
func (m *machine) holds(command *kaisov1.WriteCommand, steps []*kaisov1.Write) bool {
	bounds := SpanOf(m.descriptor)
	if deletion := command.Deletion; deletion != nil {
		return covers(bounds, routing.Span{Start: deletion.Start, End: deletion.End})
	}
	return !slices.ContainsFunc(steps, func(step *kaisov1.Write) bool { return !bounds.Contains(StepOf(step).GetKey()) })
}

func (m *machine) deleteRange(deletion *kaisov1.RangeDeletion) *kaisov1.Reply {
	for _, key := range deletion.Keys {
		m.writes.Delete(store.Data, key)
		m.keys.swap(key, cell{known: true})
	}
	if !deletion.Listed {
		m.writes.DeleteRange(store.Data, deletion.Start, deletion.End)
		m.keys.deleteSpan(routing.Span{Start: deletion.Start, End: deletion.End})
	}
	return &kaisov1.Reply{Response: &kaisov1.Reply_DeleteRange{DeleteRange: &kaisov1.DeleteRangeResponse{Resume: deletion.Resume}}}
}

// run adds a command's effects to the group. An error means that a read failed.
func (m *machine) run(command *kaisov1.WriteCommand, steps []*kaisov1.Write) (*kaisov1.Reply, error) {
	m.noteWritten()
	if command.Deletion != nil {
		return m.deleteRange(command.Deletion), nil
	}
	t := transaction{keys: &m.keys, counters: m.counters, defaultTTLMs: command.DefaultTtlMs}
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
