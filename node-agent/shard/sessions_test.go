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
