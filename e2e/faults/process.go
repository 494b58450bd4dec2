package faults

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// process is the far end of one connection. It answers each command with a line.
type process struct {
	conn     *net.UnixConn
	handle   *os.Process
	answered atomic.Int64
	ended    atomic.Bool

	sending sync.Mutex
	sent    int64
}

func attach(conn *net.UnixConn) (*process, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *syscall.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(err, peerErr); err != nil {
		return nil, err
	}
	handle, err := os.FindProcess(int(peer.Pid))
	if err != nil {
		return nil, err
	}
	p := &process{conn: conn, handle: handle}
	go func() {
		for answers := bufio.NewScanner(conn); answers.Scan(); {
			p.answered.Add(1)
		}
		conn.Close()
		p.ended.Store(true)
	}()
	return p, nil
}

// send returns the command's number. It can fail only for a process that has ended, which the reader notices.
func (p *process) send(command string) int64 {
	p.sending.Lock()
	defer p.sending.Unlock()
	fmt.Fprintln(p.conn, command)
	p.sent++
	return p.sent
}

// obeyed is about one command, since those that follow a fatal one are never answered.
func (p *process) obeyed(number int64) bool { return p.answered.Load() >= number }

func (p *process) resume() { _ = p.handle.Signal(syscall.SIGCONT) }

func (p *process) stopped() bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.handle.Pid))
	return bytes.Contains(status, []byte("\nState:\tT"))
}
