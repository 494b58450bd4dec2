package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
)

// Replicas are tested in groups, in package host.

func TestASnapshotKeepsVotesAndEntriesThatMayHaveBeenAcknowledged(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	node, err := store.Open(store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{{
		Name: "disk", AllowVolatile: true, Devices: []store.Device{{Path: t.TempDir(), CapacityBytes: 1 << 30}},
	}}})
	check(err)
	defer node.Close()
	log, err := raftlog.Open(node, raftlog.Options{Log: slog.New(slog.DiscardHandler)})
	check(err)
	defer log.Close()

	// Each time, the log holds entries 11 and 12 of term 3, and a vote for replica 2 in term 5.
	for snapshot, want := range map[shard.Position]string{
		{Index: 11, Term: 3}: "term 5, vote 2, last 12",
		{Index: 11, Term: 4}: "term 5, vote 2, last 11",
		{Index: 20, Term: 5}: "term 5, vote 2, last 20",
		{Index: 20, Term: 6}: "term 6, vote 0, last 20",
		{Index: 9, Term: 3}:  "lost",
	} {
		group, err := log.Reset(1, raftlog.Position{Index: 10, Term: 3}, &raftpb.HardState{Term: new(uint64(5)), Vote: new(uint64(2))})
		check(err)
		group.Append(nil, []*raftpb.Entry{{Index: new(uint64(11)), Term: new(uint64(3))}, {Index: new(uint64(12)), Term: new(uint64(3))}}, func(error) {})
		got := "lost"
		if group, err = matchLog(t.Context(), log, 1, snapshot); !errors.Is(err, store.ErrCorrupt) {
			check(err)
			last, _ := group.LastIndex()
			got = fmt.Sprintf("term %d, vote %d, last %d", group.HardState().GetTerm(), group.HardState().GetVote(), last)
		}
		if got != want {
			t.Errorf("after a snapshot at %v: got %s, want %s", snapshot, got, want)
		}
	}
}
