package access

import (
	"context"
	"crypto/sha256"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const anonymous = "anonymous"

// Caller is who makes a call. It is nil on a server without TLS, where anyone may do anything.
type Caller struct {
	name  string
	table func() *Table
	// The token decides if there is one, and then the certificate is left out.
	token       *[sha256.Size]byte
	certificate certs.Identity
}

type callerKey struct{}

// CallerOf returns the caller that a Guard has admitted.
func CallerOf(ctx context.Context) *Caller {
	caller, _ := ctx.Value(callerKey{}).(*Caller)
	return caller
}

// String is a principal, or a role and a common name.
func (c *Caller) String() string {
	if c == nil {
		return anonymous
	}
	return c.name
}

// Grants returns what the caller may do at this moment, or why it is no longer known.
func (c *Caller) Grants() (Grants, *kaisov1.Error) {
	switch {
	case c == nil || c.certificate.Role == certs.Admin:
		return allGrants, nil
	case c.token == nil && c.certificate.Role != certs.Client:
		return nil, nil
	}
	principal, refusal := c.lookUp()
	return principal.GetLevels(), refusal
}

func (c *Caller) lookUp() (*kaisov1.Principal, *kaisov1.Error) {
	switch table := c.table(); {
	case table == nil:
		return nil, apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE,
			"this server does not know the grants: it has not reached etcd yet, or is a controller that does not lead")
	case c.token == nil:
		return table.certs[c.certificate.Name], nil
	default:
		if principal := table.tokens[*c.token]; principal != nil {
			return principal, nil
		}
		return nil, unauthenticated("the token is unknown or was revoked: ask an admin for one, from `kaiso token create`")
	}
}

// Denied returns the refusal of a caller that lacks a level in a keyspace, or with no name, in the cluster.
func (c *Caller) Denied(level kaisov1.AccessLevel, keyspace string) *kaisov1.Error {
	if keyspace == "" {
		return denied("%s lacks %s access to the cluster: an admin gives it with `kaiso access grant --cluster`", c, Word(level))
	}
	return denied("%s lacks %s access to keyspace %.64q: an admin gives it with `kaiso access grant`", c, Word(level), keyspace)
}

// identify returns a caller only if its credentials are good.
func identify(ctx context.Context, header metadata.MD, table func() *Table) (*Caller, *kaisov1.Error) {
	var connection certs.Peer
	if from, known := peer.FromContext(ctx); known {
		connection, _ = from.AuthInfo.(certs.Peer)
	}
	switch values, identity := header.Get(signin.TokenHeader), connection.Identity; {
	case connection.Fault != nil:
		return nil, unauthenticated("%v", connection.Fault)
	case len(values) > 0:
		scheme, token, _ := strings.Cut(values[0], " ")
		if len(values) > 1 || !strings.EqualFold(scheme+" ", signin.TokenScheme) {
			return nil, unauthenticated("the metadata `authorization` must be given once, as `Bearer TOKEN`")
		}
		caller := &Caller{table: table, token: new(signin.Hash(signin.Token(token)))}
		principal, refusal := caller.lookUp()
		if refusal != nil {
			return nil, refusal
		}
		caller.name = principal.Name
		return caller, nil
	case identity == nil:
		return nil, unauthenticated("the caller gave no credentials: give a token, or a client certificate and its key")
	case identity.Role == certs.Client:
		return &Caller{name: CertKind + identity.Name, table: table, certificate: *identity}, nil
	default:
		return &Caller{name: string(identity.Role) + ":" + identity.Name, certificate: *identity}, nil
	}
}

func unauthenticated(format string, args ...any) *kaisov1.Error {
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAUTHENTICATED, format, args...)
}

func denied(format string, args ...any) *kaisov1.Error {
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_PERMISSION_DENIED, format, args...)
}
