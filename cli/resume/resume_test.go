package resume

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

var sample = state{
	Job{Command: "export", ClusterID: "c1", Keyspace: "orders", KeyspaceID: 2},
	Progress{Records: 77, Digest: 1<<64 - 1, Bytes: 9, Parts: []Part{{End: []byte("\xff"), Done: true}, {Start: []byte("\xff"), Cursor: []byte{1}}}},
}

func TestProgressLastsUntilItIsRemoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "progress")
	open := func(want Progress) *File {
		t.Helper()
		file, got, err := Open(path, sample.Job)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
		return file
	}
	if err := open(Progress{}).Save(sample.Progress); err != nil {
		t.Fatal(err)
	}
	if err := open(sample.Progress).Remove(); err != nil {
		t.Fatal(err)
	}
	open(Progress{})
}

func TestWhatDoesNotFitIsRefusedAndKept(t *testing.T) {
	good := string(encode(sample))
	other := func(change func(*Job)) string {
		changed := sample
		change(&changed.Job)
		return string(encode(changed))
	}
	for _, test := range []struct{ text, want string }{
		{"id,name\n", "is not a progress file"},
		{`{"key":"a","value":"b"}`, "is not a progress file"},
		{good[:len(good)/2], "is damaged"},
		{strings.Replace(good, `"records":77`, `"records":78`, 1), "is damaged"},
		{`{"kaisoProgress":2,"checksum":"other"}`, "has format 2"},
		{other(func(j *Job) { j.Command = "import" }), "written by kaiso import"},
		{other(func(j *Job) { j.ClusterID = "c2" }), "another cluster"},
		{other(func(j *Job) { j.KeyspaceID = 1 }), "an earlier keyspace"},
		{other(func(j *Job) { j.Keyspace, j.KeyspaceID = "users", 3 }), `the keyspace "users"`},
		{other(func(j *Job) { j.Keys.End = []byte("m") }), "another range"},
		{other(func(j *Job) { j.IfAbsent = true }), "--if-absent=true"},
	} {
		path := filepath.Join(t.TempDir(), "progress")
		if err := os.WriteFile(path, []byte(test.text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _, err := Open(path, sample.Job)
		if kept, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), test.want) || string(kept) != test.text {
			t.Errorf("%s: got %v; want %s", test.text, err, test.want)
		}
	}
}

func FuzzProgressFile(f *testing.F) {
	f.Add(encode(sample))
	f.Add(encode(state{}))
	f.Add([]byte(`{"kaisoProgress":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		// A change that passes the checksum must have left the state as it was.
		if s, err := decode(text); err == nil && !bytes.Equal(encode(s), encode(sample)) && !bytes.Equal(encode(s), encode(state{})) {
			t.Fatalf("read %+v", s)
		}
	})
}
