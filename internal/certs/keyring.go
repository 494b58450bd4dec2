package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	reloadEvery = time.Second
	// A warning that stays true is repeated this often.
	warnEvery = 10 * time.Minute
)

// Keyring is the last good content of some Files. It is safe for concurrent use.
// A nil Keyring is a process without TLS.
type Keyring struct {
	files Files
	// role is Client for anything but a server, whose certificate must also be good for host.
	role Role
	host string
	log  *slog.Logger

	current   atomic.Pointer[material]
	reloading sync.Mutex

	mu     sync.Mutex
	warned map[string]time.Time
	open   map[*connection]struct{}
}

// OpenClient reads a client's files, each of which is optional, and reads them again for each connection.
func OpenClient(files Files) (*Keyring, error) {
	if (files.Cert == "") != (files.Key == "") {
		return nil, errors.New("a certificate and its key go together: give both files, or neither")
	}
	return open(&Keyring{files: files, role: Client, log: slog.New(slog.DiscardHandler)})
}

// OpenServer reads the files of a part of the cluster, which others reach at host. It refuses
// a certificate that they would. Watch keeps it current.
func OpenServer(files Files, role Role, host string, log *slog.Logger) (*Keyring, error) {
	if files.CA == "" || files.ClientCA == "" || files.Cert == "" || files.Key == "" {
		return nil, errors.New("a server needs all four of the CA, the clients' CA, its certificate and its key: `kaiso certs` makes them")
	}
	return open(&Keyring{files: files, role: role, host: host, log: log})
}

func open(k *Keyring) (*Keyring, error) {
	k.warned, k.open = map[string]time.Time{}, map[*connection]struct{}{}
	if err := k.reload(); err != nil {
		return nil, err
	}
	return k, nil
}

// reload puts the files in force if they have changed and are good together.
func (k *Keyring) reload() error {
	k.reloading.Lock()
	defer k.reloading.Unlock()
	last := k.current.Load()
	read, err := k.files.read()
	if err != nil || last != nil && last.texts == read {
		return err
	}
	next, err := k.files.parse(read)
	if err != nil {
		return err
	}
	switch {
	case k.role.Serves():
		err = k.checkOwn(next)
	case last != nil && next.pair != nil:
		// A client's first certificate is for the server's clock to judge.
		err = checkDates(next.chain[0])
	}
	if err != nil {
		return fmt.Errorf("the certificate in %s %w", k.files.Cert, err)
	}
	k.current.Store(next)
	if last != nil && next.pair != nil {
		k.log.Info("reloaded the certificates", "serial", next.chain[0].SerialNumber.Text(16), "expires", next.chain[0].NotAfter)
	}
	return nil
}

func (k *Keyring) checkOwn(m *material) error {
	_, asServer := verify(m.chain, m.roots, x509.ExtKeyUsageServerAuth, k.host)
	_, asClient := verify(m.chain, m.roots, x509.ExtKeyUsageClientAuth, "")
	if err := cmp.Or(checkRole(m.chain[0], k.role), asServer, asClient); err != nil {
		return err
	}
	if _, asOutsider := verify(m.chain, m.clientRoots, x509.ExtKeyUsageAny, ""); asOutsider == nil {
		return fmt.Errorf("is trusted by the clients' CA in %s, so etcd would trust clients too: sign clients with a CA of their own", k.files.ClientCA)
	}
	return nil
}

// Watch follows a server's files until ctx ends. It closes each connection whose other end has lost
// its trust, by expiry or by a change of CAs, so that it comes again with the files that it has now.
func (k *Keyring) Watch(ctx context.Context) {
	for ticks := time.Tick(reloadEvery); k != nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := k.reload(); err != nil {
			k.warn("the new certificate files are refused, so the old ones stay in force", err)
		}
		m := k.current.Load()
		if own := m.chain[0]; time.Until(own.NotAfter) < own.NotAfter.Sub(own.NotBefore)/10 {
			k.warn("the certificate must be renewed", fmt.Errorf("that of %s is valid until %s", k.files.Cert, own.NotAfter.Format(time.RFC3339)))
		}
		k.mu.Lock()
		connections := slices.Collect(maps.Keys(k.open))
		k.mu.Unlock()
		for _, c := range connections {
			if err := c.review(m); err != nil {
				k.log.Info("closing a connection", "peer", c.RemoteAddr().String(), "cause", fmt.Sprint("its certificate ", err))
				go c.Close() // It may wait for the other end.
			}
		}
	}
}

func (k *Keyring) warn(message string, cause error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.warned, func(_ string, at time.Time) bool { return time.Since(at) > warnEvery })
	if _, repeated := k.warned[cause.Error()]; !repeated {
		k.warned[cause.Error()] = time.Now()
		k.log.Warn(message, "cause", cause)
	}
}
