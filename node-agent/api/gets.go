package api

import (
	"context"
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
	id       uint64
	key      []byte
	deadline time.Time
}

// getGroup is a pack's gets for one shard that wait for the same thing.
type getGroup struct {
	getKind
	gets []pendingGet
}

type getKind struct {
	shard *replica.Replica
	// Gets that are not readable wait for a round with the leader, which suits any staleness.
	readable, stale bool
}

var getGroups = sync.Pool{New: func() any { return new(getGroup) }}

func addGet(groups []*getGroup, target *replica.Replica, staleness time.Duration, get pendingGet) []*getGroup {
	kind := getKind{target, target.Readable(staleness), staleness != replica.Linearizable}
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
	p.readers.Add(1)
	group.shard.WhenReadable(staleness, bytes, func(refusal *kaisov1.Error) {
		defer p.readers.Done()
		if refusal == nil {
			refusal = p.confirmed.push(job{bytes, func() { p.getNow(group) }})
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
	target := group.shard
	later := p.answer(group.gets, func(lookup *shard.Lookup) { target.GetNow(lookup, getBytes) })
	for gets := range slices.Chunk(later, slowGetKeys) {
		p.refuseAll(gets, p.lanes[pointRead].push(job{weigh(gets), func() { p.getSlowly(target, gets) }}))
	}
}

func (p *stream) getSlowly(target *replica.Replica, gets []pendingGet) {
	for len(gets) > 0 && p.out.waitBelow(readAheadBytes) {
		if gets = slices.DeleteFunc(gets, p.refuseIfLate); len(gets) == 0 {
			return
		}
		if p.refuseAll(gets, p.gates[pointRead].enter(p.ctx)) {
			return
		}
		gets = p.answer(gets, func(lookup *shard.Lookup) { target.Get(p.ctx, lookup, getBytes) })
		p.gates[pointRead].leave()
		p.out.flush()
	}
}

// answer replies to the gets that read can serve, and returns the others.
func (p *stream) answer(gets []pendingGet, read func(*shard.Lookup)) (later []pendingGet) {
	lookup := takeLookup()
	defer lookups.Put(lookup)
	for _, get := range gets {
		lookup.Add(get.key)
	}
	read(lookup)
	// The outbox encodes each reply at once, so one message serves them all.
	response, found := &kaisov1.GetResponse{}, &kaisov1.Entry{}
	reply := &kaisov1.Reply{Response: &kaisov1.Reply_Get{Get: response}}
	for i, get := range gets {
		switch entry, err := lookup.Entry(i); {
		case err == nil:
			shard.Describe(found, entry)
			response.Entry = found
			p.reply(get.id, reply)
		case errors.Is(err, store.ErrNotFound):
			response.Entry = nil
			p.reply(get.id, reply)
		case errors.Is(err, store.ErrWouldBlock), errors.Is(err, store.ErrBusy):
			later = append(later, get)
		default:
			p.reply(get.id, shard.Failure(shard.ReadError(err)))
		}
	}
	return later
}

// refuseAll answers the gets with a refusal, and reports whether there was one.
func (p *stream) refuseAll(gets []pendingGet, refusal *kaisov1.Error) bool {
	if refusal == nil {
		return false
	}
	for _, get := range gets {
		p.reply(get.id, shard.Failure(refusal))
	}
	return true
}

func (p *stream) refuseIfLate(get pendingGet) bool {
	late := !get.deadline.IsZero() && time.Now().After(get.deadline)
	if late {
		p.reply(get.id, shard.Failure(shard.ReadError(context.DeadlineExceeded)))
	}
	return late
}
