package textfile_test

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"kaiso.dev/kaiso/internal/textfile"
)

func FuzzNewReader(f *testing.F) {
	for _, seed := range []string{"é€\r\n", "\xef\xbb\xbfa", "\xff\xfe\xe9\x00\x3d\xd8", "\xfe\xff\x00a", "\xe9\x80\xdf\x93", "é\xe9", "a\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		text, err := io.ReadAll(textfile.NewReader(bytes.NewReader(input)))
		bytewise, bytewiseErr := io.ReadAll(textfile.NewReader(iotest.OneByteReader(bytes.NewReader(input))))
		if !bytes.Equal(text, bytewise) || (err == nil) != (bytewiseErr == nil) || !utf8.Valid(text) {
			t.Fatalf("at once: %q, %v\nbyte by byte: %q, %v", text, err, bytewise, bytewiseErr)
		}
		if utf8.Valid(input) && !bytes.Contains(input, []byte{0}) && (err != nil || !bytes.Equal(text, bytes.TrimPrefix(input, []byte("\uFEFF")))) {
			t.Fatalf("UTF-8 became %q, %v", text, err)
		}
	})
}
