package rig

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// callerHeader names the node that makes a call between agents.
	callerHeader = "kaiso-node"
	anyClient    = ""
	// hpackTableBytes is HTTP/2's initial size.
	hpackTableBytes = 4096
)

// proxy forwards gRPC connections, and can hold back the bytes of those of a caller.
type proxy struct {
	listener net.Listener
	target   string
	held     atomic.Int64

	mu sync.Mutex
	// cuts has a channel for each caller that is cut, which closes when the cut ends.
	cuts map[string]chan struct{}
}

// link is one forwarded connection. Its caller is nil until its first call.
type link struct {
	caller atomic.Pointer[string]
}

func newProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	p := &proxy{listener: listener, target: target, cuts: map[string]chan struct{}{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.forward(t.Context(), front) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.heal()
		running.Wait()
	})
	return p
}

func (p *proxy) address() string { return p.listener.Addr().String() }

func (p *proxy) cut(caller string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cuts[caller] == nil {
		p.cuts[caller] = make(chan struct{})
	}
}

func (p *proxy) heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cut := range p.cuts {
		close(cut)
	}
	clear(p.cuts)
}

// pass returns once the link is not cut.
func (p *proxy) pass(l *link) {
	caller := l.caller.Load()
	if caller == nil {
		return
	}
	p.mu.Lock()
	cut := p.cuts[*caller]
	p.mu.Unlock()
	if cut != nil {
		p.held.Add(1)
		<-cut
	}
}

func (p *proxy) forward(ctx context.Context, front net.Conn) {
	defer front.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	back, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() {
		front.Close()
		back.Close()
	})
	l := &link{}
	pump := func(to io.Writer, from io.Reader) {
		defer stop()
		for buffer := make([]byte, 32<<10); ; {
			n, readErr := from.Read(buffer)
			p.pass(l) // The end of a connection is held back too.
			if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
				return
			}
		}
	}
	var replies sync.WaitGroup
	replies.Go(func() { pump(front, back) })
	unsent := l.identify(back, front)
	pump(back, io.MultiReader(unsent, front))
	replies.Wait()
}

// identify forwards HTTP/2's handshake, and takes the caller from the headers of the first call.
// It returns what it has read but not forwarded.
func (l *link) identify(to io.Writer, from io.Reader) (unsent *bytes.Buffer) {
	unsent = &bytes.Buffer{}
	if _, err := io.CopyN(unsent, from, int64(len(http2.ClientPreface))); err != nil {
		return unsent
	}
	frames := http2.NewFramer(nil, io.TeeReader(from, unsent))
	frames.ReadMetaHeaders = hpack.NewDecoder(hpackTableBytes, nil)
	for {
		if _, err := unsent.WriteTo(to); err != nil {
			return unsent
		}
		frame, err := frames.ReadFrame()
		if err != nil {
			return unsent
		}
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok {
			caller := anyClient
			for _, field := range headers.RegularFields() {
				if field.Name == callerHeader {
					caller = field.Value
				}
			}
			l.caller.Store(&caller)
			return unsent
		}
	}
}
