package api

import (
	"errors"
	"slices"
	"sync"
	"time"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// getBytes bounds the values of one crossing into the storage library.
	getBytes = 1 << 20
	// slowGetKeys bounds the keys that wait for a slow device together, and so for each other.
	slowGetKeys = 16
)

type pendingGet struct {
	ticket
	key  []byte
	term term
}

// getGroup is a pack's gets for one shard that wait for the same thing.
type getGroup struct {
	getKind
	gets []pendingGet
}

type getKind struct {
	source
	// Gets that are not readable wait for a round with the leader, which suits any staleness.
	readable, stale bool
}

var getGroups = sync.Pool{New: func() any { return new(getGroup) }}

func addGet(groups []*getGroup, from source, staleness time.Duration, get pendingGet) []*getGroup {
	kind := getKind{from, from.shard.Readable(staleness), staleness != replica.Linearizable}
	at := slices.IndexFunc(groups, func(g *getGroup) bool { return g.getKind == kind })
	if at < 0 {
		group := getGroups.Get().(*getGroup)
		group.getKind, group.gets = kind, group.gets[:0]
		at, groups = len(groups), append(groups, group)
	}
	groups[at].gets = append(groups[at].gets, get)
	return groups
}

func weigh(gets []pendingGet) (bytes int) {
	for _, get := range gets {
		bytes += len(get.key) + callOverhead
	}
	return bytes
}

// startGets answers a group at once if its replica may be read, or else once it may.
func (p *stream) startGets(group *getGroup) {
	if group.readable {
		p.getNow(group)
		return
	}
	staleness, bytes := replica.Linearizable, weigh(group.gets)
	if group.stale {
		staleness = time.Nanosecond
	}
	if !p.client.Reads.Take(bytes, p.client.Priority) {
		p.refuseAll(group.gets, readsFull(p.client.Reads))
		return
	}
	p.readers.Add(1)
	asked := time.Now()
	group.shard.WhenReadable(staleness, bytes, func(refusal *kaisov1.Error) {
		defer p.readers.Done()
		for _, get := range group.gets {
			get.traced.waited(asked)
		}
		if p.client.Reads.Give(bytes); refusal == nil {
			refusal = p.confirmed.push(job{bytes, func() {
				group.gets = p.dropLate(group.gets)
				p.getNow(group)
			}})
		}
		if refusal != nil {
			p.refuseAll(group.gets, refusal)
			p.out.flush()
		}
	})
}

// getNow answers the gets that need no slow device, and queues the others.
func (p *stream) getNow(group *getGroup) {
	defer getGroups.Put(group)
	from, later := group.source, group.gets
	if len(later) > 0 && p.out.smallBytes.Load() < readAheadBytes {
		later = p.answer(from, later, func(lookup *shard.Lookup) { from.shard.GetNow(lookup, getBytes) })
	} else {
		later = slices.Clone(later)
	}
	for gets := range slices.Chunk(later, slowGetKeys) {
		p.refuseAll(gets, p.lanes[pointRead].push(job{weigh(gets), func() { p.getSlowly(from, gets) }}))
	}
}

func (p *stream) getSlowly(from source, gets []pendingGet) {
	gate := p.gate(pointRead, p.client)
	for len(gets) > 0 && p.out.waitBelow(readAheadBytes) {
		if p.refuseAll(gets, gate.enter(p.ctx)) {
			return
		}
		if gets = p.dropLate(gets); len(gets) > 0 {
			gets = p.answer(from, gets, func(lookup *shard.Lookup) { from.shard.Get(p.ctx, lookup, getBytes) })
		}
		gate.leave()
		p.out.flush()
	}
}

// answer replies to the gets that read can serve, and returns the others.
func (p *stream) answer(from source, gets []pendingGet, read func(*shard.Lookup)) (later []pendingGet) {
	if p.refuseAll(gets, from.meter.Recheck(0)) {
		return nil
	}
	lookup := takeLookup()
	defer lookups.Put(lookup)
	var began time.Time
	for _, get := range gets {
		lookup.Add(get.key)
		if get.traced != nil {
			began = time.Now()
		}
	}
	read(lookup)
	// The outbox encodes each reply at once, so one message serves them all.
	response, found := &kaisov1.GetResponse{}, &kaisov1.Entry{}
	reply := &kaisov1.Reply{Response: &kaisov1.Reply_Get{Get: response}}
	room, sent := p.client.Messages.Room(p.client.Priority), 0
	for i, get := range gets {
		entry, err := lookup.Entry(i)
		if get.traced != nil && !mustWait(err) {
			get.traced.lookedUp(began, from.shard, lookup, i, i+1)
		}
		switch {
		case err == nil && sent+len(entry.Value) > room && p.out.unsent() >= readAheadBytes:
			later = append(later, get) // Its own stream will make room.
		case err == nil && sent+len(entry.Value) > room:
			p.reply(get.ticket, shard.Failure(p.client.MessagesFull()))
		case err == nil:
			sent += len(entry.Value)
			shard.Describe(found, entry)
			response.Entry = found
			p.reply(get.ticket, reply)
		case errors.Is(err, store.ErrNotFound):
			response.Entry = nil
			p.reply(get.ticket, reply)
		case mustWait(err):
			later = append(later, get)
		default:
			p.reply(get.ticket, shard.Failure(shard.ReadError(err)))
		}
	}
	from.meter.Charge(sent)
	return later
}

func mustWait(err error) bool {
	return errors.Is(err, store.ErrWouldBlock) || errors.Is(err, store.ErrBusy)
}

// refuseAll answers the gets with a refusal, and reports whether there was one.
func (p *stream) refuseAll(gets []pendingGet, refusal *kaisov1.Error) bool {
	if refusal == nil {
		return false
	}
	for _, get := range gets {
		p.reply(get.ticket, shard.Failure(refusal))
	}
	return true
}

// dropLate refuses the gets whose turn has come too late, and returns the others.
func (p *stream) dropLate(gets []pendingGet) []pendingGet {
	now := time.Now()
	return slices.DeleteFunc(gets, func(get pendingGet) bool {
		refusal := get.term.check(now)
		if refusal != nil {
			p.reply(get.ticket, shard.Failure(refusal))
		}
		return refusal != nil
	})
}
