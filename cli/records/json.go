package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const byteOrderMark = "\uFEFF"

// jsonReader reads objects, in arrays or one after another.
type jsonReader struct {
	text   *window
	sink   Sink
	decode func(object []byte) (Record, error)

	decoder *json.Decoder
	// base is the offset in the input at which decoder began.
	base int64
}

func readJSON(text *window, sink Sink, decode func(object []byte) (Record, error)) error {
	r := &jsonReader{text: text, sink: sink, decode: decode}
	r.restart()
	for {
		first, err := text.firstNonSpace()
		switch {
		case err != nil || first == 0:
			return err
		case first == byteOrderMark[0] && r.skipByteOrderMark():
		case first == '[':
			err = r.readArray()
		default:
			if err = r.readValue(); isSyntaxError(err) {
				r.skipDamage(err)
				continue
			}
		}
		if err != nil {
			return err
		}
	}
}

func (r *jsonReader) restart() {
	r.base, r.decoder = r.text.rewind(), json.NewDecoder(r.text)
}

// skipByteOrderMark passes over what joining two files leaves between their records.
func (r *jsonReader) skipByteOrderMark() bool {
	r.dropLeading(whitespace)
	found := string(r.text.peek(len(byteOrderMark))) == byteOrderMark
	if found {
		r.text.drop(len(byteOrderMark))
	}
	r.restart()
	return found
}

func (r *jsonReader) offset() int64 { return r.base + r.decoder.InputOffset() }

func (r *jsonReader) readArray() error {
	_, err := r.decoder.Token()
	for err == nil && r.decoder.More() {
		err = r.readValue()
	}
	if err == nil {
		_, err = r.decoder.Token()
	}
	if isSyntaxError(err) {
		r.dropLeading(whitespace + "[,")
		return fmt.Errorf("the JSON array is damaged in the record at line %d: %s", r.text.line, describeSyntaxError(err))
	}
	r.text.dropUpTo(r.offset())
	return err
}

func (r *jsonReader) readValue() error {
	var value json.RawMessage
	if err := r.decoder.Decode(&value); err != nil {
		return err
	}
	r.text.dropUpTo(r.offset() - int64(len(value)))
	line := r.text.line
	r.text.drop(len(value))
	if value[0] != '{' {
		r.sink.LeaveOut(lines(line, line), "a record must be a JSON object")
		return nil
	}
	record, problem := r.decode(value)
	if problem != nil {
		r.sink.LeaveOut(lines(line, line), problem.Error())
		return nil
	}
	record.Line = line
	return deliver(r.sink, record)
}

// skipDamage goes on at the next line that begins with a brace, as a record of JSON Lines does
// and the inner objects of an indented record do not.
func (r *jsonReader) skipDamage(cause error) {
	r.dropLeading(whitespace)
	first := r.text.line
	for {
		if at := bytes.Index(r.text.text, []byte("\n{")); at >= 0 {
			r.text.drop(at)
			break
		}
		r.text.drop(len(r.text.text) - 1)
		if !r.text.grow() {
			break
		}
	}
	r.sink.LeaveOut(lines(first, r.text.line), "not valid JSON: "+describeSyntaxError(cause))
	r.text.drop(1)
	r.restart()
}

func (r *jsonReader) dropLeading(characters string) {
	r.text.drop(len(r.text.text) - len(bytes.TrimLeft(r.text.text, characters)))
}

func isSyntaxError(err error) bool {
	_, isSyntax := errors.AsType[*json.SyntaxError](err)
	// A sink's error may wrap an end of file of its own.
	return isSyntax || err == io.ErrUnexpectedEOF || err == io.EOF //nolint:errorlint // The decoder returns them bare.
}

// slips explain the syntax errors that other dialects and hand editing cause.
var slips = map[string]string{
	"'N' looking for beginning of value":             "JSON has no NaN or None: write null, or text in quotes",
	"'I' looking for beginning of value":             "JSON has no Infinity: write null, or text in quotes",
	"']' looking for beginning of value":             "remove the comma before it",
	"'}' looking for beginning of object key string": "remove the comma before it",
	"',' looking for beginning of value":             "outside an array, put no comma between records",
	"'/' looking for":                                "JSON has no comments",
	"'#' looking for":                                "JSON has no comments",
	"'`' looking for":                                "remove the Markdown fence",
	`'\'' looking for`:                               `JSON quotes text with "`,
}

func describeSyntaxError(err error) string {
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); !isSyntax {
		return "the input ends too soon"
	}
	for symptom, fix := range slips {
		if strings.Contains(err.Error(), symptom) {
			return err.Error() + "; " + fix
		}
	}
	return err.Error()
}
