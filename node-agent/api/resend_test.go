package api

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func writeID(client int, sequence, lowest uint64) *kaisov1.WriteId {
	return &kaisov1.WriteId{ClientId: fmt.Appendf(nil, "%016d", client), Sequence: sequence, LowestUnanswered: lowest}
}

func resent(id *kaisov1.WriteId, after time.Duration) *kaisov1.WriteId {
	id.ResentAfter = durationpb.New(after)
	return id
}

func (r *rig) count(id *kaisov1.WriteId) (int64, error) {
	response, err := r.Increment(r.ctx, &kaisov1.IncrementRequest{Key: k, Delta: 1, WriteId: id})
	return response.GetValue(), err
}

func TestResendAppliesOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	guarded := &kaisov1.PutRequest{Key: []byte("guarded"), Condition: exists(true), WriteId: writeID(1, 3, 1)}
	r.equal(must(r.count(writeID(1, 2, 1))), 1)
	r.equal(must(r.count(writeID(1, 1, 1))), 2)
	r.equal(must(r.count(writeID(2, 1, 1))), 3)
	r.refused("CONDITION_FAILED", errorOf(r.Put(r.ctx, guarded)))
	r.put("", "guarded", "present", nil)
	for range 2 {
		r.equal(must(r.count(resent(writeID(1, 2, 1), time.Second))), 1)
		r.equal(must(r.count(writeID(1, 1, 1))), 2)
		r.refused("CONDITION_FAILED", errorOf(r.Put(r.ctx, guarded)))
		r.refused("INVALID_REQUEST", errorOf(r.count(guarded.WriteId)))
		r.restart()
	}

	r.equal(must(r.count(writeID(1, 4, 2))), 4)
	r.restart()
	r.equal(r.refused("SESSION_EXPIRED", errorOf(r.count(writeID(1, 1, 1)))).Outcome, "OUTCOME_MAY_HAVE_APPLIED")
	r.equal(must(r.count(writeID(1, 2, 1))), 1)
	r.equal(r.value("k"), "4")
}

func TestResendAfterTheSessionExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ok(errorOf(r.count(writeID(1, 1, 1))))
	r.advance(11 * time.Minute)
	r.refused("SESSION_EXPIRED", errorOf(r.count(resent(writeID(1, 1, 1), 11*time.Minute))))
	r.advance(time.Minute)
	// The client's new session must not vouch for the writes of its old one.
	r.equal(must(r.count(resent(writeID(1, 2, 1), time.Second))), 2)
	r.restart()
	r.refused("SESSION_EXPIRED", errorOf(r.count(resent(writeID(1, 1, 1), 12*time.Minute))))
	r.equal(r.value("k"), "2")
}

func TestResendAfterTheClockLeaptForward(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ok(errorOf(r.count(writeID(1, 1, 1))))
	r.advance(time.Hour)
	for range 2 {
		r.refused("SESSION_EXPIRED", errorOf(r.count(resent(writeID(1, 1, 1), time.Second))))
		r.restart()
	}
	r.equal(must(r.count(writeID(1, 2, 2))), 2)
}

func TestSessionsAreBoundedInNumber(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var calls []*kaisov1.Call
	for client := range 10_001 {
		calls = append(calls, incrementCall(writeID(client, 1, 1)))
	}
	for some := range slices.Chunk(calls, limits.PackCalls) {
		r.pack(some...)
	}
	r.restart()
	r.refused("SESSION_EXPIRED", errorOf(r.count(resent(writeID(0, 1, 1), time.Second))))
	r.equal(must(r.count(resent(writeID(1, 1, 1), time.Second))), 2)
}
