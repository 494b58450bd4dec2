package records_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"kaiso.dev/kaiso/cli/records"
)

// Whatever the input, a record is valid, and nothing depends on how the bytes arrive.
func FuzzReadText(f *testing.F) {
	for _, seed := range []string{
		"id,v\n007,\"a,\"\"b\"\"\"\n,x\n3,5\" nail\n4,\"open\n", "Title\r\n\r\nv; ID ;\r\n\xe9;1;\r\n", "id\tv\r1\t\"a\" b\r",
		"\xff\xfei\x00d\x00\n\x001\x00", `[{"id":1.50}, 7, {"id":"\ud83d\ude00"}]`, "{\"id\":1,\n\uFEFF{\"id\":2,\"id\":3}\n{\"id\"",
		`{"keyBase64":"/w==","value":"","expiresAt":"2030-01-02T03:04:05.678Z"}`,
	} {
		f.Add(seed, "id")
		f.Add(seed, "")
	}
	f.Add("a,b,\n1,2", "\u200b")
	f.Fuzz(func(t *testing.T, input, keyField string) {
		var whole, bytewise transcript
		options := records.Options{KeyField: keyField}
		wholeErr := records.ReadText(strings.NewReader(input), "-", options, &whole)
		bytewiseErr := records.ReadText(iotest.OneByteReader(strings.NewReader(input)), "-", options, &bytewise)
		if (wholeErr == nil) != (bytewiseErr == nil) || wholeErr == nil && !slices.Equal(whole.lines, bytewise.lines) {
			t.Fatalf("at once: %q, %v\nbyte by byte: %q, %v", whole.lines, wholeErr, bytewise.lines, bytewiseErr)
		}
		line := 1
		for _, r := range whole.records {
			if len(r.Key) == 0 || r.Line < line || keyField != "" && (!json.Valid(r.Value) || !utf8.Valid(r.Value)) {
				t.Fatalf("after line %d: %q", line, whole.lines)
			}
			line = r.Line
		}
	})
}

func FuzzCellsAreKeptAsTyped(f *testing.F) {
	f.Add("007", uint8(0))
	f.Add(" a;\"b\"\n\nid,v,w\t", uint8(1))
	f.Add("\u009b1.50é", uint8(2))
	f.Fuzz(func(t *testing.T, cell string, delimiter uint8) {
		cell = strings.NewReplacer("\r", "", "\x00", "").Replace(strings.ToValidUTF8(cell, ""))
		var table bytes.Buffer
		writer := csv.NewWriter(&table)
		writer.Comma = rune(",;\t|"[delimiter%4])
		if err := writer.WriteAll([][]string{{"v", "id"}, {cell, "1"}, {cell, "2"}}); err != nil {
			t.Fatal(err)
		}
		var sink transcript
		if err := records.ReadText(&table, "-", records.Options{KeyField: "id"}, &sink); err != nil || len(sink.records) != 2 {
			t.Fatalf("got %q, %v", sink.lines, err)
		}
		for _, r := range sink.records {
			var row struct{ V string }
			if err := json.Unmarshal(r.Value, &row); err != nil || row.V != cell {
				t.Fatalf("got %s, %v", r.Value, err)
			}
		}
	})
}
