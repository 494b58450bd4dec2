package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/loopback"
	"kaiso.dev/kaiso/node-agent/agent"
)

// shell runs commands against an agent of its own.
type shell struct {
	*testing.T
	agent *agent.Agent
}

func newShell(t *testing.T) shell {
	disk := agent.Tier{Name: "disk", AllowVolatile: true, Devices: []agent.Device{{Path: t.TempDir(), Capacity: 2 << 30}}}
	started, err := agent.Start(agent.Config{Listen: loopback.Reserve(t), SkipProfiling: true, Tiers: []agent.Tier{disk}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(started.Close)
	return shell{t, started}
}

func (s shell) run(wantStatus int, stdin string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errOut strings.Builder
	args = append([]string{"--endpoint", s.agent.Address(), "--timeout", "1m"}, args...)
	if status := run(args, strings.NewReader(stdin), &out, &errOut); status != wantStatus {
		s.Fatalf("%.100q: status %d, want %d\n%s", args, status, wantStatus, &errOut)
	}
	return out.String(), errOut.String()
}

func (s shell) wantOutput(want string, args ...string) {
	s.Helper()
	if got, stderr := s.run(exitDone, "", args...); got != want || stderr != "" {
		s.Errorf("%q:\n got %.300q\nwant %.300q\n%s", args, got, want, stderr)
	}
}

func (s shell) wantParts(got string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.Errorf("%q is missing from %q", part, got)
		}
	}
}

func TestPutGetDelete(t *testing.T) {
	s := newShell(t)
	s.run(exitNotFoundOrConditionFailed, "", "get", "k")
	s.run(exitDone, "\x00\xff\n", "put", "k", "-", "--if-absent")
	s.run(exitNotFoundOrConditionFailed, "", "put", "k", "other", "--if-absent")
	s.wantOutput("\x00\xff\n", "get", "k")
	s.wantOutput("", "delete", "k")
	s.wantOutput("", "delete", "k")
	s.run(exitNotFoundOrConditionFailed, "", "get", "k")
}

func TestMistakesNameTheirCause(t *testing.T) {
	s := newShell(t)
	for want, args := range map[string][]string{
		"usage: kaiso put KEY VALUE": {"put", "k"},
		"goes after --":              {"put", "k", "-5"},
		"--ttl must be positive":     {"put", "k", "v", "--ttl", "0s"},
		"the key is empty":           {"get", ""},
		"key_bytes":                  {"get", strings.Repeat("k", limits.KeyBytes+1)},
		"value_bytes":                {"put", "k", "-"},
		`"nope"`:                     {"import", "-", "--keyspace", "nope"},
		"HOST:PORT":                  {"export", "--endpoint", "nowhere"},
		`no\x1bfile`:                 {"import", filepath.Join(t.TempDir(), "no\x1bfile")},
		"leave out --key":            {"import", t.TempDir(), "--key", "id"},
		"Did you mean":               {"scna"},
	} {
		_, stderr := s.run(exitFailed, strings.Repeat("v", limits.ValueBytes+1), args...)
		s.wantParts(stderr, want)
	}
	s.agent.Close()
	_, stderr := s.run(exitFailed, "", "get", "k")
	s.wantParts(stderr, "connection refused", s.agent.Address())
}

func TestScan(t *testing.T) {
	s := newShell(t)
	s.run(exitDone, `{"key":"a1","value":"<\u001b[2J\u009b\n"}
{"keyBase64":"Yf8=","valueBase64":"/w==","expiresAt":"2999-01-02T03:04:05.678Z"}
{"key":"b","value":"`+strings.Repeat("é", 300)+`"}`, "import", "-")

	s.wantOutput(`{"key":"a1","value":"<\u001b[2J\u009b\n"}`+"\n", "scan", "--json", "--limit", "1")
	s.wantOutput("a\\xff\t\\xff\t(expires 2999-01-02T03:04:05Z)\na1\t<\\x1b[2J\\u009b\\n\n", "scan", "--prefix", "a", "--reverse")
	s.wantOutput("b\t"+strings.Repeat("é", 200)+"... (600 B)\n", "scan", "--prefix", "b")
}

func TestExportThenImportReturnsEveryByteAndTheExpiry(t *testing.T) {
	from, to := newShell(t), newShell(t)
	values := map[string]string{"empty": "", " ": "\uFEFF\r\n", "\xff\x00": "\xc3\x28", "large": strings.Repeat("\x00", 2<<20)}
	for key, value := range values {
		from.run(exitDone, value, "put", key, "-")
	}
	from.run(exitDone, "", "put", "brief", "v", "--ttl", "1h")
	export, _ := from.run(exitDone, "", "export")
	if n := strings.Count(export, "expiresAt"); n != 1 {
		t.Errorf("%d keys have an expiry", n)
	}
	summary, _ := to.run(exitDone, export+`{"key":"gone","value":"","expiresAt":"2001-01-01T00:00:00Z"}`, "import", "-")
	to.wantParts(summary, "Imported 5 records", "1 that had expired")
	to.wantOutput(export, "export")
	for key, value := range values {
		to.wantOutput(value, "get", key)
	}
}

func TestImportKeepsTheLastRowOfAKey(t *testing.T) {
	s := newShell(t)
	var table strings.Builder
	table.WriteString("id,row\n")
	for row := range 3000 {
		fmt.Fprintf(&table, "%03d,%d\n", row/10, row)
	}
	stdout, stderr := s.run(exitDone, table.String(), "import", "-", "--key", "id")
	s.wantParts(stdout, "Imported 3,000 records", "2,700 repeated a key")
	s.wantParts(stderr, `line 3: repeats the key "000" of line 2`, "counted, but not shown")
	var want strings.Builder
	for id := range 300 {
		fmt.Fprintf(&want, "%03d\t{\"id\":\"%03d\",\"row\":\"%d\"}\n", id, id, id*10+9)
	}
	s.wantOutput(want.String(), "scan")
}

func TestImportStoresTheRestAndFailsWhenItLeavesSomethingOut(t *testing.T) {
	s, folder := newShell(t), t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(folder, "file"), []byte("x"), 0o600),
		os.Symlink("file", filepath.Join(folder, "link\x1b"))); err != nil {
		t.Fatal(err)
	}
	_, stderr := s.run(exitFailed, "", "import", folder)
	s.wantParts(stderr, `link\x1b: left out: a symbolic link`)
	_, stderr = s.run(exitFailed, "id,v\n,1\nk,2\n", "import", "-", "--key", "id")
	s.wantParts(stderr, "line 2: left out: the key is empty", "1 item could not be imported")
	s.wantOutput("file\tx\nk\t{\"id\":\"k\",\"v\":\"2\"}\n", "scan")
}

// stopsAgent is endless JSON that, part-way, stops the agent.
type stopsAgent struct {
	shell
	rows int
}

func (r *stopsAgent) Read(p []byte) (int, error) {
	if r.rows++; r.rows == 100 {
		r.agent.Close()
	}
	return copy(p, fmt.Sprintf(`{"id":%d}`, r.rows)), nil
}

func TestImportStopsWhenTheAgentIsGone(t *testing.T) {
	s := newShell(t)
	var stderr strings.Builder
	args := []string{"import", "-", "--key", "id", "--endpoint", s.agent.Address(), "--timeout", "2s"}
	if status := run(args, &stopsAgent{shell: s}, io.Discard, &stderr); status != exitFailed {
		t.Errorf("status %d", status)
	}
	s.wantParts(stderr.String(), "the import stopped: line 1: timed out")
}
