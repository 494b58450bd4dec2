package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that can be started again and again. All of its runs share one log.
// A run that ends with a panic or a crash fails the test.
type Process struct {
	Name string

	t       *testing.T
	logPath string
	prepare func() *exec.Cmd

	command  *exec.Cmd
	ended    chan struct{}
	logStart int // Where the latest run's lines begin.
	paused   bool
}

func (c *Cluster) newProcess(name string, prepare func() *exec.Cmd) *Process {
	p := &Process{Name: name, t: c.t, logPath: filepath.Join(c.dir, name+".log"), prepare: prepare, ended: make(chan struct{})}
	close(p.ended)
	c.t.Cleanup(p.Kill)
	return p
}

// Start returns once the program listens.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	p.awaitListening()
}

// Launch starts the program and does not wait.
func (p *Process) Launch() {
	p.t.Helper()
	if p.Running() {
		p.t.Fatalf("%s already runs", p.Name)
	}
	p.note("start")
	log := p.openLog()
	defer log.Close()
	command, ended, logStart := p.prepare(), make(chan struct{}), len(p.Log())
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(p.t, command.Start())
	p.command, p.ended, p.logStart, p.paused = command, ended, logStart, false
	go func() {
		defer close(ended)
		_ = command.Wait() // ProcessState keeps the outcome.
		status, _ := command.ProcessState.Sys().(syscall.WaitStatus)
		signaled := status.Signaled() && status.Signal() != syscall.SIGKILL && status.Signal() != syscall.SIGTERM
		// Go's runtime exits with the same status as a refusal to start, but dumps its goroutines.
		if lines := p.Log()[logStart:]; signaled || strings.Contains(lines, "\ngoroutine ") {
			p.t.Errorf("%s crashed (%s): %.3000s", p.Name, command.ProcessState, lines[max(0, strings.Index(lines, "\ngoroutine ")-1000):])
		}
	}()
}

func (p *Process) awaitListening() {
	p.t.Helper()
	Eventually(p.t, p.Name+" to listen", func() error {
		if !p.Running() {
			p.t.Fatalf("%s ended with %s", p.Name, p.command.ProcessState)
		}
		if !strings.Contains("\n"+p.Log()[p.logStart:], "\nlistening ") {
			return errors.New("it has not said so")
		}
		return nil
	})
}

// Running is true from a start until the process ends, also while it is paused.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// PID is that of the latest run.
func (p *Process) PID() int { return p.command.Process.Pid }

// Kill sends SIGKILL, if the process runs, and waits for its end.
func (p *Process) Kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	p.Wait()
}

// Stop sends SIGTERM and requires a clean end.
func (p *Process) Stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s ended with status %d", p.Name, status)
	}
}

// Wait returns the exit status once the process has ended: -1 after a signal, or if it never ran.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%s still runs", p.Name)
	}
	if p.command == nil {
		return -1
	}
	return p.command.ProcessState.ExitCode()
}

// Pause freezes the process with SIGSTOP, and returns once all of its threads stand still.
func (p *Process) Pause() {
	p.t.Helper()
	p.signal(syscall.SIGSTOP)
	p.paused = true
	Eventually(p.t, p.Name+" to freeze", func() error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); err == nil && !strings.Contains(string(stat), ") T ") {
				return fmt.Errorf("a thread is at %.40s", stat)
			}
		}
		return nil
	})
}

// Resume undoes Pause.
func (p *Process) Resume() {
	p.t.Helper()
	p.signal(syscall.SIGCONT)
	p.paused = false
}

func (p *Process) signal(signal syscall.Signal) {
	if p.Running() {
		p.note("signal: " + signal.String())
		_ = p.command.Process.Signal(signal) // It may have just ended.
	}
}

// Log returns what all runs have written so far, with a line for each thing that the rig did to them.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath) // There is none before the first start.
	return string(text)
}

func (p *Process) note(event string) {
	log := p.openLog()
	defer log.Close()
	fmt.Fprintf(log, "time=%s RIG %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), event)
}

func (p *Process) openLog() *os.File {
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(p.t, err)
	return log
}
