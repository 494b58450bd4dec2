package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// refusedServer begins the error of a handshake that a retry would not mend. gRPC passes only its text on.
	refusedServer = "the server at "
	// faultyFor is how long a caller with a bad certificate stays connected, to be told so.
	// Then it must come again, since by that time either side may have new files.
	faultyFor = 5 * time.Second
)

// Peer is the credentials.AuthInfo of a connection to a server.
type Peer struct {
	credentials.TLSInfo
	// Identity is set if the caller has a good certificate, and Fault if it has a bad one.
	Identity *Identity
	Fault    error
}

// transport is gRPC's TLS, with the keyring's material of the moment for each handshake.
type transport struct {
	credentials.TransportCredentials
	keyring    *Keyring
	serverName string
	servers    []Role
}

// Accepting returns a server's credentials. They let a caller with no certificate or a bad one through
// the handshake, so that a refusal can say why. The server must check each call's Peer.
func (k *Keyring) Accepting() credentials.TransportCredentials { return k.Dialing("") }

// Dialing returns the credentials for calling servers that hold one of some roles, or with none, any role.
// Their certificates must be for serverName or, if that is empty, for the host that is dialled.
func (k *Keyring) Dialing(serverName string, servers ...Role) credentials.TransportCredentials {
	if k == nil {
		return insecure.NewCredentials()
	}
	return transport{credentials.NewTLS(nil), k, serverName, servers}
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func newConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	m, config := t.keyring.current.Load(), newConfig()
	config.Certificates, config.ClientAuth = []tls.Certificate{*m.pair}, tls.RequestClientCert
	secured, info, err := credentials.NewTLS(config).ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	peer := Peer{TLSInfo: info.(credentials.TLSInfo)}
	chain := peer.State.PeerCertificates
	if len(chain) == 0 {
		return secured, peer, nil
	}
	identity := identityOf(chain[0])
	trusted := func(m *material) (time.Time, error) {
		if identity.Role.Serves() {
			return verify(chain, m.roots, x509.ExtKeyUsageClientAuth, "")
		}
		return verify(chain, m.clientRoots, x509.ExtKeyUsageClientAuth, "")
	}
	if _, err := trusted(m); err != nil {
		peer.Fault = fmt.Errorf("the caller's certificate, of the %s %.64q, %w", identity.Role, identity.Name, err)
		return t.keyring.track(secured, failAt(time.Now().Add(faultyFor), err)), peer, nil
	}
	peer.Identity = &identity
	return t.keyring.track(secured, trusted), peer, nil
}

func failAt(deadline time.Time, fault error) check {
	return func(*material) (time.Time, error) {
		if time.Now().Before(deadline) {
			return deadline, nil
		}
		return deadline, fault
	}
}

func (t transport) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	k := t.keyring
	if !k.role.Serves() {
		_ = k.reload() // The last good files stay in force.
	}
	m, config := k.current.Load(), newConfig()
	config.RootCAs = m.roots
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return cmp.Or(m.pair, &tls.Certificate{}), nil
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := checkRole(state.PeerCertificates[0], t.servers...); err != nil {
			return k.refuse(authority, fmt.Errorf("has a certificate that %w", err))
		}
		return nil
	}
	secured, info, err := credentials.NewTLS(config).ClientHandshake(ctx, cmp.Or(t.serverName, authority), raw)
	if refused, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		err = k.refuse(authority, fmt.Errorf("has a certificate that %w", explain(refused.UnverifiedCertificates[0], refused.Err)))
	} else if _, is := errors.AsType[tls.RecordHeaderError](err); is {
		err = k.refuse(authority, errors.New("does not speak TLS: give it a certificate, or call it without TLS"))
	}
	if err != nil {
		return nil, nil, err
	}
	if chain := info.(credentials.TLSInfo).State.PeerCertificates; k.role.Serves() {
		secured = k.track(secured, func(m *material) (time.Time, error) { return verify(chain, m.roots, x509.ExtKeyUsageServerAuth, "") })
	}
	return secured, info, nil
}

// refuse also logs, since etcd's client reports a failed handshake as a timeout.
func (k *Keyring) refuse(authority string, fault error) error {
	err := fmt.Errorf("%s%s %w", refusedServer, authority, fault)
	k.warn("cannot connect", err)
	return err
}

// ServerFault finds, in the message of a gRPC status, why this process refused a server.
func ServerFault(message string) (fault string, found bool) {
	if _, quoted, is := strings.Cut(message, "connection error: desc = "); is {
		message, _ = strconv.Unquote(quoted)
	}
	_, fault, found = strings.Cut(message, "authentication handshake failed: "+refusedServer)
	return refusedServer + fault, found
}
