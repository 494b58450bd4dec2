package peer

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestUnhurriedMessagesLingerInOrder(t *testing.T) {
	unhurried := func(shardID uint64, bytes int) Message {
		m := withEntry(shardID, make([]byte, bytes))
		m.Unhurried = true
		return m
	}
	for name, c := range map[string]struct {
		second Message
		wait   time.Duration
	}{
		"until the first has waited enough": {unhurried(2, 1), lingerTime},
		"until another is urgent":           {withEntry(2, nil), lingerTime / 2},
		"until they are large":              {unhurried(2, lingerBytes), lingerTime / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o := newOutbox()
				o.setOpen(true)
				o.take(nil)
				for range 2 {
					began := time.Now()
					o.put(unhurried(1, 1))
					time.AfterFunc(lingerTime/2, func() { o.put(c.second) })
					<-o.ready
					taken := o.take(nil)
					if waited := time.Since(began); waited != c.wait || len(taken) != 2 || taken[0].ShardID != 1 {
						t.Fatalf("%d messages left after %s", len(taken), waited)
					}
					o.release(taken)
				}
			})
		})
	}
}
