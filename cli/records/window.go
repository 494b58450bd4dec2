package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

const (
	// maxRecordBytes holds the largest value with every byte escaped as \u0000.
	maxRecordBytes = 64 << 20
	chunkBytes     = 64 << 10
	whitespace     = " \t\r\n"
)

// window is a reader that keeps the text of the current record. This bounds a record's size,
// gives it a line number, and lets a parser read it again.
type window struct {
	source io.Reader
	// err is why source has no more.
	err error
	// text begins at offset in the input, on line. Read has returned text[:served].
	text   []byte
	offset int64
	line   int
	served int
}

func newWindow(source io.Reader) *window { return &window{source: source, line: 1} }

// withNewlines mends an unread window whose lines mostly end in something other than LF or CRLF.
func withNewlines(w *window) *window {
	sample := w.peek(headerSearchBytes)
	count := func(ending string) int { return bytes.Count(sample, []byte(ending)) }
	switch {
	case 2*count("\r\r\n") > count("\n"): // CRLF, written through Windows' text mode.
		return newWindow(transform.NewReader(forgetful{w}, runes.Remove(runes.Predicate(func(char rune) bool { return char == '\r' }))))
	case count("\r") > 2*count("\n"): // As Excel for Mac can save them.
		return newWindow(returnsAsNewlines{forgetful{w}})
	}
	return w
}

type returnsAsNewlines struct{ io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

func (w *window) Read(p []byte) (int, error) {
	if w.served == len(w.text) && !w.grow() {
		return 0, w.err
	}
	n := copy(p, w.text[w.served:])
	w.served += n
	return n, nil
}

// forgetful reads a window without keeping what it has read.
type forgetful struct{ *window }

func (f forgetful) Read(p []byte) (int, error) {
	n, err := f.window.Read(p)
	f.drop(n)
	return n, err
}

// grow adds to text, and reports false if there is no more.
func (w *window) grow() bool {
	if w.err == nil && len(w.text) > maxRecordBytes {
		w.err = fmt.Errorf("the record that begins at line %d is longer than the limit of %d MiB: look for a quote or bracket that is not closed",
			w.line, maxRecordBytes>>20)
	}
	for w.err == nil {
		if len(w.text) == cap(w.text) {
			w.text = slices.Grow(w.text, chunkBytes)
		}
		var n int
		n, w.err = w.source.Read(w.text[len(w.text):cap(w.text)])
		if w.text = w.text[:len(w.text)+n]; n > 0 {
			return true
		}
	}
	return false
}

// failure returns why the input ended early, or nil.
func (w *window) failure() error {
	if errors.Is(w.err, io.EOF) {
		return nil
	}
	return w.err
}

// drop forgets and returns the first n bytes of text.
func (w *window) drop(n int) []byte {
	dropped := w.text[:n]
	w.text, w.served = w.text[n:], max(w.served-n, 0)
	w.offset += int64(n)
	w.line += bytes.Count(dropped, []byte("\n"))
	return dropped
}

func (w *window) dropUpTo(offset int64) []byte { return w.drop(int(offset - w.offset)) }

// rewind makes Read start again from the beginning of text, and returns that offset.
func (w *window) rewind() int64 {
	w.served = 0
	return w.offset
}

// firstNonSpace looks ahead. It returns 0 at the end of the input.
func (w *window) firstNonSpace() (byte, error) {
	for checked := 0; ; {
		if rest := bytes.TrimLeft(w.text[checked:], whitespace); len(rest) > 0 {
			return rest[0], nil
		}
		if checked = len(w.text); !w.grow() {
			return 0, w.failure()
		}
	}
}

// peek returns the next n bytes, or all that are left.
func (w *window) peek(n int) []byte {
	for len(w.text) < n {
		if !w.grow() {
			return w.text
		}
	}
	return w.text[:n]
}
