package replica

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxApplyJobs = 16
	// A step that failed is tried again after this, then after twice as long, up to the most.
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// applyJob is committed entries, and the proposals that wait for some of them.
type applyJob struct {
	entries   []*raftpb.Entry
	batches   []*batch
	responses []*raftpb.Message
}

// feedApplier hands over what the applier has room for. Raft bounds the bytes of the rest.
func (l *loop) feedApplier() {
	for len(l.unapplied) > 0 {
		select {
		case l.applies <- l.unapplied[0]:
			l.unapplied = slices.Delete(l.unapplied, 0, 1)
		default:
			return
		}
	}
}

// applier applies committed entries in order. It skips none: it waits for a failure to pass, or stops.
type applier struct {
	*Replica
	waiting  []*batch // Of the job in hand.
	failure  error
	gathered bool // Some entries are applied, and not yet stored.
}

// runApplier runs until the loop has closed the queue.
func (r *Replica) runApplier() {
	a := applier{Replica: r}
	r.node.Budget.replicas.Add(1)
	defer r.node.Budget.replicas.Add(-1)
	r.countSessions(int64(r.SessionBytes()))
	defer r.countSessions(0)
	for job := range r.applies {
		a.waiting = job.batches
		for _, entry := range job.entries {
			if a.failure == nil {
				a.failure = a.apply(entry)
			}
		}
		a.failure = cmp.Or(a.failure, a.storeGathered())
		if failure := a.failure; failure != nil {
			r.abandon(a.waiting, r.unavailable(failure))
			r.mail.post(func(l *loop) { l.halted = failure })
			continue
		}
		at := r.Applied()
		r.applied.Store(at.Index)
		r.countSessions(int64(r.SessionBytes()))
		r.mail.post(func(l *loop) {
			l.appliedTo = at
			for _, response := range job.responses {
				l.send(response)
			}
			l.publish()
			l.campaignIfEager()
		})
	}
}

func (a *applier) apply(entry *raftpb.Entry) error {
	if a.ctx.Err() != nil {
		return errStopped
	}
	if len(a.waiting) > 0 && a.waiting[0].Position == positionOf(entry) {
		b := a.waiting[0]
		if err := a.applyWrites(b); err != nil {
			return err
		}
		a.waiting = a.waiting[1:]
		return nil
	}
	command, err := decode(entry)
	if err != nil {
		return fmt.Errorf("entry %d of its log %w", entry.GetIndex(), err)
	}
	if order := command.GetChange(); order != nil {
		if next, child := shard.After(a.Descriptor(), order); next != nil {
			return a.applyChange(positionOf(entry), next, child)
		}
	}
	writes := writesOf(entry, command)
	a.node.Followed.Add(uint64(len(writes.Commands)))
	if len(writes.Commands) > 0 && a.Gather(writes) {
		if a.gathered = true; a.Applied() == writes.Position {
			return nil
		}
	}
	if err = a.applyWrites(&batch{Entry: writes}); err == nil && command.GetScrubId() != 0 {
		a.beginScrub(command.GetScrubId())
	}
	return err
}

func (a *applier) storeGathered() error {
	if !a.gathered {
		return nil
	}
	a.gathered = false
	defer a.compacted.Store(false)
	return a.persist(a.Store)
}

// writesOf gives no commands for an entry of another kind.
func writesOf(entry *raftpb.Entry, command *kaisov1.LogCommand) shard.Entry {
	return shard.Entry{
		Position: positionOf(entry), StampMs: command.StampMs, Commands: command.GetWrites().GetCommands(),
		SessionBytes: command.GetWrites().GetSessionBytes(),
	}
}

