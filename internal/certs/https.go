package certs

import (
	"crypto/tls"
	"net"
	"time"
)

// ServeHTTPS puts TLS on a server's listener, with its certificate of the moment for each handshake.
// It asks callers for none. A nil Keyring returns the listener as it is.
func (k *Keyring) ServeHTTPS(listener net.Listener) net.Listener {
	if k == nil {
		return listener
	}
	config := newConfig()
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.current.Load().pair, nil }
	return tls.NewListener(listener, config)
}

// Expiry is when a server's certificate ends.
func (k *Keyring) Expiry() time.Time { return k.current.Load().chain[0].NotAfter }
