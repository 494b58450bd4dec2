// Package target adapts Kaiso's engine, and its Go SDK, to the runner.
package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/scratch"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

// Engine is a storage node in this process. Its instances hold equal key ranges, as shards would.
type Engine struct {
	Node      *store.Node
	instances []*store.Instance
	bounds    [][]byte // The first key of each instance but the first.
}

// Tier describes a folder as `kaiso dev` does: the pmem driver takes one that is in
// memory, or is named "pmem".
func Tier(name, path string, capacityBytes uint64) store.Tier {
	tier := store.Tier{Name: name, Devices: []store.Device{{Path: path, CapacityBytes: capacityBytes}}}
	if tier.AllowVolatile = scratch.InMemory(path); tier.AllowVolatile || name == "pmem" {
		tier.Driver = "pmem"
	}
	return tier
}

// OpenEngine opens or creates a node for a data set of so many records.
func OpenEngine(config store.Config, kind store.Engine, instances int, records uint64) (*Engine, error) {
	node, err := store.Open(config)
	if err != nil {
		return nil, err
	}
	engine := &Engine{Node: node}
	for index := range uint64(instances) {
		instance, err := node.OpenOrCreateInstance(fmt.Sprintf("loadgen-%d", index), kind)
		if err != nil {
			engine.Close()
			return nil, err
		}
		engine.instances = append(engine.instances, instance)
		if index > 0 {
			engine.bounds = append(engine.bounds, workload.SlotKey(records*index/uint64(instances)).Append(nil))
		}
	}
	return engine, nil
}

// Close releases the node. No session may be in a call.
func (e *Engine) Close() {
	for _, instance := range e.instances {
		instance.Close()
	}
	e.Node.Close()
}

// Flush writes all memtables to table files.
func (e *Engine) Flush() error { return e.each((*store.Instance).Flush) }

// WaitForCompactions returns once no instance has a flush or a compaction running or due.
func (e *Engine) WaitForCompactions() error { return e.each((*store.Instance).WaitForCompactions) }

// CompactRange merges the tables that hold the keys [start, end).
func (e *Engine) CompactRange(start, end []byte) error {
	return e.each(func(instance *store.Instance) error { return instance.CompactRange(start, end) })
}

func (e *Engine) each(action func(*store.Instance) error) error {
	for _, instance := range e.instances {
		if err := action(instance); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) indexOf(key []byte) int {
	index, onBound := slices.BinarySearchFunc(e.bounds, key, bytes.Compare)
	if onBound {
		index++
	}
	return index
}

// InProcess implements runner.Store.
func (*Engine) InProcess() bool { return true }

// Session implements runner.Store, with a runner.BatchSession.
func (e *Engine) Session() runner.Session {
	return &engineSession{
		engine: e,
		header: store.Header{Version: 1, WrittenAtMs: time.Now().UnixMilli()},
		staged: make([]store.Writes, len(e.instances)),
	}
}

type engineSession struct {
	unchecked int // Writes since it last asked for a refusal.
	engine    *Engine
	header    store.Header
	reads     store.Reads
	page      store.Page
	staged    []store.Writes // By instance.
}

func (s *engineSession) Get(_ context.Context, key []byte) ([]byte, bool, error) {
	s.reads.Reset()
	s.reads.Add(store.Data, key)
	if err := s.engine.instances[s.engine.indexOf(key)].Get(&s.reads); err != nil {
		return nil, false, err
	}
	entry, err := s.reads.Result(0)
	if errors.Is(err, store.ErrNotFound) {
		return nil, false, nil
	}
	return entry.Value, err == nil, err
}

func (s *engineSession) Put(_ context.Context, key, value []byte) error {
	s.Stage(key, value)
	return s.Commit()
}

func (s *engineSession) Stage(key, value []byte) {
	s.staged[s.engine.indexOf(key)].Put(store.Data, key, value, s.header)
}

func (s *engineSession) Commit() error {
	for index := range s.staged {
		if writes := &s.staged[index]; writes.Len() > 0 {
			if err := s.apply(s.engine.instances[index], writes); err != nil {
				return err
			}
			writes.Reset()
		}
	}
	return nil
}

// apply waits while the overflow is full, as a client that is refused does.
func (s *engineSession) apply(instance *store.Instance, writes *store.Writes) error {
	const writesBetweenLooks = 64 // Each is a call into C.
	if s.unchecked += writes.Len(); s.unchecked >= writesBetweenLooks {
		s.unchecked = 0
		for errors.Is(instance.Refusal(), store.ErrBusy) {
			time.Sleep(5 * time.Millisecond)
		}
	}
	return instance.Apply(writes, s.header.WrittenAtMs)
}

func (s *engineSession) Scan(_ context.Context, start, end []byte, limit int, visit func(key, value []byte) error) error {
	for _, instance := range s.engine.instances[s.engine.indexOf(start):] {
		if err := instance.Scan(store.Range{Start: start, End: end, MaxEntries: limit}, &s.page); err != nil {
			return err
		}
		for index := range s.page.Len() {
			entry := s.page.Entry(index)
			if err := visit(entry.Key, entry.Value); err != nil {
				return err
			}
		}
		if limit -= s.page.Len(); limit == 0 {
			break
		}
	}
	return nil
}
