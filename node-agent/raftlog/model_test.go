package raftlog_test

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/raftlog"
)

// model is one group as raft's own storage keeps it. It is never compacted.
type model struct {
	*raft.MemoryStorage
	term, vote, commit uint64
	writtenCommit      uint64
	released           uint64
}

type trial struct {
	*rig
	random  *rand.Rand
	models  map[uint64]*model
	pending []<-chan error
}

func TestLogAnswersAsMemoryStorageDoes(t *testing.T) {
	seed, steps := uint64(1), 4000
	if os.Getenv("KAISO_SOAK") != "" {
		seed, steps = rand.Uint64(), 100_000
	}
	if given, err := strconv.ParseUint(os.Getenv("KAISO_SEED"), 10, 64); err == nil {
		seed = given
	}
	t.Logf("KAISO_SEED=%d", seed)
	for _, driver := range []string{"posix", "pmem"} {
		t.Run(driver, func(t *testing.T) {
			tr := &trial{rig: newRig(t, driver, 64*mib, mib), random: rand.New(rand.NewPCG(seed, 0)), models: map[uint64]*model{}}
			for range steps {
				tr.step()
			}
			tr.restart()
		})
	}
}

func (tr *trial) step() {
	// Higher shards are ever more idle.
	shardID := 1 + min(tr.random.Uint64N(8), tr.random.Uint64N(8), tr.random.Uint64N(8))
	m := tr.models[shardID]
	switch roll := tr.random.IntN(1000); {
	case m == nil || roll < 3:
		tr.reset(shardID)
	case roll < 5:
		must(tr.t, tr.Remove(shardID))
		delete(tr.models, shardID)
	case roll < 12:
		tr.restart()
	case roll < 60:
		tr.settle()
		tr.compare(shardID)
	case roll < 80 || (tr.Group(shardID).Room() != nil && roll < 400):
		m.released += tr.random.Uint64N(m.commit - m.released + 1)
		tr.Group(shardID).Release(m.released)
	default:
		tr.append(tr.Group(shardID), m)
	}
}

func (tr *trial) reset(shardID uint64) {
	base := raftlog.Position{Index: 1 + tr.random.Uint64N(1000), Term: 1 + tr.random.Uint64N(5)}
	m := &model{MemoryStorage: raft.NewMemoryStorage(), term: base.Term, commit: base.Index, writtenCommit: base.Index, released: base.Index}
	must(tr.t, m.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &base.Index, Term: &base.Term}}))
	_, err := tr.Reset(shardID, base, hardState(m.term, m.vote, m.commit))
	must(tr.t, err)
	tr.models[shardID] = m
}

func (tr *trial) append(g *raftlog.Group, m *model) {
	end, _ := m.LastIndex()
	elects := tr.random.IntN(10) == 0
	if elects {
		m.term, m.vote = m.term+1, tr.random.Uint64N(4)
		end -= tr.random.Uint64N(end - m.commit + 1)
	}
	var entries []*raftpb.Entry
	for range tr.random.IntN(5) {
		size := tr.random.IntN(3) * tr.random.IntN(1500)
		if tr.random.IntN(400) == 0 {
			size = 100 * kib
		}
		if g.Room() == nil {
			end++
			entries = append(entries, entry(end, m.term, size))
		}
	}
	must(tr.t, m.Append(entries))
	if tr.random.IntN(4) == 0 {
		m.commit += tr.random.Uint64N(end - m.commit + 1)
	}
	if elects || len(entries) > 0 {
		m.writtenCommit = m.commit
	}
	tr.pending = append(tr.pending, start(g, hardState(m.term, m.vote, m.commit), entries...))
}

func (tr *trial) settle() {
	for _, result := range tr.pending {
		must(tr.t, <-result)
	}
	tr.pending = nil
}

func (tr *trial) restart() {
	must(tr.t, tr.reopen())
	tr.settle()
	if got, want := tr.Groups(), slices.Sorted(maps.Keys(tr.models)); !slices.Equal(got, want) {
		tr.t.Fatalf("groups %v, want %v", got, want)
	}
	for _, shardID := range tr.Groups() {
		tr.compare(shardID)
		tr.Group(shardID).Release(tr.models[shardID].released)
	}
}

func (tr *trial) compare(shardID uint64) {
	t, g, m := tr.t, tr.Group(shardID), tr.models[shardID]
	hard := g.HardState()
	if hard.GetTerm() != m.term || hard.GetVote() != m.vote || hard.GetCommit() < m.writtenCommit || hard.GetCommit() > m.commit {
		t.Fatalf("shard %d has %v, want %+v", shardID, hard, m)
	}
	end, _ := m.LastIndex()
	lo := first(g)
	if lo > m.released+1 || last(g) != end {
		t.Fatalf("shard %d holds %d to %d, though it is released through %d and ends at %d", shardID, lo, last(g), m.released, end)
	}
	// The log may drop released entries at any moment.
	dropped := func(index uint64, err error) bool { return errors.Is(err, raft.ErrCompacted) && index < first(g) }
	for i := lo - 1; i <= end+1; i++ {
		got, err := g.Term(i)
		if want, wantErr := m.Term(i); !dropped(i, err) && (got != want || !errors.Is(err, wantErr)) {
			t.Fatalf("shard %d: the term of %d is %d (%v), want %d (%v)", shardID, i, got, err, want, wantErr)
		}
	}
	if _, err := g.Entries(lo-1, lo, 0); !errors.Is(err, raft.ErrCompacted) {
		t.Fatalf("shard %d: reading its base gave %v", shardID, err)
	}
	for limit := uint64(math.MaxUint64); lo <= end; limit = tr.random.Uint64N(8 * kib) {
		got, err := g.Entries(lo, end+1, limit)
		want, _ := m.Entries(lo, end+1, limit)
		if !dropped(lo, err) && !slices.EqualFunc(got, want, func(a, b *raftpb.Entry) bool { return proto.Equal(a, b) }) {
			t.Fatalf("shard %d: %d entries from %d (%v) differ from the %d wanted", shardID, len(got), lo, err, len(want))
		}
		lo += 1 + tr.random.Uint64N(end-lo+1)
	}
}
