package shard

import (
	"container/list"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestSessionsAreBoundedInSizeAndNeverApplyWhatTheyForgot(t *testing.T) {
	table := &sessions{counters: &counters{timeMs: sessionTTLMs * 2}, writes: &store.Writes{}, byClient: map[clientID]*list.Element{}}
	resend := func(client int, sequence uint64) *kaisov1.WriteId {
		return &kaisov1.WriteId{ClientId: fmt.Appendf(nil, "%016d", client), Sequence: sequence, ResentAfter: &durationpb.Duration{}}
	}
	large := Failure(&kaisov1.Error{Code: kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED, Message: strings.Repeat("x", 1<<20)})
	for client := range 12 {
		for sequence := range uint64(5) {
			table.writes.Reset()
			table.remember(resend(client, sequence+1), 0, large)
		}
	}
	if table.bytes > maxResultBytes {
		t.Errorf("the sessions hold %d bytes", table.bytes)
	}
	for _, c := range []struct {
		id   *kaisov1.WriteId
		want kaisov1.ErrorCode
	}{
		{resend(0, 5), kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED},
		{resend(11, 2), kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED},
		{resend(11, 3), kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED},
	} {
		if got := table.recall(c.id, 0).GetError().GetCode(); got != c.want {
			t.Errorf("%v got %v, want %v", c.id, got, c.want)
		}
	}
}

func TestTrimSparesASessionWhoseFirstAttemptMayStillArrive(t *testing.T) {
	table := &sessions{counters: &counters{timeMs: sessionTTLMs * 2}, writes: &store.Writes{}, byClient: map[clientID]*list.Element{}}
	first := &kaisov1.WriteId{ClientId: make([]byte, len(clientID{})), Sequence: 1}
	table.remember(&kaisov1.WriteId{ClientId: first.ClientId, Sequence: 1, ResentAfter: &durationpb.Duration{}}, 0, &kaisov1.Reply{})
	table.counters.timeMs += transitMs - 1
	if table.trim(1); table.recall(first, 0) == nil {
		t.Error("the first attempt would apply after the second")
	}
	table.counters.timeMs++
	if table.trim(1); table.memory() != 0 {
		t.Error("the session outlasts the time in transit")
	}
}
