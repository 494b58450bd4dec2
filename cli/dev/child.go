package dev

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"kaiso.dev/kaiso/cli/terminal"
)

const (
	// stopGrace is how long a child may take to stop before it is killed, which loses nothing.
	stopGrace = 10 * time.Second
	// The wait before a restart doubles between these, and starts again after a steady run.
	minBackoff, maxBackoff = 100 * time.Millisecond, 5 * time.Second
	steadyRun              = 5 * time.Second
	// A failure quotes this much of the end of the child's log.
	quotedBytes, quotedLines = 4096, 3
)

// child is a program that prints "listening HOST:PORT" once it accepts calls.
type child struct {
	name, program, logPath string
	// arguments prepares a run that listens on an address.
	arguments func(address string) ([]string, error)
	// address has its port fixed by the first run.
	address string
	// dashboard is what the controller prints before that, as "dashboard URL".
	dashboard url.URL
}

// run returns when the process has ended, and says why. It stops the process when ctx ends.
// The process holds lock open, and listening is called if it gets that far.
func (c *child) run(ctx context.Context, lock *os.File, listening func(address string, pid int)) error {
	arguments, err := c.arguments(c.address)
	if err != nil {
		return err
	}
	logFile, err := os.OpenFile(c.logPath, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	logStart, _ := logFile.Seek(0, io.SeekEnd)

	// The kernel sends Pdeathsig when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	process := exec.CommandContext(ctx, c.program, arguments...)
	// In its own group, a child does not see the terminal's Ctrl-C and so never seems to crash.
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	process.WaitDelay, process.Stderr, process.ExtraFiles = stopGrace, logFile, []*os.File{lock}
	output, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if text, found := strings.CutPrefix(lines.Text(), "dashboard "); found {
			_ = c.dashboard.UnmarshalBinary([]byte(text)) // The controller has just made it.
		}
		if address, found := strings.CutPrefix(lines.Text(), "listening "); found {
			c.address = address
			listening(address, process.Process.Pid)
			break
		}
	}
	_, _ = io.Copy(logFile, output)
	_ = process.Wait() // ProcessState says it better.
	if !process.ProcessState.Exited() {
		return fmt.Errorf("%s; its log is %s", process.ProcessState, c.logPath)
	}
	return fmt.Errorf("%s; its log, %s, ends:\n  %s", process.ProcessState, c.logPath, lastLines(logFile, logStart))
}

func lastLines(file *os.File, from int64) string {
	end, _ := file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(file, max(from, end-quotedBytes), quotedBytes))
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	lines = lines[max(0, len(lines)-quotedLines):]
	for i, line := range lines {
		lines[i] = terminal.Escape(line)
	}
	return strings.Join(lines, "\n  ")
}

// start returns a child's address once it listens, and from then on restarts it whenever
// it ends, until ctx does or its node is removed.
func (c *cluster) start(ctx context.Context, process *child) (string, error) {
	started, failed := make(chan string, 1), make(chan error, 1)
	c.children.Go(func() {
		restarting := false
		for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
			began := time.Now()
			err := process.run(ctx, c.lock, func(address string, pid int) {
				c.manifest.setProcess(process.name, pid)
				if restarting {
					c.log.Printf("%s is back, at %s", process.name, address)
				} else {
					if process.dashboard.Host != "" {
						c.manifest.dashboard = process.dashboard.String()
					}
					started <- address
				}
				restarting = true
			})
			if !restarting {
				failed <- fmt.Errorf("%s could not start: %w", process.name, err)
				return
			}
			if ctx.Err() != nil {
				return
			}
			c.manifest.setProcess(process.name, 0)
			if c.removed(ctx, process.name) {
				return
			}
			if time.Since(began) > steadyRun {
				backoff = minBackoff
			}
			c.log.Printf("restarting %s in %s: %v", process.name, backoff, err)
			select {
			case <-time.After(backoff):
			case <-ctx.Done():
				return
			}
		}
	})
	select {
	case address := <-started:
		return address, nil
	case err := <-failed:
		return "", err
	}
}
