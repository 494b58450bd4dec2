package signin

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/certs"
)

// A token travels in this header, after this word.
const (
	TokenHeader = "authorization"
	TokenScheme = "Bearer "
)

// Login is how a client trusts a cluster and proves itself. TLS is on if any field but Token is set.
type Login struct {
	TLS                       bool
	CAFile, CertFile, KeyFile string
	ServerName                string
	Token                     Token
}

// DialOptions reads the files, and returns the options for connections to agents and controllers.
func (l Login) DialOptions() ([]grpc.DialOption, error) {
	var keyring *certs.Keyring
	err := l.Token.check()
	switch {
	case err != nil:
	case l != Login{Token: l.Token}:
		keyring, err = certs.OpenClient(certs.Files{CA: l.CAFile, Cert: l.CertFile, Key: l.KeyFile})
	case l.Token != "":
		err = errors.New("a token is never sent without TLS: give the cluster's CA too, or leave the token out")
	}
	if err != nil {
		return nil, errors.New(Redact(err.Error()))
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(keyring.Dialing(l.ServerName, certs.Node, certs.Controller))}
	if l.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{TokenHeader: TokenScheme + string(l.Token)}))
	}
	return options, nil
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// Explain puts a failed connection into plain words. It is final if the server's certificate is at fault.
func Explain(s *status.Status) (message string, final bool) {
	if fault, found := certs.ServerFault(s.Message()); found {
		return fault, true
	}
	if strings.Contains(s.Message(), "error reading server preface") {
		return "it closed the connection at once, as it does if it has TLS and the client was given no CA", false
	}
	return s.Message(), false
}
