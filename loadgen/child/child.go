// Package child runs a server as a process that never outlives this one.
package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
	pollEvery    = 20 * time.Millisecond
	logTailBytes = 2000
)

// Process is a running server.
type Process struct {
	name, logFile string
	id            int
	cancel        context.CancelFunc
	exited        chan struct{}
}

// Beside finds a file by its path from the running program's folder.
func Beside(path string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path = filepath.Join(filepath.Dir(self), path)
	_, err = os.Stat(path)
	return path, err
}

// Start runs a program until Stop, or until ctx ends. Its output goes to logFile.
func Start(ctx context.Context, logFile, program string, arguments ...string) (*Process, error) {
	return StartWith(ctx, nil, logFile, program, arguments...)
}

// StartWith is Start with further variables, each NAME=VALUE.
func StartWith(ctx context.Context, variables []string, logFile, program string, arguments ...string) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ctx, cancel := context.WithCancel(ctx)
	p := &Process{name: filepath.Base(program), logFile: logFile, cancel: cancel, exited: make(chan struct{})}
	command := exec.CommandContext(ctx, program, arguments...)
	command.Stdout, command.Stderr, command.Env = log, log, append(os.Environ(), variables...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = stopTimeout
	// Its own group keeps the terminal's Ctrl-C from it, so that it is told to stop only once.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	p.id = command.Process.Pid
	go func() {
		_ = command.Wait() // Await tells of an early end, with the output that explains it.
		close(p.exited)
	}()
	return p, nil
}

// ID is the kernel's number for the process.
func (p *Process) ID() int { return p.id }

// Await repeats a check until it passes. It fails if the process ends first, or takes too long.
func (p *Process) Await(check func() error) error {
	deadline := time.After(startTimeout)
	for err := check(); err != nil; err = check() {
		select {
		case <-time.After(pollEvery):
			continue
		case <-deadline:
		case <-p.exited:
		}
		output, _ := os.ReadFile(p.logFile)
		return fmt.Errorf("%s did not get ready (%w): %s", p.name, err, bytes.TrimSpace(output[max(len(output)-logTailBytes, 0):]))
	}
	return nil
}

// Stop ends the process and waits for it.
func (p *Process) Stop() {
	p.cancel()
	<-p.exited
}
