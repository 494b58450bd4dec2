package dashboard

import (
	"fmt"
	"testing"

	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestRangeHeatsAreTheMostReadOfThoseThatMayBeSeen(t *testing.T) {
	load := func(id uint64, reads float64, heat ...uint32) *kaisov1.KeyspaceWorkload {
		return &kaisov1.KeyspaceWorkload{KeyspaceId: id, Levels: []*kaisov1.LevelWorkload{{ReadsPerSecond: reads}, {ReadsPerSecond: 1}}, RangeHeat: heat}
	}
	keyspaces := []overview.Keyspace{{ID: 1, Name: "calm"}, {ID: 2, Name: "busy"}, {ID: 3, Name: "secret"}, {ID: 4, Name: "unread"}}
	loads := []*kaisov1.KeyspaceWorkload{load(1, 4, 250, 750), load(2, 9, 1000, 0), load(3, 99, 500, 500), load(4, 0), load(5, 99, 500, 500)}
	got := fmt.Sprint(rangeHeats(keyspaces, loads, func(id uint64) bool { return id != 3 }))
	if want := "[{busy 10 [1 0]} {calm 5 [0.25 0.75]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
