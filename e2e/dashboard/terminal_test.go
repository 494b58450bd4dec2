package dashboard

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/e2e/rig"
)

func checkTopInATerminal(c cluster) {
	t := c.t
	t.Helper()
	keyboard, terminal := openTerminal(t)
	before, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	rig.Must(t, err)
	top := c.command("top", "--timeout", rig.Patience.String())
	top.Stdin, top.Stdout, top.Stderr = terminal, terminal, terminal
	rig.Must(t, top.Start())
	var screen []byte
	typeAndAwait := func(keys string, texts ...string) {
		t.Helper()
		_, err := keyboard.WriteString(keys)
		rig.Must(t, err)
		rig.Must(t, keyboard.SetReadDeadline(time.Now().Add(rig.Patience)))
		for part := make([]byte, 4096); !hasAll(string(screen), texts); {
			n, err := keyboard.Read(part)
			if screen = append(screen, part[:n]...); err != nil {
				t.Fatalf("top has not shown %q (%v): %q", texts, err, screen)
			}
		}
	}
	typeAndAwait("", "agent-1", "sort (by calls)")
	typeAndAwait("s", "sort (by latency)")
	typeAndAwait("q", "\x1b[?1049l")
	rig.Must(t, top.Wait())
	if after, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || *after != *before {
		t.Errorf("top left the terminal as %v (%v); it was %v", after, err, before)
	}
}

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	rig.Must(t, err)
	keyboard = os.NewFile(uintptr(fd), "keyboard")
	t.Cleanup(func() { keyboard.Close() })
	rig.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	rig.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Must(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}
