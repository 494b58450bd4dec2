package replica

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	defaultScrubRate = 16 << 20
	scrubBurstBytes  = 256 << 10
)

// ScrubPace holds all of a node's scrubs to one rate.
type ScrubPace struct {
	limiter *rate.Limiter
	read    atomic.Uint64
}

// NewScrubPace takes the default for 0.
func NewScrubPace(bytesPerSecond uint64) *ScrubPace {
	return &ScrubPace{limiter: rate.NewLimiter(rate.Limit(cmp.Or(bytesPerSecond, defaultScrubRate)), scrubBurstBytes)}
}

// ReadBytes is all that scrubs have read.
func (p *ScrubPace) ReadBytes() uint64 { return p.read.Load() }

func (p *ScrubPace) pay(ctx context.Context, bytes int) error {
	for p.read.Add(uint64(bytes)); bytes > 0; bytes -= scrubBurstBytes {
		if err := p.limiter.WaitN(ctx, min(bytes, scrubBurstBytes)); err != nil {
			return err
		}
	}
	return nil
}

// scrubs is a replica's state of scrubbing.
type scrubs struct {
	report atomic.Pointer[kaisov1.ScrubReport]
	// cancel belongs to the applier, and the last proposal to the loop.
	cancel                   context.CancelFunc
	proposedID, proposedTerm uint64
}

// Scrub puts a scrub in the log, if this replica leads and it is not there yet. It never blocks, and may have to be repeated.
func (r *Replica) Scrub(id uint64) {
	r.mail.post(func(l *loop) {
		s := &l.scrubs
		l.advance()
		if s.report.Load().GetScrubId() == id || s.proposedID == id && s.proposedTerm == l.term || !l.serving() || !l.mayPropose() || l.makeRoom() != nil {
			return
		}
		data, err := proto.Marshal(&kaisov1.LogCommand{FeatureLevel: features.First, Kind: &kaisov1.LogCommand_ScrubId{ScrubId: id}})
		if err == nil && l.raft.Propose(data) == nil {
			s.proposedID, s.proposedTerm = id, l.term
			l.rouse()
			l.advance()
		}
	})
}

// beginScrub pins the shard at the entry just applied, and checks it while later ones are.
func (a *applier) beginScrub(id uint64) {
	s := &a.scrubs
	if s.report.Load().GetScrubId() == id {
		return // A new leader has proposed it again.
	}
	if s.cancel != nil {
		s.cancel()
	}
	ctx, cancel := context.WithCancel(a.ctx)
	begun := &kaisov1.ScrubReport{ScrubId: id, Index: a.Applied().Index}
	s.cancel = cancel
	s.report.Store(begun)
	a.node.Host.Notify()
	finishPin := a.BeginPin()
	a.workers.Go(func() {
		defer cancel()
		done := &kaisov1.ScrubReport{ScrubId: id, Index: begun.Index, Done: true}
		pinned, err := finishPin()
		if err == nil {
			done.Digest, done.Keys, err = a.check(ctx, pinned)
		}
		// A device that fails as a whole is no fault of the replica's.
		if errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrIO) && a.node.Host.Health().Problem == "" {
			a.logger.Error("a scrub has found the replica damaged", "error", err)
			done.Damage = err.Error()
		} else if err != nil {
			done = nil // The controller orders another.
		}
		s.report.CompareAndSwap(begun, done)
		a.node.Host.Notify()
	})
}

func (r *Replica) check(ctx context.Context, pinned *shard.Pinned) (digest []byte, keys uint64, err error) {
	defer pinned.Close()
	pace := func(bytes int) error { return r.node.ScrubPace.pay(ctx, bytes) }
	// So that a restart does not replay the scrub. A replica that cannot flush says so as it applies.
	_ = r.Flush()
	if digest, keys, err = pinned.Digest(pace); err != nil {
		return nil, 0, err
	}
	pinned.Close()
	if err := r.Verify(pace); err != nil {
		return nil, 0, err
	}
	return digest, keys, nil
}

// reportForRepair adds what the controller needs in order to mend the shard.
func (r *Replica) reportForRepair(report *kaisov1.ShardReport, leader string) {
	report.Scrub = r.scrubs.report.Load()
	if report.Damage = report.Scrub.GetDamage(); report.Damage == "" {
		if damage := r.Damaged(); damage != nil {
			report.Damage = damage.Error()
		}
	}
	if leader == "" || leader != r.node.ID && !r.node.Peers.State(leader).Up {
		report.LogEnd = &kaisov1.LogEnd{}
		report.LogEnd.Index, _ = r.log.LastIndex() // Both are kept in memory.
		report.LogEnd.Term, _ = r.log.Term(report.LogEnd.Index)
	}
}
