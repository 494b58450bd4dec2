package records

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

var totalLabel = regexp.MustCompile(`(?i)^ *((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal):? *$`)

// table reads CSV and its kin. Every cell becomes a JSON string, as it was typed.
type table struct {
	header
	keyColumn int
	// labels holds each column's name as JSON, with its colon.
	labels [][]byte
	// columns leaves out the unnamed ones at the end, which a row need not have.
	columns int
	// spaced says that the delimiter is typed with a space after it.
	spaced bool
	sink   Sink
}

func readTable(text *window, o Options, sink Sink) error {
	found, err := findHeader(text.peek(headerSearchBytes), o)
	if err != nil {
		return cmp.Or(text.failure(), err)
	}
	t, spelled := &table{header: found, sink: sink}, found
	if o.LowercaseColumns {
		spelled.names = nil
		for _, name := range found.names {
			spelled.names = append(spelled.names, strings.ToLower(name))
		}
	}
	if t.keyColumn, err = spelled.keyColumn(o.KeyField); err != nil {
		return err
	}
	t.labelColumns(spelled.names)
	if above := text.drop(found.offset); len(bytes.Trim(above, whitespace+string(found.delimiter))) > 0 {
		sink.Note(lines(1, found.line-1), "taken for a title above the header")
	}
	if name := t.names[t.keyColumn]; name != tidy(o.KeyField) && !o.LowercaseColumns {
		sink.Note(lines(t.line, t.line), fmt.Sprintf(
			"the column %.100q is taken for --key; values keep the header's letter case, unless you give --lowercase-columns", name))
	}
	t.spaced = isSpaced(text.text, t.header)
	return t.readRows(text)
}

// isSpaced reports whether a space follows each delimiter of the header, and a space or a quote
// each of the first row. In any other table, a space belongs to its cell.
func isSpaced(table []byte, h header) bool {
	headerLine, rest, _ := bytes.Cut(table, []byte("\n"))
	firstRow, _, _ := bytes.Cut(bytes.TrimLeft(rest, "\r\n"), []byte("\n"))
	spaced, quoted := []byte(string(h.delimiter)+" "), []byte(string(h.delimiter)+`"`)
	return h.delimiter != '\t' && h.width > 1 &&
		min(bytes.Count(headerLine, spaced), bytes.Count(firstRow, spaced)+bytes.Count(firstRow, quoted)) >= h.width-1
}

func (t *table) labelColumns(names []string) {
	for i, name := range names {
		if name == "" {
			name = fmt.Sprintf("column %d", i+1)
		} else {
			t.columns = i + 1
		}
		t.labels = append(t.labels, append(appendString(nil, name), ':'))
	}
}

func (t *table) readRows(text *window) error {
	base := text.rewind()
	reader := newCSVReader(text, t.delimiter)
	reader.TrimLeadingSpace = t.spaced
	for isHeader := true; ; isHeader = false {
		cells, err := reader.Read()
		parseErr, isMalformed := errors.AsType[*csv.ParseError](err)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !isMalformed {
			return err
		}
		line := text.line
		withBlankLines := text.dropUpTo(base + reader.InputOffset())
		row := bytes.TrimLeft(withBlankLines, "\r\n")
		line += bytes.Count(withBlankLines[:len(withBlankLines)-len(row)], []byte("\n"))
		if isMalformed {
			cells = t.splitWithStrayQuotes(row, parseErr)
		}
		switch {
		case cells == nil:
			t.sink.LeaveOut(lines(line, line+parseErr.Line-parseErr.StartLine),
				`a quoted cell is not closed where it should be; inside quotes, write " as ""`)
		case !isHeader:
			if err := t.readRow(cells, line); err != nil {
				return err
			}
		}
	}
}

// splitWithStrayQuotes reads quotes that can only be text, as in 5" nail. It returns nil
// where a quote may have swallowed other cells or rows.
func (t *table) splitWithStrayQuotes(row []byte, cause *csv.ParseError) []string {
	if errors.Is(cause, csv.ErrBareQuote) {
		reader := newCSVReader(bytes.NewReader(row), t.delimiter)
		reader.LazyQuotes, reader.TrimLeadingSpace = true, t.spaced
		if cells, err := reader.Read(); err == nil && !strings.HasSuffix(cells[len(cells)-1], "\n") {
			return cells
		}
	} else if t.delimiter == '\t' && cause.Line == cause.StartLine {
		// Many programs write tab-separated text with no quoting at all.
		return strings.Split(strings.TrimRight(string(row), "\r\n"), "\t")
	}
	return nil
}

func (t *table) readRow(cells []string, line int) error {
	filled := len(cells)
	for filled > 0 && strings.TrimSpace(cells[filled-1]) == "" {
		filled--
	}
	switch {
	case filled == 0:
		return nil
	case len(cells) < t.columns || filled > len(t.names):
		t.sink.LeaveOut(lines(line, line), fmt.Sprintf("the header has %d cells, and this row has %d", t.columns, len(cells)))
		return nil
	case t.width > 1 && slices.EqualFunc(cells[:t.columns], t.names[:t.columns], isSameName):
		t.sink.Note(lines(line, line), "repeats the header")
		return nil
	case totalLabel.MatchString(cells[t.keyColumn]):
		t.sink.Note(lines(line, line), fmt.Sprintf("looks like a row of totals, and is imported under the key %.100q", cells[t.keyColumn]))
	case line <= headerSearchLines && filled > t.width && strings.EqualFold(tidy(cells[t.keyColumn]), t.names[t.keyColumn]):
		t.sink.Note(lines(line, line), fmt.Sprintf("is taken for data; if it is the header, give --header-line %d", line))
	}
	value := []byte{'{'}
	for i, cell := range cells[:min(len(cells), len(t.names))] {
		if t.names[i] != "" || strings.TrimSpace(cell) != "" {
			value = append(appendString(append(value, t.labels[i]...), cell), ',')
		}
	}
	value[len(value)-1] = '}'
	key := keyOfText(cells[t.keyColumn])
	if len(bytes.TrimSpace(key)) < len(key) {
		t.sink.Note(lines(line, line), fmt.Sprintf("the key %.100q is kept with the spaces around it", key))
	}
	return deliver(t.sink, Record{Key: key, Value: value, Line: line})
}

func isSameName(cell, name string) bool { return tidy(cell) == name }
