package etcdschema

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"kaiso.dev/kaiso/internal/certs"
)

const (
	// CallTimeout bounds each call to etcd.
	CallTimeout = 5 * time.Second
	// leaseSeconds is how long a silent process still counts as present.
	leaseSeconds = 5
	// revokeTimeout is short so that a process stops promptly while etcd is away.
	revokeTimeout = 500 * time.Millisecond
	meanPause     = 500 * time.Millisecond
	// maxOperations is etcd's default limit on a transaction. One that holds others shares it
	// with each of them, so nesting carries a quarter of its square.
	maxOperations = 128
)

var errLeaseLost = errors.New("the lease in etcd ended")

// Secured is the option for Connect of a process with a keyring, which may be nil. Any role of the
// cluster's CA will do for etcd, so that one with certificates of its own can be used.
func Secured(keyring *certs.Keyring) grpc.DialOption {
	return grpc.WithTransportCredentials(keyring.Dialing(""))
}

// CheckScheme refuses a member's address whose scheme contradicts the process's own settings.
func CheckScheme(endpoint string, tls bool) error {
	if tls && strings.HasPrefix(endpoint, "http://") {
		return fmt.Errorf("%q has no TLS, which a process with certificates also uses for etcd: write HOST:PORT", endpoint)
	}
	if !tls && strings.HasPrefix(endpoint, "https://") {
		return fmt.Errorf("%q has TLS, and this process has no certificates: give it some", endpoint)
	}
	return nil
}

// Connect returns a client at once, whether or not etcd answers.
func Connect(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: CallTimeout}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = 100*time.Millisecond, 2*time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: CallTimeout,
		DialOptions:          append(options, grpc.WithConnectParams(reconnect)),
	})
	if err != nil {
		return nil, fmt.Errorf("connect to etcd at %s: %w", strings.Join(endpoints, ","), err)
	}
	return client, nil
}

// Pause waits before a retry, for a random time so that a fleet does not return in step.
func Pause(ctx context.Context) {
	select {
	case <-time.After(meanPause/2 + rand.N(meanPause)):
	case <-ctx.Done():
	}
}

// KeepLeased runs hold under a lease, and again under a new one each time that it returns,
// until ctx ends. Hold's context ends when its lease is lost.
func KeepLeased(ctx context.Context, client *clientv3.Client, log *slog.Logger,
	hold func(context.Context, clientv3.LeaseID) error,
) {
	var logged string
	var loggedAt time.Time
	for ; ctx.Err() == nil; Pause(ctx) {
		err := withLease(ctx, client, hold)
		if err != nil && ctx.Err() == nil && (err.Error() != logged || time.Since(loggedAt) > time.Minute) {
			log.Warn("not registered in etcd; trying again", "error", err)
			logged, loggedAt = err.Error(), time.Now()
		}
	}
}

func withLease(ctx context.Context, client *clientv3.Client, hold func(context.Context, clientv3.LeaseID) error) error {
	grantCtx, cancelGrant := context.WithTimeout(ctx, CallTimeout)
	defer cancelGrant()
	lease, err := client.Grant(grantCtx, leaseSeconds)
	if err != nil {
		return fmt.Errorf("get a lease from etcd at %s: %w", strings.Join(client.Endpoints(), ","), err)
	}
	defer func() {
		revokeCtx, cancelRevoke := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
		defer cancelRevoke()
		_, _ = client.Revoke(revokeCtx, lease.ID) // It expires anyway.
	}()
	held, release := context.WithCancelCause(ctx)
	defer release(nil)
	renewals, err := client.KeepAlive(held, lease.ID)
	if err != nil {
		return fmt.Errorf("renew the lease: %w", err)
	}
	go func() {
		for open := true; open; {
			_, open = <-renewals
		}
		release(errLeaseLost)
	}()
	return hold(held, lease.ID)
}

// Commit applies the operations if every condition holds. It returns their revision,
// or 0 when a condition fails. It takes 128 of each, or 4,096 operations with 64 conditions.
func Commit(ctx context.Context, client *clientv3.Client, conditions []clientv3.Cmp, operations ...clientv3.Op) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	if len(operations) > maxOperations {
		var nested []clientv3.Op
		for part := range slices.Chunk(operations, maxOperations/2) {
			nested = append(nested, clientv3.OpTxn(nil, part, nil))
		}
		operations = nested
	}
	response, err := client.Txn(ctx).If(conditions...).Then(operations...).Commit()
	if err != nil {
		return 0, fmt.Errorf("write to etcd: %w", err)
	}
	if !response.Succeeded {
		return 0, nil
	}
	return response.Header.Revision, nil
}
