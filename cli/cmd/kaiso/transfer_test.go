package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func exportOf(keys ...string) (lines string) {
	for _, key := range keys {
		lines += fmt.Sprintf(`{"key":%q,"value":"v"}`+"\n", key)
	}
	return lines
}

func (s shell) file(content string) string {
	path := filepath.Join(s.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

func TestTransfersKeepToTheirRange(t *testing.T) {
	s := newShell(t)
	summary, _ := s.run(exitDone, "", "import", s.file(exportOf("a", "b1", "b2", "c", "d")), "--start", "b1", "--end", "d")
	s.wantParts(summary, "Imported 3 records", "2 outside the range")
	s.wantOutput(exportOf("b1", "b2", "c"), "export")
	s.wantOutput(exportOf("b2"), "export", "--prefix", "b", "--start", "b2")
	s.wantOutput(exportOf("b1"), "scan", "--json", "--end", "b2")
	sum, _ := s.run(exitDone, "", "checksum", "--prefix", "b")
	s.run(exitDone, "", "delete", "c")
	s.wantOutput(sum, "checksum")

	output := s.file("replaced")
	s.wantOutput("Exported 2 keys (50 B).\n", "export", "--output", output)
	written, _ := os.ReadFile(output)
	if beside, _ := os.ReadDir(filepath.Dir(output)); string(written) != exportOf("b1", "b2") || len(beside) != 1 {
		t.Errorf("wrote %q, in %v", written, beside)
	}
}

func TestChecksumSeesKeysValuesAndExpiriesAlone(t *testing.T) {
	s := newShell(t)
	s.wantOutput(strings.Repeat("0", 64)+" keys=0 bytes=0\n", "checksum")
	// People keep checksums, so the definition in docs/import.md must not change. Python's hashlib gave this one.
	const want = "193d610421d7697492021c4f78363728795468fc15746a76953534ac8bf56004 keys=2 bytes=5\n"
	const original = `{"key":"ab","value":"c"} {"key":"d","value":"e","expiresAt":"2999-01-01T00:00:00Z"}`
	for _, change := range []string{
		`{"key":"ab","value":"e"} {"key":"d","value":"c","expiresAt":"2999-01-01T00:00:00Z"}`,
		`{"key":"d","value":"e","expiresAt":"2999-01-01T00:00:00.001Z"}`,
		`{"key":"d","value":"e"}`,
	} {
		s.run(exitDone, original, "import", "-")
		s.wantOutput(want, "checksum")
		s.run(exitDone, change, "import", "-")
		if got, _ := s.run(exitDone, "", "checksum"); got == want {
			t.Errorf("%s changed nothing", change)
		}
	}
	unexpiring, _ := s.run(exitDone, "", "checksum")
	s.run(exitDone, original, "import", "-")
	s.wantOutput(unexpiring, "checksum", "--ignore-expiry")
}

func TestImportIfAbsentOverwritesNothing(t *testing.T) {
	s := newShell(t)
	s.run(exitDone, "", "put", "a", "live")
	const lines = `{"key":"a","value":"old"} {"key":"a","value":"","expiresAt":"2001-01-01T00:00:00Z"}
{"key":"b","value":"first"}
{"key":"b","value":"second"}`
	for _, path := range []string{"-", s.file(lines)} {
		s.run(exitDone, "", "delete", "b")
		stdout, stderr := s.run(exitDone, lines, "import", path, "--if-absent")
		s.wantParts(stdout, "Imported 1 record ", "3 whose key existed")
		s.wantParts(stderr, `line 3: repeats the key "b" of line 2, and is passed over`)
		s.wantOutput("a\tlive\nb\tfirst\n", "scan")
	}
	s.run(exitDone, lines, "import", "-")
	s.wantOutput("b\tsecond\n", "scan")
}

func TestTransfersRunAtLowPriority(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	echo := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return status.Errorf(codes.InvalidArgument, "priority %v", metadata.ValueFromIncomingContext(stream.Context(), "kaiso-priority"))
	}))
	go func() { _ = echo.Serve(listener) }() // It ends at Stop.
	defer echo.Stop()
	for command, want := range map[string]string{
		"import -": "[low]", "export": "[low]", "checksum": "[low]", "export --low-priority=false": "[]", "scan": "[]",
	} {
		var stderr strings.Builder
		run(append(strings.Fields(command), "--endpoint", listener.Addr().String()), strings.NewReader(""), io.Discard, &stderr)
		shell{T: t}.wantParts(command+": "+stderr.String(), "priority "+want)
	}
}

func TestMistakesInTransfersNameTheirCause(t *testing.T) {
	s, folder := newShell(t), t.TempDir()
	input, output := s.file(exportOf("a")), filepath.Join(folder, "out")
	for want, args := range map[string][]string{
		"no key can meet":        {"checksum", "--start", "m", "--end", "a"},
		"give 1 to 64":           {"export", "--parallel", "0"},
		"give 1 to 1024":         {"import", input, "--parallel", "5000"},
		"--rate counts bytes":    {"import", input, "--rate", "100"},
		"pipes cannot be":        {"import", "-", "--resume", output},
		"name a file with":       {"export", "--resume", output},
		"apart from " + folder:   {"import", folder, "--resume", output},
		"a file of its own":      {"export", "-o", output, "--resume", output},
		"is not a progress file": {"import", input, "--resume", s.file("id\n")},
		"write the progress":     {"import", input, "--resume", filepath.Join(output, "absent")},
		"is not a regular file":  {"export", "-o", folder},
		"are for tables":         {"import", input, "--lowercase-columns"},
	} {
		_, stderr := s.run(exitFailed, "", args...)
		s.wantParts(stderr, want)
	}
	s.wantOutput("", "export")
}
