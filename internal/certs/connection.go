package certs

import (
	"net"
	"sync"
	"time"
)

// connection is one with TLS. It gives the socket all of a write's records at once, where crypto/tls
// would make a system call for each 16 KiB.
type connection struct {
	net.Conn
	socket *socket
	forget func()

	// verify checks the other end's certificate. The fields below it belong to Watch.
	verify       func(*material) (expiry time.Time, _ error)
	verifiedWith *material
	expiry       time.Time
}

// review returns why the other end's certificate is no longer good.
func (c *connection) review(m *material) (err error) {
	if m != c.verifiedWith || time.Now().After(c.expiry) {
		c.verifiedWith = m
		c.expiry, err = c.verify(m)
	}
	return err
}

// track has Watch review a connection until it is closed.
func (k *Keyring) track(c *connection, verify func(*material) (time.Time, error)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.verify, k.open[c] = verify, struct{}{}
	c.forget = func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.open, c)
	}
}

func (c *connection) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		c.socket.hold()
		n, sealErr := c.Conn.Write(data[written:min(len(data), written+heldBytes)])
		if err = c.socket.release(); err == nil {
			written, err = written+n, sealErr
		}
	}
	return written, err
}

// Close sends no farewell, which could block. HTTP/2's framing shows a cut message without one.
func (c *connection) Close() error {
	if c.forget != nil {
		c.forget()
	}
	return c.socket.Close()
}

const heldBytes = 256 << 10

var heldPool = sync.Pool{New: func() any { return new([]byte) }}

// socket lies under TLS, and gathers what is written between hold and release.
type socket struct {
	net.Conn
	mu   sync.Mutex // TLS may also write while it reads.
	held *[]byte
}

func (s *socket) hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = heldPool.Get().(*[]byte)
	}
}

func (s *socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(data)
	}
	*s.held = append(*s.held, data...)
	return len(data), nil
}

func (s *socket) release() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held != nil {
		_, err = s.Conn.Write(*s.held)
		*s.held = (*s.held)[:0]
		heldPool.Put(s.held)
		s.held = nil
	}
	return err
}
