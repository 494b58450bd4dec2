package shard

import (
	"cmp"
	"container/list"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// These bounds decide replies, so replicas must agree on them: they belong to stateFormat.
const (
	sessionTTLMs    = 10 * 60 * 1000
	maxSessions     = 10_000
	maxSessionBytes = 4 << 20  // Past it, a session forgets its lowest sequences.
	maxResultBytes  = 32 << 20 // Of all sessions. Past it, the longest idle one is forgotten.
	resultOverhead  = 64
	sessionOverhead = 512
	// transitMs allows for the time between a client measuring resent_after and the stamp.
	transitMs = 30_000
	// leapMs is longer than the time between two ticks, unless the clock is set or the agent is down.
	leapMs = 2 * 60 * 1000
)

type clientID [limits.ClientIDBytes]byte

// session is what a shard knows of one client.
type session struct {
	client clientID
	// floor is the lowest sequence that may still be applied.
	floor uint64
	// horizonMs is the shard's forgottenMs when the session began. A write from before then
	// may belong to an earlier session of the same client.
	horizonMs int64
	usedMs    int64
	use       uint64   // Orders the sessions by their last write, so that a reload finds the same order.
	results   []result // By rising sequence, from the floor on.
	bytes     int
	sessionRecords
}

type result struct {
	sequence uint64
	kind     byte
	reply    []byte
}

func (r result) size() int { return len(r.reply) + resultOverhead }

func (s *session) find(sequence uint64) (int, bool) {
	return slices.BinarySearchFunc(s.results, sequence, func(r result, sequence uint64) int {
		return cmp.Compare(r.sequence, sequence)
	})
}

// sessions makes writes apply once. Its changes are in the group's writes after save.
type sessions struct {
	counters *counters
	writes   *store.Writes
	byClient map[clientID]*list.Element
	byUse    list.List // Of *session, the longest idle first.
	uses     uint64
	unsaved  []*session
	bytes    int
}

func (t *sessions) get(client clientID) *session {
	if element := t.byClient[client]; element != nil {
		return element.Value.(*session)
	}
	return nil
}

// recall returns the reply to a write that must not be applied now, or nil.
func (t *sessions) recall(id *kaisov1.WriteId, kind byte) *kaisov1.Reply {
	horizonMs := max(t.counters.forgottenMs, t.counters.timeMs-sessionTTLMs)
	if s := t.get(clientID(id.ClientId)); s != nil {
		if at, found := s.find(id.Sequence); found {
			return s.results[at].replay(kind)
		}
		if id.Sequence < s.floor {
			return sessionExpired()
		}
		horizonMs = s.horizonMs
	}
	if t.mayPrecede(id, horizonMs) {
		return sessionExpired()
	}
	return nil
}

// mayPrecede reports whether a write is a resend whose first attempt may have been made by a time.
func (t *sessions) mayPrecede(id *kaisov1.WriteId, timeMs int64) bool {
	return id.ResentAfter != nil && t.counters.timeMs-Milliseconds(id.ResentAfter)-transitMs <= timeMs
}

func (r result) replay(kind byte) *kaisov1.Reply {
	if kind != r.kind {
		return Failure(apierror.Invalid("sequence %d was used for another kind of call: give each write its own", r.sequence))
	}
	reply := &kaisov1.Reply{}
	if proto.Unmarshal(r.reply, reply) != nil {
		return sessionExpired()
	}
	return reply
}

func sessionExpired() *kaisov1.Reply {
	e := apierror.New(kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED,
		"the shard no longer knows whether an earlier attempt of this write was applied: read the key to find out")
	e.Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
	return Failure(e)
}

// remember keeps the reply to a write that recall let through.
func (t *sessions) remember(id *kaisov1.WriteId, kind byte, reply *kaisov1.Reply) {
	r := result{id.Sequence, kind, encodeReply(reply)}
	s := t.use(clientID(id.ClientId), t.counters.forgottenMs)
	t.uses++
	s.usedMs, s.use = t.counters.timeMs, t.uses
	t.add(s, r)
	t.raiseFloor(s, id.LowestUnanswered)
	for s.bytes > maxSessionBytes && len(s.results) > 1 {
		t.raiseFloor(s, s.results[0].sequence+1)
	}
	t.note(s, r)
	for t.byUse.Len() > maxSessions || t.bytes > maxResultBytes {
		t.forgetIdlest()
	}
}

// use returns a client's session, which it begins if need be, and makes it the latest used.
func (t *sessions) use(client clientID, horizonMs int64) *session {
	element := t.byClient[client]
	if element == nil {
		element = t.byUse.PushBack(&session{client: client, horizonMs: horizonMs})
		t.byClient[client] = element
	}
	t.byUse.MoveToBack(element)
	return element.Value.(*session)
}

func (t *sessions) add(s *session, r result) {
	at, _ := s.find(r.sequence)
	s.results = slices.Insert(s.results, at, r)
	s.bytes += r.size()
	t.bytes += r.size()
}

func (t *sessions) raiseFloor(s *session, floor uint64) {
	for s.floor = max(s.floor, floor); len(s.results) > 0 && s.results[0].sequence < s.floor; s.results = s.results[1:] {
		s.bytes -= s.results[0].size()
		t.bytes -= s.results[0].size()
		s.results[0] = result{}
	}
}

// expire forgets the sessions that have been idle for too long by the shard's time,
// which has just advanced by stepMs.
func (t *sessions) expire(stepMs int64) {
	if stepMs > leapMs && t.byUse.Len() > 0 {
		// A client's resent_after does not leap, so its earlier writes would pass for later ones.
		t.counters.forgottenMs = t.counters.timeMs
	}
	for t.idleFor(sessionTTLMs) {
		t.forgetIdlest()
	}
}

// idleFor reports whether any session has been idle for so long.
func (t *sessions) idleFor(ms int64) bool {
	return t.byUse.Len() > 0 && t.byUse.Front().Value.(*session).usedMs <= t.counters.timeMs-ms
}

// memory is about what the sessions take.
func (t *sessions) memory() int { return t.bytes + t.byUse.Len()*sessionOverhead }

// trim forgets the longest idle sessions until the rest fit. 0 sets no bound. It spares those
// used within transitMs: a write's first attempt may still be on its way, and would apply again.
func (t *sessions) trim(bytes uint64) {
	for bytes > 0 && uint64(t.memory()) > bytes && t.idleFor(transitMs) {
		t.forgetIdlest()
	}
}

func (t *sessions) forgetIdlest() {
	s := t.byUse.Remove(t.byUse.Front()).(*session)
	delete(t.byClient, s.client)
	t.bytes -= s.bytes
	t.erase(s)
	t.counters.forgottenMs = max(t.counters.forgottenMs, s.usedMs)
}
