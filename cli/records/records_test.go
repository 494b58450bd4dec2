package records_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/internal/limits"
)

// transcript is a Sink that writes down all that it is told.
type transcript struct {
	records []records.Record
	lines   []string
}

func (t *transcript) Put(r records.Record) error {
	t.records = append(t.records, r)
	t.lines = append(t.lines, fmt.Sprintf("%d %s=%s", r.Line, r.Key, r.Value))
	return nil
}

func (t *transcript) LeaveOut(place, why string) { t.lines = append(t.lines, place+" out: "+why) }
func (t *transcript) Note(place, what string)    { t.lines = append(t.lines, place+" note: "+what) }

func TestTablesAsPeopleSaveThemGiveTheSameRecords(t *testing.T) {
	want := []string{`007={"name":"Zoë, \"Z\"","id":"007"}`, `8={"name":"two\nlines","id":"8"}`}
	const clean = "name,id\n\"Zoë, \"\"Z\"\"\",007\n\"two\nlines\",8\n"
	const semicolons = "name;id\n\"Zoë, \"\"Z\"\"\";007\n\"two\nlines\";8\n"
	for name, input := range map[string]string{
		"clean":            clean,
		"BOM":              "\uFEFF" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"CR CR LF":         strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"two BOMs":         "\uFEFF\uFEFF" + clean,
		"wide title":       "Saved by,Ann,today\n,,\n" + clean,
		"title in commas":  "People, 2030, all\n" + semicolons,
		"no-break spaces":  strings.Replace(clean, "name,id", "name\u00a0,\u200bid", 1),
		"no last newline":  strings.TrimSpace(clean),
		"Windows-1252":     strings.ReplaceAll(clean, "ë", "\xeb"),
		"semicolons":       semicolons,
		"Excel's sep line": "sep=;\n" + semicolons,
		"tabs":             strings.ReplaceAll(semicolons, ";", "\t"),
		"blank rows":       "\n,\n" + clean + "\n , \n",
		"title":            "People,\n\n" + clean,
		"title named id":   "ID\n" + clean,
		"stray spaces":     strings.Replace(clean, "name,id", ` name , "id"`, 1),
		"empty column":     "name,id,\n\"Zoë, \"\"Z\"\"\",007,\n\"two\nlines\",8,\n",
		"repeated header":  clean + "name,id\n",
	} {
		var sink transcript
		err := records.ReadText(iotest.OneByteReader(strings.NewReader(input)), "-", records.Options{KeyField: "Id"}, &sink)
		var got []string
		for _, r := range sink.records {
			got = append(got, fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
		if err != nil || !slices.Equal(got, want) || strings.Contains(fmt.Sprint(sink.lines), " out: ") {
			t.Errorf("%s: got %q, %v", name, sink.lines, err)
		}
	}
}

func TestEachRecordIsImportedOrReportedByLine(t *testing.T) {
	for name, test := range map[string]struct {
		key, input string
		// want holds the start of each line of the transcript, and then of the error.
		want []string
	}{
		"bad rows": {"id", "id,v\n\n,x\n1\n2,x,y\n3,5\" nail\n4,\"open\n5,x\n", []string{
			"line 3 out: the key is empty", "line 4 out: the header has 2 cells, and this row has 1",
			"line 5 out: the header has 2 cells, and this row has 3", `6 3={"id":"3","v":"5\" nail"}`,
			"lines 7 to 8 out: a quoted cell is not closed"}},
		"spaced":                 {"id", "v, id\n\"a, b\", \"7\"\n", []string{`2 7={"v":"a, b","id":"7"}`}},
		"space in a cell":        {"id", "v, id\na,7\nb, 8\n", []string{"2 7=", `line 3 note: the key " 8" is kept`, "3  8="}},
		"empty":                  {"id", "\n", []string{"line 1 note: the input is empty"}},
		"one column":             {"id", "id\n1\n", []string{`2 1={"id":"1"}`}},
		"unnamed column":         {"id", ",id\n0,a\n", []string{`2 a={"column 1":"0","id":"a"}`}},
		"unquoted tabs":          {"id", "id\tv\n1\t\"Hi\" she said\n", []string{`2 1={"id":"1","v":"\"Hi\" she said"}`}},
		"key's name only a cell": {"id", "a,b\nid,1\nx,2\n", []string{`line 2 has a cell "id", but could be a row under the header of line 1 ("a", "b")`}},
		"key's name in a cell":   {"id", "a,b\n1,x;id\n", []string{`line 2 has a cell "id", but could be`}},
		"no such column":         {"id", "a,b\n1,2\n", []string{`no column is named "id"; line 1 has "a", "b"`}},
		"name in another case":   {"id", "ID\n1\n", []string{`line 1 note: the column "ID" is taken for --key`, `2 1={"ID":"1"}`}},
		"title with the name": {"id", "id,9,\nid,a,b\n", []string{
			"line 2 note: is taken for data; if it is the header, give --header-line 2", "2 id="}},
		"totals":      {"id", "id,v\nTotal,9\n", []string{"line 2 note: looks like a row of totals", "2 Total="}},
		"joined JSON": {"id", "{\"id\":1}\n\uFEFF{\"id\":2}\n\uFFFD", []string{"1 1=", "2 2=", "line 3 out: not valid JSON"}},
		"JSON in CRs": {"id", "{\"id\":1}\r{\"id\"\r{\"id\":3}", []string{"1 1=", "line 2 out: not valid JSON", "3 3="}},
		"doubtful JSON keys": {"id", `{"id":1,"id":2} {"a":{"id":0},"id":"id"} {"ID":1,"Id":2} {"id":"\ud800"} {"id":"\ud83d\ude00\\ud800"}`, []string{
			`line 1 out: the field "id" is given twice`, "1 id=", `line 1 out: --key "id" could mean`, "line 1 out: an escape from", `1 😀\ud800=`}},
		"half a character exported": {"", `{"key":"a","value":"\uDC00"}`, []string{"line 1 out: an escape from"}},
		"repeated column":           {"id", "id,v,v\n", []string{`line 1 names two columns "v"`}},
		"ambiguous key":             {"Id", "id,ID\n", []string{`--key "Id" could mean`}},
		"table without key":         {"", "id,v\n", []string{"this is not the output of kaiso export"}},
		"long key":                  {"id", "id\n" + strings.Repeat("k", limits.KeyBytes+1), []string{"line 2 out: the key has 8193 bytes"}},
		"array": {"id", "[\n {\"z\": 1.50, \"ID\": 12345678901234567890123},\n\n 7, {\"id\": \"\\u00e9\"}\n]\n{\"id\":2}", []string{
			`2 12345678901234567890123={"z":1.50,"ID":12345678901234567890123}`, "line 4 out: a record must be a JSON object",
			`4 é={"id":"\u00e9"}`, `6 2={"id":2}`}},
		"damaged array": {"id", "[{\"id\":1},\n{\"id\" 2}]", []string{"1 1=", "the JSON array is damaged in the record at line 2"}},
		"cut array":     {"id", "[{\"id\":1}", []string{"1 1=", "the JSON array is damaged"}},
		"lines": {"id", "{\"id\":1,\n{\"id\":2}\n{\"id\":null}\n{\"x\":1}\n{\"id\":[]}\n{\"id\":3}\n{\"id\"", []string{
			"line 1 out: not valid JSON", "2 2=", "line 3 out: the key is empty", `line 4 out: no field is named "id"; the record has "x"`,
			`line 5 out: the field "id" must be`, "6 3=", "line 7 out: not valid JSON: the input ends too soon"}},
		"damaged indented object": {"id", "{\n \"a\" [\n  {\"id\": 9}\n ]\n}\n{\n \"id\": 1\n}\n", []string{
			"lines 1 to 5 out: not valid JSON", `6 1={"id":1}`}},
		"not an export": {"", "{\"key\":\"a\",\"value\":\"\"}\n{\"key\":\"a\"}\n{\"key\":\"a\",\"value\":\"b\",\"c\":1}", []string{
			"1 a=", "line 2 out: not a record of", "line 3 out: not a record of"}},
	} {
		var sink transcript
		if err := records.ReadText(strings.NewReader(test.input), "-", records.Options{KeyField: test.key}, &sink); err != nil {
			sink.lines = append(sink.lines, err.Error())
		}
		if !slices.EqualFunc(sink.lines, test.want, strings.HasPrefix) {
			t.Errorf("%s:\n got %q\nwant %q", name, sink.lines, test.want)
		}
	}
}

func TestOptionsSettleWhatIsAmbiguous(t *testing.T) {
	const input = "Saved by,Ann\nID, First  Name\n007,Zoë\n"
	for options, want := range map[records.Options]string{
		{KeyField: "id"}:                                        "give --header-line 2",
		{KeyField: "id", HeaderLine: 1}:                         `no column is named "id"; line 1 has "Saved by", "Ann"`,
		{KeyField: "id", HeaderLine: 9}:                         "no header is found",
		{KeyField: "ID", HeaderLine: 2}:                         `3 007={"ID":"007","First Name":"Zoë"}`,
		{KeyField: "ID", HeaderLine: 2, LowercaseColumns: true}: `3 007={"id":"007","first name":"Zoë"}`,
	} {
		var sink transcript
		err := records.ReadText(strings.NewReader(input), "-", options, &sink)
		if got := fmt.Sprint(sink.lines, err); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", options, got, want)
		}
	}
}

func TestOtherDialectsOfJSONAreExplained(t *testing.T) {
	for input, want := range map[string]string{
		`{"id":NaN}`: "has no NaN", `{"id":1,}`: "remove the comma", `[{"id":1},]`: "remove the comma", `{"id":1},`: "no comma between",
		"// mine\n[]": "no comments", "```json\n[]\n```": "Markdown fence", `{'id':1}`: "quotes text with",
	} {
		var sink transcript
		err := records.ReadText(strings.NewReader(input), "my.json", records.Options{KeyField: "id"}, &sink)
		if got := fmt.Sprint(sink.lines, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", input, got, want)
		}
	}
}

func TestAnExpiryNeedsItsZone(t *testing.T) {
	for text, isGood := range map[string]bool{
		"2030-01-02 03:04:05.5Z": true, "2030-01-02T08:34:05.5+0530": true, "2030-01-01 22:04:05.500-05": true,
		"2030-01-02T03:04:05": false, "02/01/2030": false, "": false, "9999-12-31T23:00:00-05:00": false,
	} {
		var sink transcript
		err := records.ReadText(strings.NewReader(`{"key":"k","value":"","expiresAt":"`+text+`"}`), "-", records.Options{}, &sink)
		if err != nil || isGood != (len(sink.records) == 1) || isGood && !sink.records[0].ExpiresAt.Equal(time.Date(2030, 1, 2, 3, 4, 5, 5e8, time.UTC)) {
			t.Errorf("%q: got %q, %v", text, sink.lines, err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestARecordWithoutEndIsRefused(t *testing.T) {
	err := records.ReadText(io.MultiReader(strings.NewReader("id\n1\n\""), endless{}), "-", records.Options{KeyField: "id"}, new(transcript))
	if err == nil || !strings.Contains(err.Error(), "line 3 is longer than the limit") {
		t.Errorf("got %v", err)
	}
}

func TestExportReadsBackExactly(t *testing.T) {
	anyBytes := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	rapid.Check(t, func(t *rapid.T) {
		key := anyBytes.Filter(func(key []byte) bool { return len(key) > 0 }).Draw(t, "key")
		value := anyBytes.Draw(t, "value")
		expiresAt := rapid.SampledFrom([]time.Time{{}, time.Unix(4e9, 123456789)}).Draw(t, "expiry")
		line, err := records.AppendExported(nil, key, value, expiresAt)
		if err != nil || bytes.ContainsFunc(line[:len(line)-1], unicode.IsControl) {
			t.Fatalf("wrote %q, %v", line, err)
		}
		var sink transcript
		if err := records.ReadText(bytes.NewReader(line), "-", records.Options{}, &sink); err != nil || len(sink.records) != 1 {
			t.Fatalf("%s: got %q, %v", line, sink.lines, err)
		}
		if got := sink.records[0]; !bytes.Equal(got.Key, key) || !bytes.Equal(got.Value, value) || !got.ExpiresAt.Equal(expiresAt) {
			t.Fatalf("%s: got %+v", line, got)
		}
	})
}

func TestFolderSaysWhatItLeavesOut(t *testing.T) {
	root := t.TempDir()
	for _, err := range []error{
		os.Mkdir(filepath.Join(root, "a"), 0o700),
		os.WriteFile(filepath.Join(root, "a", "\xff"), []byte("\xff\xfe\r\n"), 0o600),
		os.WriteFile(filepath.Join(root, "big"), make([]byte, limits.ValueBytes+1), 0o600),
		os.WriteFile(filepath.Join(root, "empty"), nil, 0o600),
		os.Symlink("a", filepath.Join(root, "link")),
		syscall.Mkfifo(filepath.Join(root, "pipe"), 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var sink transcript
	err := records.ReadFolder(root, &sink)
	want := []string{"0 a/\xff=\xff\xfe\r\n", "big out: the value has 8388609 bytes", "0 empty=", "link out: a symbolic link", "pipe out: a pipe"}
	if err != nil || !slices.EqualFunc(sink.lines, want, strings.HasPrefix) {
		t.Errorf("got %q, %v", sink.lines, err)
	}
	var linked transcript
	if err := records.ReadFolder(filepath.Join(root, "link"), &linked); err != nil || len(linked.records) != 1 {
		t.Errorf("a linked root has %q, %v", linked.lines, err)
	}
}
