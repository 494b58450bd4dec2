package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"kaiso.dev/kaiso/cli/disksort"
	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/terminal"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// bulkSortBytes is the memory for sorting a bulk load's records.
const bulkSortBytes = 32 << 20

// RunBulk is like Run, but sorts the records and loads them as table files. It uses no Sink, reads the
// input once, and stores nothing before all of it is checked.
func (i Import) RunBulk(ctx context.Context, keyspace *kaiso.Keyspace, parallel int) (Summary, error) {
	r := &importRun{Import: i, ctx: ctx, throttle: newThrottle(i.Rate), repeats: newRepeats(i.FirstWins)}
	defer r.repeats.close()
	options := kaiso.LoadOptions{IfAbsent: i.FirstWins, Parallel: parallel}
	if copy(options.ID[:], i.Progress.LoadID) == 0 {
		_, _ = rand.Read(options.ID[:]) // It never fails.
	}
	load, err := keyspace.NewLoad(ctx, options)
	if err != nil {
		return Summary{}, err
	}
	err = r.sortAndLoad(load, options.ID[:])
	stored, loadErr := load.Finish()
	return r.end(Totals{Stored: stored.Stored, StoredBytes: stored.StoredBytes, Present: stored.Present}, cmp.Or(loadErr, err))
}

func (r *importRun) sortAndLoad(load *kaiso.Load, loadID []byte) error {
	sorter := disksort.New(bulkSortBytes)
	defer sorter.Close()
	var rank uint64
	var item []byte
	input, err := r.survey("sorting", func(record records.Record) error {
		// The record that wins sorts first.
		if r.FirstWins {
			rank++
		} else {
			rank--
		}
		item = appendSortable(item[:0], load.SortKey(record.Key), rank, record)
		return sorter.Add(item)
	})
	for err == nil && r.nextRepeat != nil {
		err = r.reportRepeat(input.bar)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was stored", err)
	}
	if r.Progress.LoadID != nil && r.Progress.Digest != input.digest.Sum64() {
		return r.ProgressFile.Refuse("the input, or how it is read, has changed")
	}
	// The ID is saved first, so that shards know every chunk that a resumed run sends again.
	r.Progress.LoadID, r.Progress.Digest, r.summary.Earlier = loadID, input.digest.Sum64(), r.Progress.Records
	if err := r.ProgressFile.Save(r.Progress); err != nil {
		return err
	}
	load.Expect(input.takenBytes)
	bar := terminal.NewProgress(r.Messages, "importing", int64(input.takenBytes))
	defer bar.Finish()
	return r.loadSorted(load, sorter, bar)
}

// loadSorted counts its progress in keys.
func (r *importRun) loadSorted(load *kaiso.Load, sorter *disksort.Sorter, bar *terminal.Progress) error {
	var keys uint64
	var lastKey []byte
	for r.savedAt = time.Now(); ; {
		item, err := sorter.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		record := fromSortable(item)
		record.Key = load.KeyOf(record.Key)
		bar.Add(sizeOf(record))
		repeated := bytes.Equal(record.Key, lastKey)
		if lastKey = append(lastKey[:0], record.Key...); !repeated {
			keys++
		}
		switch {
		case keys <= r.summary.Earlier:
		case repeated:
			r.countLoser(record)
		default:
			if err := r.loadOne(load, record); err != nil {
				return err
			}
		}
	}
}

func (r *importRun) loadOne(load *kaiso.Load, record records.Record) error {
	if err := r.throttle.wait(r.ctx, sizeOf(record)); err != nil {
		return err
	}
	err := load.Add(kaiso.Record{Key: record.Key, Value: record.Value, ExpiresAt: record.ExpiresAt})
	if err != nil || r.ProgressFile == nil || time.Since(r.savedAt) < saveEvery {
		return err
	}
	r.Progress.Records, r.savedAt = r.summary.Earlier+load.Totals().Leading, time.Now()
	return r.ProgressFile.Save(r.Progress)
}
