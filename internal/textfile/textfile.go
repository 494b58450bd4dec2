// Package textfile reads text files in the encodings that people save them in.
package textfile

import (
	"cmp"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r's text as UTF-8 without a byte-order mark. It takes UTF-8,
// UTF-16 with a byte-order mark, and Windows-1252. Reading fails, naming the line,
// where the input is not text, or mixes UTF-8 with another encoding.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), &decoder{})
}

// decoder lets the first character outside ASCII choose between UTF-8 and
// Windows-1252, so that input of any length streams.
type decoder struct {
	isUTF8 bool
	// windows1252Line is the first line that is not UTF-8, or 0.
	windows1252Line int
	linesRead       int
}

func (d *decoder) Reset() { *d = decoder{} }

func (d *decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		char, size := rune(src[read]), 1
		switch {
		case char == 0:
			return written, read, d.refuse("holds a NUL byte, as do workbooks, archives, padded fields and UTF-16 without a byte-order mark")
		case char == '\n':
			d.linesRead++
		case char >= utf8.RuneSelf:
			if !atEOF && !utf8.FullRune(src[read:]) {
				return written, read, transform.ErrShortSrc
			}
			if char, size, err = d.decodeNonASCII(src[read:]); err != nil {
				return written, read, err
			}
		}
		written += utf8.EncodeRune(dst[written:], char)
		read += size
	}
	return written, read, nil
}

func (d *decoder) decodeNonASCII(src []byte) (char rune, size int, err error) {
	switch char, size := utf8.DecodeRune(src); {
	case size > 1 && d.windows1252Line == 0:
		d.isUTF8 = true
		return char, size, nil
	case d.isUTF8:
		return 0, 0, d.refuse("is not UTF-8, unlike the text before it")
	case size > 1 && (char <= 'ÿ' || char >= '\u2000' && char <= '™'):
		// Western letters and punctuation. Others occur in Windows-1252 by chance, as at the end of „groß“.
		return 0, 0, d.refuse(fmt.Sprintf("is UTF-8, unlike line %d", d.windows1252Line))
	}
	d.windows1252Line = cmp.Or(d.windows1252Line, d.linesRead+1)
	if char = charmap.Windows1252.DecodeByte(src[0]); char == utf8.RuneError {
		return 0, 0, d.refuse("is neither UTF-8 nor Windows-1252")
	}
	return char, 1, nil
}

func (d *decoder) refuse(cause string) error {
	return fmt.Errorf("line %d %s: save the file as plain UTF-8 text", d.linesRead+1, cause)
}
