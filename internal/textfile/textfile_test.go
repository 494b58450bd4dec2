package textfile_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"kaiso.dev/kaiso/internal/textfile"
)

func TestEncodingsGiveTheSameText(t *testing.T) {
	const want = "é€\n"
	for name, input := range map[string]string{
		"UTF-8":          want,
		"UTF-8 with BOM": "\xef\xbb\xbf" + want,
		"UTF-16LE":       "\xff\xfe\xe9\x00\xac\x20\n\x00",
		"UTF-16BE":       "\xfe\xff\x00\xe9\x20\xac\x00\n",
		"Windows-1252":   "\xe9\x80\n",
	} {
		got, err := io.ReadAll(textfile.NewReader(iotest.OneByteReader(strings.NewReader(input))))
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWindows1252IsFoundLateInAFile(t *testing.T) {
	ascii := strings.Repeat("plain\n", 100_000)
	got, err := io.ReadAll(textfile.NewReader(strings.NewReader(ascii + "caf\xe9")))
	if err != nil || string(got) != ascii+"café" {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestWindows1252MayLookLikeUTF8ByChance(t *testing.T) {
	got, err := io.ReadAll(textfile.NewReader(strings.NewReader("\x84gro\xdf\x93 \xab\xa0caf\xe9\xa0\xbb")))
	if err != nil || string(got) != "„groß“ «\u00a0café\u00a0»" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWhatIsNotTextIsRefusedByLine(t *testing.T) {
	for input, want := range map[string]string{
		"é\n\xe9\n":  "line 2 is not UTF-8",
		"a\x00b\x00": "line 1 holds a NUL byte",
		"\n\n\x81":   "line 3 is neither",
		"\xe9\n\né":  "line 3 is UTF-8, unlike line 1",
		"\xe9\nit’s": "line 2 is UTF-8, unlike line 1",
	} {
		_, err := io.ReadAll(textfile.NewReader(strings.NewReader(input)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}
