// Package records reads keys and values from users' files, and writes the export format.
// Readers stream: their memory does not grow with the input.
package records

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/textfile"
)

// Record is a key and its value. Its slices are its own.
type Record struct {
	Key, Value []byte
	// ExpiresAt is nil if the input says nothing of expiry, and the zero time for never.
	ExpiresAt *time.Time
	// Line is where the record begins. It is 0 for a file of a folder, or a key of a database.
	Line int
}

// Place names the record's origin for people.
func (r Record) Place() string {
	if r.Line == 0 {
		return string(r.Key)
	}
	return lines(r.Line, r.Line)
}

func lines(first, last int) string {
	if last > first {
		return fmt.Sprintf("lines %d to %d", first, last)
	}
	return fmt.Sprintf("line %d", first)
}

// Sink receives what a reader finds, in the input's order.
type Sink interface {
	// Put takes a record that is within the API's limits. An error stops the reader.
	Put(Record) error
	// LeaveOut reports data that cannot be imported.
	LeaveOut(place, why string)
	// Note reports something that was passed over and is no loss.
	Note(place, what string)
}

func deliver(sink Sink, r Record) error {
	problem := sizeProblem(int64(len(r.Key)), int64(len(r.Value)))
	if problem == "" {
		return sink.Put(r)
	}
	sink.LeaveOut(r.Place(), problem)
	return nil
}

// sizeProblem is empty for a record within the API's limits.
func sizeProblem(keyBytes, valueBytes int64) string {
	switch {
	case keyBytes == 0:
		return "the key is empty"
	case keyBytes > limits.KeyBytes:
		return fmt.Sprintf("the key has %d bytes, and the limit key_bytes is %d", keyBytes, limits.KeyBytes)
	case valueBytes > limits.ValueBytes:
		return valueTooLarge(valueBytes)
	}
	return ""
}

func valueTooLarge(bytes int64) string {
	return fmt.Sprintf("the value has %d bytes, and the limit value_bytes is %d", bytes, limits.ValueBytes)
}

// Options says how to read a table or JSON.
type Options struct {
	// KeyField names the key's column or field. Without it, the input must be an export.
	KeyField string
	// HeaderLine is the line of a table's header, or 0 to look for it.
	HeaderLine int
	// LowercaseColumns spells the names of a table's columns in lower case.
	LowercaseColumns bool
}

// ReadText reads a table or JSON, as the name's extension or else the first character says.
// Each record's value is the record as JSON.
func ReadText(input io.Reader, name string, o Options, sink Sink) error {
	text := withNewlines(newWindow(textfile.NewReader(input)))
	first, err := text.firstNonSpace()
	if err != nil {
		return err
	}
	if first == 0 {
		sink.Note(lines(1, 1), "the input is empty")
		return nil
	}
	isJSON := first == '{' || first == '['
	switch strings.ToLower(filepath.Ext(name)) {
	case ".csv", ".tsv":
		isJSON = false
	case ".json", ".jsonl", ".ndjson":
		isJSON = true
	default:
		isJSON = isJSON && o.HeaderLine == 0
	}
	switch {
	case isJSON && (o.HeaderLine != 0 || o.LowercaseColumns):
		return errors.New("this is JSON, and --header-line and --lowercase-columns are for tables: leave them out")
	case isJSON && o.KeyField == "":
		return readJSON(text, sink, decodeExported)
	case isJSON:
		return readJSON(text, sink, func(object []byte) (Record, error) { return decodeKeyed(object, o.KeyField) })
	case o.KeyField == "":
		return errors.New("this is not the output of kaiso export: for a table, name the key's column with --key")
	default:
		return readTable(text, o, sink)
	}
}

// findName returns the positions of the names that are wanted. Letter case and stray spaces
// count only where they tell two names apart.
func findName(names []string, wanted string) (found []int) {
	for i, name := range names {
		if name == wanted {
			return []int{i}
		}
		if name = tidy(name); name != "" && strings.EqualFold(name, tidy(wanted)) {
			found = append(found, i)
		}
	}
	return found
}

// tidy leaves one plain space between a name's words, and none around them.
func tidy(name string) string {
	return strings.Join(strings.FieldsFunc(name, func(char rune) bool {
		return unicode.IsSpace(char) || char == '\uFEFF' || char == '\u200B'
	}), " ")
}

// listNames quotes the first few names, for a message.
func listNames(names []string) string {
	const most = 20
	quoted := make([]string, 0, most+1)
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
