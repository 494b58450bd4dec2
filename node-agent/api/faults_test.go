package api

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/internal/limits"
)

// A gRPC client pings every 10 seconds at most, so this one speaks HTTP/2 itself.
func TestAnIdleClientMayPing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.equal(limits.KeepaliveMinTime < limits.KeepaliveTime/2, true)
	connection := must(net.Dial("tcp", r.connection.Target()))
	defer connection.Close()
	r.ok(connection.SetDeadline(time.Now().Add(time.Minute)))
	r.ok(errorOf(io.WriteString(connection, http2.ClientPreface)))
	framer := http2.NewFramer(connection, connection)
	r.ok(framer.WriteSettings())
	// gRPC ends a connection at the third ping that is too early, after it has answered it.
	for i, pause := range []time.Duration{0, 1, 1, 1, 0} {
		time.Sleep(pause * (limits.KeepaliveMinTime + 100*time.Millisecond))
		r.ok(framer.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			switch frame := must(framer.ReadFrame()).(type) {
			case *http2.GoAwayFrame:
				t.Fatalf("at ping %d, the agent ended the connection: %s", i, frame.DebugData())
			case *http2.PingFrame:
				answered = frame.IsAck()
			}
		}
	}
}

// breakLog makes writes to the commit log fail, by making its descriptor read-only.
func (r *rig) breakLog() {
	r.Helper()
	folder := filepath.Join(must(filepath.EvalSymlinks(r.storage.Tiers[0].Devices[0].Path)), "log")
	broken := false
	for _, descriptor := range must(filepath.Glob("/proc/self/fd/*")) {
		if path, _ := os.Readlink(descriptor); strings.HasPrefix(path, folder) {
			readOnly := must(os.Open(path))
			r.ok(unix.Dup2(int(readOnly.Fd()), must(strconv.Atoi(filepath.Base(descriptor)))))
			r.ok(readOnly.Close())
			broken = true
		}
	}
	if !broken {
		r.Fatalf("no log is open in %s", folder)
	}
}

func TestAShardServesReadsAfterAnIOError(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ok(errorOf(r.count(writeID(1, 1, 1))))
	r.breakLog()
	e := r.refused("UNAVAILABLE", errorOf(r.count(writeID(1, 2, 1))))
	r.equal(e.Outcome, "OUTCOME_MAY_HAVE_APPLIED")
	r.contains(e.Message, "restart the agent")

	r.equal(r.refused("UNAVAILABLE", errorOf(r.count(writeID(2, 1, 1)))).Outcome, "OUTCOME_NOT_APPLIED")
	r.equal([]any{r.value("k"), len(r.problems())}, "[1 1]")

	r.restart()
	r.equal(must(r.count(resent(writeID(1, 2, 1), time.Second))), 2)
	r.equal([]any{r.value("k"), len(r.problems())}, "[2 0]")
}
