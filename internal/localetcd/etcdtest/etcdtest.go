// Package etcdtest gives a test a real etcd of its own.
package etcdtest

import (
	"context"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd"
)

const patience = time.Minute

// Etcd lasts until its test ends. Its methods fail the test in place of returning an error.
type Etcd struct {
	Client   *clientv3.Client
	Endpoint string
	t        *testing.T
}

// Start starts one.
func Start(t *testing.T) *Etcd {
	t.Helper()
	return StartIn(t, t.TempDir())
}

// StartIn starts one with the data in dir/etcd, if there is any.
func StartIn(t *testing.T, dir string) *Etcd {
	t.Helper()
	server, err := localetcd.Start(dir, localetcd.AnyPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	client, err := etcdschema.Connect([]string{server.Endpoint()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return &Etcd{client, server.Endpoint(), t}
}

// Go runs a client of etcd until stop is called or the test ends.
func (e *Etcd) Go(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			e.t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	e.t.Cleanup(stop)
	return stop
}

// Write returns the revision of the operations.
func (e *Etcd) Write(operations ...clientv3.Op) int64 {
	e.t.Helper()
	response, err := e.Client.Txn(e.t.Context()).Then(operations...).Commit()
	if err != nil {
		e.t.Fatal(err)
	}
	return response.Header.Revision
}

// Await returns the records once they satisfy done.
func (e *Etcd) Await(what string, done func(etcdschema.Snapshot) bool) etcdschema.Snapshot {
	e.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		snapshot, err := etcdschema.List(e.t.Context(), e.Client, etcdschema.Root)
		if err == nil && done(snapshot) {
			return snapshot
		}
		if time.Now().After(deadline) {
			e.t.Fatalf("gave up waiting for %s; etcd holds %v (%v)", what, snapshot, err)
		}
	}
}

// RevokeLeases ends every lease, as a long pause of etcd's clients would.
func (e *Etcd) RevokeLeases() {
	e.t.Helper()
	response, err := e.Client.Leases(e.t.Context())
	if err != nil {
		e.t.Fatal(err)
	}
	for _, lease := range response.Leases {
		_, _ = e.Client.Revoke(e.t.Context(), lease.ID) // Its holder may have been quicker.
	}
}
