package kaiso_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestAFloodOfCallsCostsAnOverloadedAgentFewRefusals(t *testing.T) {
	var overloaded atomic.Bool
	overloaded.Store(true)
	server := startScripted(t, func(call *kaisov1.Call) *kaisov1.Reply {
		if overloaded.Load() && call.GetPut() != nil {
			return shard.Failure(apierror.Overloaded("quota_calls_per_second", "scripted"))
		}
		return succeed(call)
	})
	keyspace := connectWith(t, kaiso.Config{Endpoints: []string{server.endpoint}, Timeout: 2 * time.Minute})
	var callers sync.WaitGroup
	put := func() {
		if _, err := keyspace.Put(context.Background(), b("k"), nil); err != nil {
			t.Error(err)
		}
	}
	began := time.Now()
	callers.Go(put)
	eventually(t, "a call to be sent again", func() bool { return len(server.received()) > 1 })
	for range 1000 {
		callers.Go(put)
	}

	hurried, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := keyspace.Put(hurried, b("k"), nil)
	wantError(t, err, context.DeadlineExceeded, errors.Is(err, kaiso.ErrMayHaveApplied))
	if e, _ := errors.AsType[*kaiso.Error](err); !errors.Is(err, kaiso.ErrOverloaded) || e.Limit != "quota_calls_per_second" {
		t.Errorf("a call that was held back does not say why: %v", err)
	}
	// Its own timeout may have let two more go.
	if sent, most := len(server.received()), 4+int(time.Since(began)/apierror.LeastPause); sent > most {
		t.Errorf("the agent got %d calls, want at most %d", sent, most)
	}
	must(keyspace.Get(t.Context(), b("reads go on")))

	overloaded.Store(false)
	callers.Wait()
}
