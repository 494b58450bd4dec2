package records

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
)

// The header must lie within this much of a table's start.
const (
	headerSearchLines = 100
	headerSearchBytes = 1 << 20
)

// header is a row that could name a table's columns.
type header struct {
	names     []string
	delimiter rune
	// offset is where the row begins.
	offset int
	line   int
	// width counts the names that are not blank.
	width  int
	hasKey bool
}

// findHeader finds the row that names the key's column, which also tells the delimiter. A title may
// stand above it. So may a row as wide as itself, but only beyond a blank row: otherwise that could
// be the real header, and the name that was found a cell of data.
func findHeader(sample []byte, o Options) (header, error) {
	// above is the widest row since the last blank one.
	var widest, above, lone header
	var doubt error
	offset, line := 0, 0
	for text := range bytes.Lines(sample) {
		rest := sample[offset:]
		offset += len(text)
		if line++; line < o.HeaderLine {
			continue
		} else if line > cmp.Or(o.HeaderLine, headerSearchLines) {
			break
		}
		row := splitRow(rest, o.KeyField)
		row.offset, row.line = offset-len(text), line
		switch {
		case !row.hasKey:
		case row.width > 1 && !above.fits(rest):
			return row, nil
		case widest.width <= 1 && lone.line == 0:
			lone = row // A table of one column, unless this turns out to be a title.
		case doubt == nil:
			doubt = fmt.Errorf("line %d has a cell %q, but could be a row under the header of line %d (%s): "+
				"choose one of those with --key, or give --header-line %[1]d", line, o.KeyField, widest.line, listNames(widest.names))
		}
		if row.width == 0 || row.width > above.width {
			above = row
		}
		if row.width > widest.width {
			widest = row
		}
	}
	switch {
	case lone.line > 0:
		return lone, nil
	case doubt != nil:
		return header{}, doubt
	case widest.line == 0:
		return header{}, fmt.Errorf("no header is found up to line %d: give its line with --header-line", min(line, max(o.HeaderLine, headerSearchLines)))
	}
	return header{}, fmt.Errorf("no column is named %q; line %d has %s: choose one with --key, or add a header row",
		o.KeyField, widest.line, listNames(widest.names))
}

// fits reports whether the first row of text could be data under h.
func (h header) fits(text []byte) bool {
	if h.width <= 1 {
		return false
	}
	width := splitBy(text, h.delimiter).width
	return width > 1 && width <= h.width
}

// splitRow splits the first row by the delimiter that reveals the key's column, or else
// by the one that gives the most cells.
func splitRow(text []byte, keyField string) (best header) {
	if len(text) == 0 || text[0] == '\n' || text[0] == '\r' {
		return best
	}
	for _, delimiter := range ",\t;|" {
		row := splitBy(text, delimiter)
		if row.width == 0 {
			return row // Delimiters alone are a blank row.
		}
		row.hasKey = len(findName(row.names, keyField)) > 0
		if row.hasKey && !best.hasKey || row.hasKey == best.hasKey && row.width > best.width {
			best = row
		}
	}
	return best
}

func splitBy(text []byte, delimiter rune) header {
	reader := newCSVReader(bytes.NewReader(text), delimiter)
	reader.LazyQuotes, reader.TrimLeadingSpace = true, delimiter != '\t'
	row := header{delimiter: delimiter}
	row.names, _ = reader.Read() // With lazy quotes, only empty text fails.
	for i, name := range row.names {
		if row.names[i] = tidy(name); row.names[i] != "" {
			row.width++
		}
	}
	return row
}

func newCSVReader(text io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord = delimiter, -1
	return reader
}

// keyColumn checks that the names can be the fields of a record, and returns the key's position.
func (h header) keyColumn(keyField string) (int, error) {
	sorted := slices.Sorted(slices.Values(h.names))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] != "" && sorted[i] == sorted[i-1] {
			return 0, fmt.Errorf("line %d names two columns %q: rename one", h.line, sorted[i])
		}
	}
	found := findName(h.names, keyField)
	if len(found) > 1 {
		return 0, fmt.Errorf("--key %q could mean column %q or %q: give its exact spelling", keyField, h.names[found[0]], h.names[found[1]])
	}
	return found[0], nil
}
