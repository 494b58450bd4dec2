package transfer

import (
	"hash"
	"time"

	"github.com/cespare/xxhash/v2"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/internal/routing"
)

// pass is one reading of an import's input. It numbers the records of the range from 0, and hands them to take.
type pass struct {
	keys routing.Span
	take func(ordinal uint64, record records.Record) error
	bar  *terminal.Progress
	// quiet is for a second reading, which finds nothing new to report.
	quiet bool

	taken, takenBytes       uint64
	digest                  xxhash.Digest
	outside, leftOut, notes uint64
	scratch                 []byte
}

func (p *pass) run(read func(records.Sink) error) error {
	defer p.bar.Finish()
	p.digest.Reset()
	return read(p)
}

func (p *pass) Put(record records.Record) error {
	if !p.keys.Contains(record.Key) {
		p.outside++
		return nil
	}
	var expiresAt time.Time
	if record.ExpiresAt != nil {
		expiresAt = *record.ExpiresAt
	}
	p.scratch = hashEntry(&p.digest, p.scratch, record.Key, record.Value, expiresAt)
	p.bar.Add(sizeOf(record))
	p.taken++
	p.takenBytes += uint64(sizeOf(record))
	return p.take(p.taken-1, record)
}

func (p *pass) LeaveOut(place, why string) {
	if !p.quiet {
		report(p.bar, &p.leftOut, place, "left out: "+why)
	}
}

func (p *pass) Note(place, what string) {
	if !p.quiet {
		report(p.bar, &p.notes, place, what)
	}
}

// hashEntry writes the sizes of a key and a value, the expiry in Unix milliseconds or 0, and then both.
// It returns scratch, for the next call.
func hashEntry(to hash.Hash, scratch, key, value []byte, expiresAt time.Time) []byte {
	var expiryMs int64
	if !expiresAt.IsZero() {
		expiryMs = expiresAt.UnixMilli()
	}
	scratch = append(appendNumbers(scratch[:0], uint64(len(key)), uint64(len(value)), uint64(expiryMs)), key...)
	to.Write(scratch)
	to.Write(value)
	return scratch
}