func decode(entry *raftpb.Entry) (*kaisov1.LogCommand, error) {
	data := entry.Data
	if len(data) == 0 {
		return &kaisov1.LogCommand{}, nil // Raft's own, such as a new leader's first.
	}
	var errChange error
	if entry.GetType() == raftpb.EntryConfChange {
		var change raftpb.ConfChange
		errChange = proto.Unmarshal(data, &change)
		data = change.Context
	}
	command, err := shard.DecodeLogCommand(data)
	if errChange != nil || err != nil {
		return nil, fmt.Errorf("is %w", store.ErrCorrupt)
	}
	known := command.GetWrites() != nil || command.GetChange().GetStep() != nil || command.GetScrubId() != 0
	for _, write := range command.GetWrites().GetCommands() {
		known = known && shard.Known(write)
	}
	if !known || command.FeatureLevel > features.Supported {
		return nil, fmt.Errorf("holds a command of feature level %d that this agent, of level %d, does not know: run a newer kaiso-agent",
			command.FeatureLevel, features.Supported)
	}
	return command, nil
}

// applyWrites takes each proposal out of the batch as it answers it.
func (a *applier) applyWrites(b *batch) error {
	if err := a.storeGathered(); err != nil {
		return err
	}
	for a.Applied() != b.Position {
		var replies []*kaisov1.Reply
		if err := a.persist(func() (err error) {
			if replies, err = a.Apply(b.Entry); len(replies) > 0 {
				return nil // These go first. The failed read will come up again.
			}
			return err
		}); err != nil {
			return err
		}
		if err := a.persist(a.Store); err != nil {
			return err
		}
		if len(b.proposals) > 0 {
			a.answer(b.proposals[:len(replies)], func(i int) *kaisov1.Reply { return replies[i] })
			b.proposals = b.proposals[len(replies):]
		}
	}
	if len(b.Commands) > 0 {
		a.compacted.Store(false)
	}
	if len(b.proposals) > 0 { // Ticks.
		a.answer(b.proposals, func(int) *kaisov1.Reply { return nil })
	}
	return nil
}

// applyChange makes a new descriptor durable before anyone hears of it. The controller deletes a removed
// replica on that word, and a group that had forgotten the removal could be left without a majority.
func (a *applier) applyChange(at shard.Position, next, child *kaisov1.ShardDescriptor) error {
	if err := a.storeGathered(); err != nil {
		return err
	}
	startChild := func(bool) {}
	if child != nil {
		err := a.persist(func() (err error) {
			startChild, err = a.node.Host.CreateChild(a.Shard, child)
			return err
		})
		if err != nil {
			return err
		}
	}
	a.Change(at, next)
	startChild(a.Leader() == a.node.ID)
	a.node.Host.Reroute()
	for _, step := range []func() error{a.Store, a.Flush} {
		if err := a.persist(step); err != nil {
			return err
		}
	}
	a.durable.Store(next)
	a.logger.Info("changed", "epoch", next.Epoch, "members", len(next.Members), "child", child.GetShardId())
	a.mail.post(func(l *loop) { l.changeMembers(next) })
	a.node.Host.Notify()
	return nil
}

// persist repeats a step until it works, or the replica stops. Nobody waits for it meanwhile.
func (a *applier) persist(step func() error) error {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := step()
		if err == nil {
			if pause > firstRetry {
				a.stall.Store(nil)
				a.logger.Info("the replica applies writes again")
				a.node.Host.Notify()
			}
			return nil
		}
		if before := a.stall.Swap(&err); before == nil || levelOf(err) > levelOf(*before) {
			a.logger.Log(a.ctx, levelOf(err), "the replica cannot apply writes", "error", err)
			a.node.Host.Notify()
			a.Wake()
		}
		a.abandon(a.waiting, a.unavailable(err))
		select {
		case <-time.After(pause):
		case <-a.ctx.Done():
			return errStopped
		}
	}
}

// levelOf keeps errors in the log for what an operator must look at.
func levelOf(stall error) slog.Level {
	if errors.Is(stall, ErrHostBusy) {
		return slog.LevelWarn
	}
	return slog.LevelError
}
