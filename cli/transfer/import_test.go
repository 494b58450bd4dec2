package transfer_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/resume"
	"kaiso.dev/kaiso/cli/transfer"
	"kaiso.dev/kaiso/internal/size"
)

var errCrash = errors.New("crash")

// store is a Sink that loses what was not flushed when it crashes.
type store struct {
	firstWins       bool
	crashAt, puts   int
	queued          []records.Record
	durable, offers map[string]string
	totals          transfer.Totals
}

func newStore(firstWins bool) *store {
	return &store{firstWins: firstWins, durable: map[string]string{}, offers: map[string]string{}}
}

func (s *store) Put(record records.Record) error {
	if s.puts++; s.puts == s.crashAt {
		s.queued = nil
		return errCrash
	}
	s.queued = append(s.queued, record)
	s.offers[string(record.Key)+string(record.Value)] = ""
	return nil
}

func (s *store) Flush() (transfer.Totals, error) {
	for _, record := range s.queued {
		if _, present := s.durable[string(record.Key)]; present && s.firstWins {
			s.totals.Present++
			continue
		}
		s.durable[string(record.Key)] = string(record.Value)
		s.totals.Stored++
		s.totals.StoredBytes += uint64(len(record.Key) + len(record.Value))
	}
	s.queued = nil
	return s.totals, nil
}

// rows has 30 records of 20 keys. At its rate, progress is saved after every fourth put or so.
func rows(to *store) transfer.Import {
	table := "id,row\n"
	for row := range 30 {
		table += fmt.Sprintf("%d,%d\n", row*7%20, row)
	}
	return transfer.Import{Read: reader(&table), Sink: to, FirstWins: to.firstWins, Rate: 80, Messages: io.Discard}
}

func reader(table *string) func(records.Sink) error {
	return func(sink records.Sink) error {
		return records.ReadText(strings.NewReader(*table), "-", records.Options{KeyField: "id"}, sink)
	}
}

func resumed(t *testing.T, job transfer.Import, path string) (summary transfer.Summary, err error) {
	if job.ProgressFile, job.Progress, err = resume.Open(path, resume.Job{}); err != nil {
		t.Fatal(err)
	}
	return job.Run(t.Context())
}

func TestFilesStreamsAndResumesKeepTheSameRecordOfAKey(t *testing.T) {
	for firstWins, want := range map[bool]string{false: `{"id":"7","row":"21"}`, true: `{"id":"7","row":"1"}`} {
		synctest.Test(t, func(t *testing.T) {
			whole := newStore(firstWins)
			run := func(to *store, stream bool) string {
				var messages strings.Builder
				job := rows(to)
				job.Stream, job.Messages = stream, &messages
				summary, err := job.Run(t.Context())
				return fmt.Sprint(&messages, summary, err, to.durable)
			}
			file, stream := run(whole, false), run(newStore(firstWins), true)
			if file != stream || whole.durable["7"] != want || !strings.Contains(file, `line 23: repeats the key "7" of line 3`) {
				t.Fatalf("a file gives %s\na stream gives %s", file, stream)
			}
			for crashAt := 1; crashAt <= whole.puts; crashAt += 3 {
				to, path := newStore(firstWins), filepath.Join(t.TempDir(), "progress")
				to.crashAt = crashAt
				if _, err := resumed(t, rows(to), path); !errors.Is(err, errCrash) {
					t.Fatalf("got %v", err)
				}
				summary, err := resumed(t, rows(to), path)
				if _, statErr := os.Stat(path); err != nil || statErr == nil || !maps.Equal(to.durable, whole.durable) {
					t.Errorf("a crash at put %d gives %v, %v", crashAt, to.durable, err)
				}
				if len(to.offers) != len(whole.durable) || to.puts > whole.puts+6 || summary.Repeated != 10 {
					t.Errorf("a crash at put %d cost %d puts of %d different records: %s", crashAt, to.puts, len(to.offers), summary)
				}
			}
		})
	}
}

func TestAChangedInputIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to, path, table := newStore(false), filepath.Join(t.TempDir(), "progress"), "id\n1\n2\n3\n4\n"
		job := transfer.Import{Read: reader(&table), Sink: to, Rate: 10, Messages: io.Discard}
		to.crashAt = 3
		if _, err := resumed(t, job, path); !errors.Is(err, errCrash) {
			t.Fatalf("got %v", err)
		}
		table = "id\n1\n2\n3\n5\n"
		if _, err := resumed(t, job, path); err == nil || !strings.Contains(err.Error(), "has changed") || to.puts != 3 {
			t.Errorf("between runs: %d puts, %v", to.puts, err)
		}
		job.Read = func(sink records.Sink) error {
			table += "6\n"
			return reader(&table)(sink)
		}
		if _, err := job.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "changed while it was read") {
			t.Errorf("within a run: %v", err)
		}
	})
}

func TestADamagedFileStoresNothing(t *testing.T) {
	to, array := newStore(false), `[{"id":1},{"id"`
	_, err := transfer.Import{Read: reader(&array), Sink: to, Messages: io.Discard}.Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "nothing was stored") || to.puts > 0 {
		t.Errorf("%d puts, %v", to.puts, err)
	}
}

func TestTheRateHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, began := rows(newStore(false)), time.Now()
		job.Stream = true
		summary, err := job.Run(t.Context())
		if rate := float64(summary.StoredBytes) / time.Since(began).Seconds(); err != nil || rate < 78 || rate > 82 {
			t.Errorf("%.1f bytes a second, %v", rate, err)
		}
	})
}

type discard struct{}

func (discard) Put(records.Record) error        { return nil }
func (discard) Flush() (transfer.Totals, error) { return transfer.Totals{}, nil }

func TestRepeatsAreFoundAmongMoreKeysThanMemoryHolds(t *testing.T) {
	const keys, keyBytes = 16_000, 4 << 10
	var memory runtime.MemStats
	read := func(sink records.Sink) error {
		for i := range keys + 1 {
			key := make([]byte, keyBytes)
			copy(key, fmt.Sprint(i%keys))
			if err := sink.Put(records.Record{Key: key, Line: i + 1}); err != nil {
				return err
			}
		}
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return nil
	}
	var messages strings.Builder
	summary, err := transfer.Import{Read: read, Stream: true, Sink: discard{}, Messages: &messages}.Run(t.Context())
	if err != nil || summary.Repeated != 1 || !strings.HasPrefix(messages.String(), "line 16001: repeats") {
		t.Errorf("got %s, %v: %s", summary, err, &messages)
	}
	if memory.HeapAlloc > keys*keyBytes/3 {
		t.Errorf("%s of keys took %s", size.Bytes(keys*keyBytes), size.Bytes(memory.HeapAlloc))
	}
}
