// Package shard is the state of one replica: a deterministic machine over one storage instance,
// and the reads of it. It knows nothing of Raft, and trusts its caller to have checked each request.
package shard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Origin is where every shard's log begins, whether it was founded or split off.
var Origin = Position{Index: 1, Term: 1}

// Clock is what reads need in order to decide that a key has expired.
type Clock interface {
	NowMs() int64
	// Tick returns nil once the shard's time has reached nowMs.
	Tick(ctx context.Context, nowMs int64) error
}

// Shard is one replica's keys and state. Applied, SessionBytes, Apply, Gather, Change and Store belong to one writer, who
// must stop before Close. All other methods are safe for concurrent use, also after Close.
//
// Durability: nothing is durable before a flush. A flush keeps data and state from the same moment.
type Shard struct {
	machine *machine
	clock   Clock

	timeMs     atomic.Int64 // As far as reads can see.
	descriptor atomic.Pointer[kaisov1.ShardDescriptor]
	damage     atomic.Pointer[error]

	open     sync.RWMutex
	instance *store.Instance // Nil once closed.
}

// Found makes a new instance an empty shard, durably.
func Found(instance *store.Instance, descriptor *kaisov1.ShardDescriptor) error {
	return (&machine{instance: instance, counters: counters{version: descriptor.FirstVersion}}).begin(descriptor)
}

// Inherit makes a checkpoint of a shard the child of a split, durably. The child keeps its
// parent's version counter, time and sessions.
func Inherit(checkpoint *store.Instance, child *kaisov1.ShardDescriptor) error {
	m, err := loadMachine(checkpoint)
	if err != nil {
		return err
	}
	return m.begin(child)
}

func (m *machine) begin(descriptor *kaisov1.ShardDescriptor) error {
	m.progress = progress{applied: Origin}
	m.saveDescriptor(descriptor)
	m.saveCounters()
	if err := m.store(); err != nil {
		return err
	}
	return m.instance.Flush()
}

// Open loads a shard. It takes over the instance, which it closes if it fails.
func Open(instance *store.Instance) (*Shard, error) {
	m, err := loadMachine(instance)
	if err != nil {
		instance.Close()
		return nil, err
	}
	s := &Shard{machine: m, instance: instance}
	s.timeMs.Store(m.timeMs)
	s.descriptor.Store(m.descriptor)
	return s, nil
}

// SetClock must be called before the first read.
func (s *Shard) SetClock(clock Clock) { s.clock = clock }

// Close waits for the reads in progress, and closes the instance.
func (s *Shard) Close() {
	s.open.Lock()
	defer s.open.Unlock()
	s.instance.Close()
	s.instance = nil
}

// use keeps the instance open during a call. It never waits for Close, which may wait for a hung device.
func (s *Shard) use(call func(*store.Instance) error) error {
	if !s.open.TryRLock() {
		return errClosed
	}
	defer s.open.RUnlock()
	if s.instance == nil {
		return errClosed
	}
	return s.noteDamage(call(s.instance))
}

// Descriptor returns the range and members, which the caller must not change.
func (s *Shard) Descriptor() *kaisov1.ShardDescriptor { return s.descriptor.Load() }

// TimeMs is the shard's time: the greatest stamp applied.
func (s *Shard) TimeMs() int64 { return s.timeMs.Load() }

// Applied is the last entry that has been applied whole.
func (s *Shard) Applied() Position { return s.machine.applied }

// SessionBytes is about the memory that the clients' sessions take.
func (s *Shard) SessionBytes() int { return s.machine.sessions.memory() }

// Apply goes on with the entry after Applied, and may stop before its end. It returns the replies
// to the commands that it took, which hold once Store has succeeded. An error says that the
// next command could not read a key, and must be tried again.
func (s *Shard) Apply(entry Entry) ([]*kaisov1.Reply, error) {
	replies, err := s.machine.evaluate(entry)
	if err == nil || len(replies) > 0 {
		s.machine.sessions.save()
		s.machine.saveCounters()
	}
	return replies, err
}

// Gather is Apply for an entry whose replies nobody waits for, and like it may stop before the end. It may follow another
// Gather with no Store between, and then both share one write to the engine. It declines an entry that reads the
// engine, and any once enough is gathered. Store must come before any other change.
func (s *Shard) Gather(entry Entry) (taken bool) {
	m := s.machine
	if m.writes.Bytes() >= gatherBytes || slices.ContainsFunc(entry.Commands, readsStore) {
		return false
	}
	_, _ = m.evaluate(entry) // Only a read can fail.
	m.gathered = true
	return true
}

// Change applies the entry after Applied, which gives the shard a new range or new members.
// Reads follow the new range at once. Store must follow.
func (s *Shard) Change(at Position, next *kaisov1.ShardDescriptor) {
	s.descriptor.Store(next)
	s.machine.progress = progress{applied: at}
	s.machine.saveDescriptor(next)
	s.machine.saveCounters()
}

// Store shows readers what has been applied. After a failure, it must succeed before more is applied.
func (s *Shard) Store() error {
	if err := s.machine.store(); err != nil {
		return err
	}
	s.timeMs.Store(s.machine.timeMs)
	return nil
}

// Refusal says why no more values should enter the shard's log for now, or is nil.
func (s *Shard) Refusal() error { return s.use((*store.Instance).Refusal) }

// Flush makes all that has been stored durable.
func (s *Shard) Flush() error { return s.use((*store.Instance).Flush) }

// Compact drops the bytes of deleted, overwritten and expired keys. Close waits for it.
func (s *Shard) Compact() error { return s.use((*store.Instance).Compact) }

// Flushed returns the index up to which a crash would leave the log applied.
func (s *Shard) Flushed() (index uint64, err error) {
	reads := store.Reads{Flushed: true}
	reads.Add(store.State, []byte(countersKey))
	if err := s.use(func(instance *store.Instance) error { return instance.Get(&reads) }); err != nil {
		return 0, err
	}
	entry, err := reads.Result(0)
	if err != nil {
		return 0, err
	}
	_, flushed, err := parseCounters(entry.Value)
	return flushed.applied.Index, err
}

// Checkpoint creates a closed instance that shares the shard's files.
func (s *Shard) Checkpoint(label string) error {
	return s.use(func(instance *store.Instance) error { return instance.Checkpoint(label) })
}

// Export lends a way to export the shard's files, for as long as send runs.
func (s *Shard) Export(send func(export func() (*store.Export, error)) error) error {
	return s.use(func(instance *store.Instance) error { return send(instance.Export) })
}

// Damage returns the error of a key that the command would have to read, if that key is damaged.
func (s *Shard) Damage(command *kaisov1.WriteCommand) error {
	if request := command.Call.GetIngest(); request != nil {
		return s.chunkDamage(request)
	}
	read := map[string]bool{} // A batch may name one large value thousands of times.
	for _, step := range Steps(command.Call) {
		if !readsKey(step) || read[string(StepOf(step).GetKey())] {
			continue
		}
		read[string(StepOf(step).GetKey())] = true
		err := s.use(func(instance *store.Instance) error {
			_, err := readOne(instance, store.Data, StepOf(step).GetKey())
			return err
		})
		if errors.Is(err, store.ErrCorrupt) {
			return err
		}
	}
	return nil
}
