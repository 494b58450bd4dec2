package rig

import (
	"log/slog"
	"os"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd"
	"kaiso.dev/kaiso/internal/loopback"
)

// Etcd runs in the test's process, and keeps its data and its address across a stop.
type Etcd struct {
	Endpoint string
	Client   *clientv3.Client

	t       *testing.T
	dir     string
	server  *localetcd.Server
	options []grpc.ServerOption
}

func (c *Cluster) newEtcd() *Etcd {
	t := c.t
	t.Helper()
	e := &Etcd{Endpoint: loopback.Reserve(t), t: t, dir: c.dir, options: localetcd.Secured(c.keyring(certs.Etcd, "etcd"), slog.New(slog.DiscardHandler))}
	e.Start()
	t.Cleanup(e.Stop)
	var err error
	e.Client, err = etcdschema.Connect([]string{e.Endpoint}, etcdschema.Secured(c.keyring(certs.Controller, "rig")))
	Must(t, err)
	t.Cleanup(func() { e.Client.Close() })
	return e
}

// Start undoes Stop, and returns once etcd serves.
func (e *Etcd) Start() {
	e.t.Helper()
	var err error
	e.server, err = localetcd.Start(e.dir, e.Endpoint, e.options...)
	Must(e.t, err)
}

// Wipe starts etcd again without any of its data.
func (e *Etcd) Wipe() {
	e.t.Helper()
	e.Stop()
	var err error
	e.dir, err = os.MkdirTemp(e.dir, "wiped-")
	Must(e.t, err)
	e.Start()
}

// Stop stops etcd, if it runs.
func (e *Etcd) Stop() {
	if e.server != nil {
		e.server.Close()
		e.server = nil
	}
}
