// Package loopback finds addresses for programs that cannot pick their own, and keeps others from taking them.
package loopback

import (
	"errors"
	"fmt"
	"syscall"
)

// Hold returns an address that stays the caller's own until release, also while nothing listens on it.
// The kernel gives a bound port to nobody else, and SO_REUSEADDR lets a program that names it listen there.
func Hold() (address string, release func(), err error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", nil, fmt.Errorf("reserve a port: %w", err)
	}
	release = func() { syscall.Close(socket) }
	errReuse := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	errBind := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, errName := syscall.Getsockname(socket)
	if err := errors.Join(errReuse, errBind, errName); err != nil {
		release()
		return "", nil, fmt.Errorf("reserve a port: %w", err)
	}
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port), release, nil
}

// Test is the part of testing.TB that Reserve needs.
type Test interface {
	Cleanup(func())
	Fatal(...any)
}

// Reserve holds an address until a test ends.
func Reserve(t Test) string {
	address, release, err := Hold()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return address
}
