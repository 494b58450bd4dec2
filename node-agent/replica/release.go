package replica

import (
	"math"
)

// Unpin lets the commit log cut the replica's entries up to an index, after a flush if need be. It never blocks.
func (r *Replica) Unpin(index uint64) {
	if r.flushing.Swap(true) {
		return
	}
	// Through the loop, so that no goroutine starts after Stop.
	r.mail.post(func(l *loop) {
		applied := l.appliedTo.Index // Raft may still read the entries after it, whatever the engine holds.
		r.workers.Go(func() {
			defer r.flushing.Store(false)
			if err := r.release(index, applied); err != nil && r.ctx.Err() == nil {
				r.logger.Debug("cannot release the log", "error", err)
			}
		})
	})
}

// makeRoom says why the log has no room for the replica just now, and then asks for a flush.
func (r *Replica) makeRoom() error {
	err := r.log.Room()
	if err != nil {
		r.Unpin(math.MaxUint64)
	}
	return err
}

// release flushes if `wanted` needs that, and releases what is flushed, up to `most`.
func (r *Replica) release(wanted, most uint64) error {
	if hold := r.hold.Load(); hold != 0 && r.log.Room() == nil {
		most = min(most, hold)
	}
	flushed, err := r.Flushed()
	if err == nil && flushed < min(wanted, most) {
		select {
		case r.node.Flushes <- struct{}{}:
		case <-r.ctx.Done():
			return nil
		}
		err = r.Flush()
		<-r.node.Flushes
		if err == nil {
			flushed, err = r.Flushed()
		}
	}
	if err != nil {
		return err
	}
	if r.log.Release(min(flushed, most)); r.log.Room() == nil {
		r.mail.poke()
	}
	return nil
}
