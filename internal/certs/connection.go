package certs

import (
	"net"
	"time"
)

// check judges the certificate at a connection's other end, and says when to do so again.
type check func(*material) (until time.Time, _ error)

// connection is one that Watch reviews until it is closed.
type connection struct {
	net.Conn
	keyring *Keyring
	check   check

	// These belong to Watch.
	checkedWith *material
	until       time.Time
}

func (k *Keyring) track(secured net.Conn, check check) net.Conn {
	c := &connection{Conn: secured, keyring: k, check: check}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.open[c] = struct{}{}
	return c
}

func (c *connection) Close() error {
	c.keyring.mu.Lock()
	delete(c.keyring.open, c)
	c.keyring.mu.Unlock()
	return c.Conn.Close()
}

// review returns why the other end's certificate is no longer good.
func (c *connection) review(m *material) (err error) {
	if m != c.checkedWith || time.Now().After(c.until) {
		c.checkedWith = m
		c.until, err = c.check(m)
	}
	return err
}
