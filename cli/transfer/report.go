package transfer

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/terminal"
)

// maxReports bounds the messages of each kind. The summary counts them all.
const maxReports = 1000

// Totals says what a Sink did with its records.
type Totals struct {
	Stored, StoredBytes uint64
	// Present counts the records that were not stored since their key existed.
	Present uint64
	Expired uint64
}

func (t *Totals) count(stored records.Record) {
	t.Stored++
	t.StoredBytes += uint64(sizeOf(stored))
}

// Summary says what became of an import's input.
type Summary struct {
	Totals
	// Earlier counts the records that the runs before a resume had done.
	Earlier                    uint64
	Repeated, Outside, LeftOut uint64
}

func (s Summary) String() string {
	text := fmt.Sprintf("Imported %s (%s)", Count(s.Stored, "record"), humanize.IBytes(s.StoredBytes))
	for _, clause := range []struct {
		format string
		count  uint64
	}{
		{"resumed after %s", s.Earlier},
		{"%s repeated a key", s.Repeated},
		{"passed over %s whose key existed", s.Present},
		{"passed over %s outside the range", s.Outside},
		{"dropped %s that had expired", s.Expired},
		{"left out %s", s.LeftOut},
	} {
		if clause.count > 0 {
			text += "; " + fmt.Sprintf(clause.format, humanize.Comma(int64(clause.count)))
		}
	}
	return text + "."
}

// Count writes a number of things, such as "1,000 keys".
func Count(n uint64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}

// report counts a message, and shows it unless there have been too many of its kind.
func report(bar *terminal.Progress, count *uint64, place, what string) {
	if *count++; *count <= maxReports {
		bar.Println(terminal.Escape(place + ": " + what))
	}
	if *count == maxReports+1 {
		bar.Println("further messages of this kind are counted, but not shown")
	}
}
