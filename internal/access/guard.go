// Package access decides who a caller is and what it may do.
package access

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/certs"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Anyone can be refused again and again, so the log takes only this many refusals of strangers, and as many of known callers.
	refusalsPerSecond, refusalsAtOnce = 10, 200
	maxLoggedMethodBytes              = 200
	// gRPC keeps a read buffer for each TLS connection, and a read gives it one record of 16 KiB at most.
	readBufferBytes = 32 << 10
)

// Need is what a caller must be to begin an RPC.
type Need int

// With SomeGrant and SomeAdmin, the server goes on to check the keyspace of each request.
const (
	ClusterAdmin Need = iota // Whatever is not listed.
	SomeAdmin
	SomeGrant
	Node
	NodeOrController
)

// Guard admits the calls of one server. Health checks need nothing, and reflection needs SomeGrant.
type Guard struct {
	// With no Keyring, it admits everyone.
	Keyring *certs.Keyring
	// Needs is by full method name, or else by the part of that up to its last slash, or else under "".
	Needs map[string]Need
	// Table returns nil while the grants are not known. It must not block.
	Table func() *Table
	// IsAction, if set, picks the unary methods that are logged as admin actions.
	IsAction func(method string) bool
	Log      *slog.Logger

	strangers, known *rate.Limiter
	unlogged         atomic.Int64
}

// ServerOptions gives a server its TLS, and checks each RPC by its headers, before any message is read.
// A stream's handler asks its Caller again for each request, so that a revocation reaches it.
func (g *Guard) ServerOptions() (options []grpc.ServerOption) {
	if g.IsAction != nil {
		options = append(options, grpc.ChainUnaryInterceptor(g.audit))
	}
	if g.Keyring == nil {
		return options
	}
	g.strangers, g.known = rate.NewLimiter(refusalsPerSecond, refusalsAtOnce), rate.NewLimiter(refusalsPerSecond, refusalsAtOnce)
	return append(options, grpc.Creds(g.Keyring.Accepting()), grpc.InTapHandle(g.admit), grpc.ReadBufferSize(readBufferBytes))
}

func (g *Guard) admit(ctx context.Context, info *tap.Info) (context.Context, error) {
	method := "/" + strings.TrimPrefix(info.FullMethodName, "/")
	if method == healthpb.Health_Check_FullMethodName || method == healthpb.Health_Watch_FullMethodName {
		return ctx, nil
	}
	caller, refusal := identify(ctx, info.Header, g.Table)
	if refusal == nil {
		refusal = g.need(method).check(caller)
	}
	if refusal == nil {
		return context.WithValue(ctx, callerKey{}, caller), nil
	}
	if caller == nil && g.strangers.Allow() || caller != nil && g.known.Allow() {
		fields := []any{"who", caller.String(), "from", From(ctx), "method", method[:min(len(method), maxLoggedMethodBytes)], "cause", refusal.Message}
		if unlogged := g.unlogged.Swap(0); unlogged > 0 {
			fields = append(fields, "unlogged", unlogged)
		}
		g.Log.Warn("refused a call", fields...)
	} else {
		g.unlogged.Add(1)
	}
	return ctx, apierror.ToStatus(refusal)
}

// From returns the address of a call's connection.
func From(ctx context.Context) string {
	if from, known := peer.FromContext(ctx); known {
		return from.Addr.String()
	}
	return ""
}

func (g *Guard) need(method string) Need {
	for _, key := range []string{method, method[:strings.LastIndex(method, "/")+1], ""} {
		if need, listed := g.Needs[key]; listed {
			return need
		}
	}
	if strings.HasPrefix(method, "/grpc.reflection.") {
		return SomeGrant
	}
	return ClusterAdmin
}

func (n Need) check(caller *Caller) *kaisov1.Error {
	if role := caller.certificate.Role; n == Node || n == NodeOrController {
		if role == certs.Node || role == certs.Controller && n == NodeOrController {
			return nil
		}
		return denied("%s is not a node: this service is for the cluster's own parts, which call it with their certificates", caller)
	}
	switch grants, refusal := caller.Grants(); {
	case refusal != nil:
		return refusal
	case n == SomeGrant && !grants.allowSomewhere(Read):
		return denied("%s has no grant: an admin gives one with `kaiso access grant`", caller)
	case n == SomeAdmin && !grants.allowSomewhere(Admin):
		return denied("%s lacks admin access to any keyspace: an admin gives it with `kaiso access grant`", caller)
	case n == ClusterAdmin && !grants.Allow(Cluster, Admin):
		return caller.Denied(Admin, "")
	}
	return nil
}
