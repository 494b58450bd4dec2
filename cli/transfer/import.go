package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/resume"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/size"
)

// Sink is where an import's records go. One goroutine uses it.
type Sink interface {
	// Put queues a record, and waits while too much is queued. A key comes twice only from
	// a stream, and then its records must take effect in order.
	Put(records.Record) error
	// Flush returns once every record so far is durable, with the totals since the start.
	Flush() (Totals, error)
}

// Import reads records and hands them to a sink.
type Import struct {
	// Read delivers the input from its beginning.
	Read func(records.Sink) error
	// Stream says that Read works only once. Such an import cannot be resumed.
	Stream bool
	Keys   routing.Span
	Sink   Sink
	// FirstWins keeps the first record of a key in place of the last, as a sink does that never overwrites.
	FirstWins bool
	// Rate is in bytes of keys and values a second. 0 is no limit.
	Rate size.Bytes
	// ProgressFile may be nil. Progress is what it held.
	ProgressFile *resume.File
	Progress     resume.Progress
	Messages     io.Writer
}

// importRun is an Import under way.
type importRun struct {
	Import
	ctx      context.Context
	throttle throttle
	repeats  *repeats
	summary  Summary
	// nextRepeat is nil after the last.
	nextRepeat *repeat
	savedAt    time.Time
}

// Run returns a summary also when it fails.
func (i Import) Run(ctx context.Context) (Summary, error) {
	r := &importRun{Import: i, ctx: ctx, throttle: newThrottle(i.Rate), repeats: newRepeats(i.FirstWins)}
	defer r.repeats.close()
	read := r.readTwice
	if i.Stream {
		read = r.readOnce
	}
	err := read()
	stored, sinkErr := i.Sink.Flush()
	return r.end(stored, cmp.Or(sinkErr, err))
}

func (r *importRun) end(stored Totals, err error) (Summary, error) {
	r.summary.Stored += stored.Stored
	r.summary.StoredBytes += stored.StoredBytes
	r.summary.Present += stored.Present
	r.summary.Expired += stored.Expired
	if err != nil {
		return r.summary, fmt.Errorf("the import stopped: %w", err)
	}
	return r.summary, r.ProgressFile.Remove()
}

// readOnce stores every record as it comes, and reports the repeats at the end.
func (r *importRun) readOnce() error {
	only, err := r.survey("importing", r.store)
	for err == nil && r.nextRepeat != nil {
		err = r.reportRepeat(only.bar)
	}
	return err
}

// readTwice checks all of the input before it stores any, and then stores one record for each key.
// So no put that a killed run left on its way can undo one of the resumed run's.
func (r *importRun) readTwice() error {
	first, err := r.survey("checking", func(records.Record) error { return nil })
	if err != nil {
		return fmt.Errorf("%w; nothing was stored", err)
	}
	if r.Progress.Records > 0 && r.Progress.Digest != first.digest.Sum64() {
		return r.ProgressFile.Refuse("the input, or how it is read, has changed")
	}
	r.Progress.Digest, r.summary.Earlier, r.savedAt = first.digest.Sum64(), r.Progress.Records, time.Now()

	second := &pass{keys: r.Keys, quiet: true, bar: terminal.NewProgress(r.Messages, "importing", int64(first.takenBytes))}
	second.take = func(ordinal uint64, record records.Record) error { return r.storeWinner(second.bar, ordinal, record) }
	if err := second.run(r.Read); err != nil {
		return err
	}
	if second.digest.Sum64() != first.digest.Sum64() {
		return errors.Join(errors.New("the input changed while it was read: run the import again once it is complete"), r.ProgressFile.Remove())
	}
	return nil
}

// survey is the first reading, which reports what is wrong with the input and finds its repeats.
func (r *importRun) survey(description string, take func(records.Record) error) (*pass, error) {
	p := &pass{keys: r.Keys, bar: terminal.NewProgress(r.Messages, description, terminal.UnknownTotal)}
	p.take = func(ordinal uint64, record records.Record) error {
		if err := r.repeats.add(ordinal, record); err != nil {
			return err
		}
		return take(record)
	}
	err := p.run(r.Read)
	r.summary.Outside, r.summary.LeftOut = p.outside, p.leftOut
	if err == nil {
		err = r.repeats.find()
	}
	if err == nil {
		r.nextRepeat, err = r.repeats.next()
	}
	return p, err
}

func (r *importRun) storeWinner(bar *terminal.Progress, ordinal uint64, record records.Record) error {
	isDone := ordinal < r.summary.Earlier
	if r.nextRepeat != nil && r.nextRepeat.loser == ordinal {
		if !isDone {
			r.countLoser(record)
		}
		return r.reportRepeat(bar)
	}
	if isDone {
		return nil
	}
	if err := r.store(record); err != nil || r.ProgressFile == nil || time.Since(r.savedAt) < saveEvery {
		return err
	}
	if _, err := r.Sink.Flush(); err != nil {
		return err
	}
	r.Progress.Records, r.savedAt = ordinal+1, time.Now()
	return r.ProgressFile.Save(r.Progress)
}

// countLoser counts a record that is not sent as it would count in a stream.
func (r *importRun) countLoser(record records.Record) {
	if r.FirstWins {
		r.summary.Present++
	} else {
		r.summary.count(record)
	}
}

func (r *importRun) store(record records.Record) error {
	if err := r.throttle.wait(r.ctx, sizeOf(record)); err != nil {
		return err
	}
	return r.Sink.Put(record)
}

func (r *importRun) reportRepeat(bar *terminal.Progress) (err error) {
	outcome := "replaces its value"
	if r.FirstWins {
		outcome = "is passed over"
	}
	found := r.nextRepeat
	report(bar, &r.summary.Repeated, fmt.Sprint("line ", found.line),
		fmt.Sprintf("repeats the key %.100q of line %d, and %s", found.key, found.earlierLine, outcome))
	r.nextRepeat, err = r.repeats.next()
	return err
}
