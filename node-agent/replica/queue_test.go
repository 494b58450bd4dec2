package replica

import (
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/admission"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestWritesPassBulkAndLowPriorityOnesUntilThoseHaveYieldedLongEnough(t *testing.T) {
	l := &loop{Replica: &Replica{node: &Node{Budget: NewBudget(0, 0)}}}
	// Capitals are of low priority, and "#" is large.
	arrive := func(names string) {
		for _, name := range names {
			p := &Proposal{Command: kaisov1.WriteCommand{Call: &kaisov1.Call{Id: uint64(name)}}}
			if name == '#' {
				p.bytes = bulkWriteBytes
			} else if name < 'a' {
				p.Priority = admission.Low
			}
			if refusal := l.enqueue(p); refusal != nil {
				t.Fatal(refusal)
			}
			if p.yieldsUntil != 0 {
				p.yieldsUntil += 1000 * int64(yieldFor) // However slow the machine.
			}
		}
		l.queueWrites(l.mail.swap(mail{}).proposals)
	}
	arrive("aA")
	arrive("#bB")
	l.queue[2].yieldsUntil = 1 // A's time is up.
	arrive("cd")
	var order strings.Builder
	for _, p := range l.queue {
		order.WriteRune(rune(p.Command.Call.Id))
	}
	if order.String() != "abAcd#B" {
		t.Errorf("the order is %s", &order)
	}
}
