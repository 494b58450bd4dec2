package rig

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd"
)

// Etcd runs in the test's process, and keeps its data and its address across a stop.
type Etcd struct {
	Endpoint string
	Client   *clientv3.Client

	t      *testing.T
	dir    string
	server *localetcd.Server
	// front lets Stop drop the clients, for whose watches etcd would wait some seconds.
	front *proxy
}

func newEtcd(t *testing.T, dir string) *Etcd {
	t.Helper()
	e := &Etcd{t: t, dir: dir, front: newProxy(t, reserveAddress(t))}
	e.Endpoint = e.front.address()
	e.front.shut()
	e.Start()
	t.Cleanup(e.Stop)
	var err error
	e.Client, err = etcdschema.Connect([]string{e.Endpoint})
	Must(t, err)
	t.Cleanup(func() { e.Client.Close() })
	return e
}

// Start undoes Stop, and returns once etcd serves.
func (e *Etcd) Start() {
	e.t.Helper()
	var err error
	e.server, err = localetcd.Start(e.dir, e.front.target)
	Must(e.t, err)
	e.front.reopen()
}

// Stop stops etcd, if it runs.
func (e *Etcd) Stop() {
	if e.server != nil {
		e.front.shut()
		e.server.Close()
		e.server = nil
	}
}
