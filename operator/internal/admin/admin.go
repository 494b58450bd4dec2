// Package admin finds a cluster's leading controller. Its Admin API is the operator's only way into the cluster.
package admin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// callTimeout is above the few seconds for which some calls wait for the nodes.
const callTimeout = 15 * time.Second

// Login is the cluster's CA and an admin's certificate.
type Login struct {
	CA    []byte
	Admin certs.Pair
}

// Session is a connection to the controller that led when it was opened.
type Session struct {
	kaisov1.AdminServiceClient
	// Status is as of the opening, or the last Refresh.
	Status     *kaisov1.GetStatusResponse
	connection *grpc.ClientConn
}

// Open asks all controllers at once, so that a silent one delays nothing. With no login it uses no TLS.
func Open(ctx context.Context, endpoints []string, login *Login) (*Session, error) {
	transport, err := login.credentials()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sessions, faults := make(chan *Session, len(endpoints)), make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		go func() {
			session, err := open(ctx, endpoint, transport)
			if err != nil {
				faults[i] = Explain(err)
			}
			sessions <- session
		}()
	}
	var leader *Session
	for range endpoints {
		if session := <-sessions; leader == nil && session != nil {
			leader = session
			cancel()
		} else {
			session.Close()
		}
	}
	if leader == nil {
		return nil, errors.New(strings.Join(slices.Compact(faults), "; "))
	}
	return leader, nil
}

func open(ctx context.Context, endpoint string, transport credentials.TransportCredentials) (*Session, error) {
	connection, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(transport), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes)), grpc.WithUnaryInterceptor(withTimeout))
	if err != nil {
		return nil, err
	}
	session := &Session{AdminServiceClient: kaisov1.NewAdminServiceClient(connection), connection: connection}
	if err := session.Refresh(ctx); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

func withTimeout(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, connection, options...)
}

func (l *Login) credentials() (credentials.TransportCredentials, error) {
	if l == nil {
		return insecure.NewCredentials(), nil
	}
	pair, err := tls.X509KeyPair(l.Admin.Cert, l.Admin.Key)
	if err != nil {
		return nil, fmt.Errorf("the admin's Secret needs a tls.crt and its tls.key: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(l.CA) {
		return nil, errors.New("the controller's Secret has no certificate in ca.crt")
	}
	return credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, Certificates: []tls.Certificate{pair}}), nil
}

// Refresh reads Status again. A failure leaves the last one.
func (s *Session) Refresh(ctx context.Context) error {
	latest, err := s.GetStatus(ctx, &kaisov1.GetStatusRequest{})
	if err == nil {
		s.Status = latest
	}
	return err
}

// Close may be called on nil.
func (s *Session) Close() {
	if s != nil {
		s.connection.Close()
	}
}

// Explain gives a failed call's cause, without gRPC's wrapping.
func Explain(err error) string { return status.Convert(err).Message() }
