package security

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// load repeats calls, and fails the test if one does.
type load struct {
	t       *testing.T
	rounds  []*atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func (l *load) repeat(name string, call func(ctx context.Context, round int64) error) {
	rounds := new(atomic.Int64)
	l.rounds = append(l.rounds, rounds)
	l.running.Go(func() {
		for ; !l.stopped.Load(); time.Sleep(5 * time.Millisecond) {
			if err := call(context.Background(), rounds.Add(1)); err != nil {
				l.t.Errorf("%s: %v", name, err)
				l.stopped.Store(true)
			}
		}
	})
}

// awaitMore returns once each call has been made a few more times.
func (l *load) awaitMore() {
	for _, rounds := range l.rounds {
		wanted := rounds.Load() + 5
		rig.Eventually(l.t, "more calls", func() error {
			if l.stopped.Load() {
				l.t.FailNow()
			} else if rounds.Load() < wanted {
				return errors.New("too few were made")
			}
			return nil
		})
	}
}

// count also shows that a write which was resent over a new connection applied once.
func count(keyspace *kaiso.Keyspace, counter string) func(context.Context, int64) error {
	return func(ctx context.Context, round int64) error {
		if _, err := keyspace.Increment(ctx, []byte(counter), 1); err != nil {
			return err
		}
		entry, err := keyspace.Get(ctx, []byte(counter))
		if err == nil && string(entry.Value) != strconv.FormatInt(round, 10) {
			err = fmt.Errorf("the counter is %s after %d increments", entry.Value, round)
		}
		return err
	}
}

func TestRotationUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 3, Secure: true})
	c.Apply("Keyspace", "orders", "replicas: 3")
	c.AwaitShards("orders", 3)
	rig.Issue(t, c.Certs, certs.Client, "shop")
	c.Grant("cert:shop", access.Write, "orders")
	token, servers := granted(c, "shop", access.Write, "orders"), map[string]string{"etcd": c.Etcd.Endpoint, "controller-1": c.Controllers[0].Endpoint}
	roles := map[string]certs.Role{"etcd": certs.Etcd, "controller-1": certs.Controller, "rig": certs.Controller, "admin": certs.Admin, "shop": certs.Client}
	for _, agent := range c.Agents {
		servers[agent.Name], roles[agent.Name] = agent.Endpoint, certs.Node
	}

	l := &load{t: t}
	defer l.running.Wait()
	defer l.stopped.Store(true)
	l.repeat("a certificate's client", count(c.Client(c.Login("shop")).Keyspace("orders"), "by certificate"))
	l.repeat("a token's client", count(c.Client(token).Keyspace("orders"), "by token"))
	l.repeat("the Admin API", func(ctx context.Context, _ int64) error {
		time.Sleep(50 * time.Millisecond)
		return errorOf(c.Admin().GetStatus(ctx, &kaisov1.GetStatusRequest{}))
	})
	// A client that starts between the swap of its key and that of its certificate has no good pair, so this one has a token.
	l.repeat("new connections", func(ctx context.Context, _ int64) error {
		time.Sleep(50 * time.Millisecond)
		client, err := kaiso.New(kaiso.Config{Endpoints: c.Endpoints(), Timeout: rig.Patience, CAFile: token.CAFile, Token: token.Token})
		if err != nil {
			return err
		}
		defer client.Close()
		return put(ctx, client.Keyspace("orders"))
	})

	// replace swaps the files of each holder one at a time, and waits until the servers present theirs.
	replace := func(from certs.Folder) {
		for name, role := range roles {
			issued := rig.Issue(t, from, role, name)
			write(t, c.Certs.Files(name).Cert, read(t, issued.Cert))
			write(t, c.Certs.Files(name).Key, read(t, issued.Key))
		}
		for name, endpoint := range servers {
			awaitPresented(t, endpoint, c.Certs.Files(name))
		}
		l.awaitMore()
	}
	trust := func(file func(certs.Files) string, folders ...certs.Folder) {
		var bundle string
		for _, folder := range folders {
			bundle += read(t, file(folder.Files("")))
		}
		write(t, file(c.Certs.Files("")), bundle)
	}
	clusterCA, clientCA := func(f certs.Files) string { return f.CA }, func(f certs.Files) string { return f.ClientCA }
	old, next := rig.NewCerts(t), rig.NewCerts(t)
	for _, file := range []string{"/ca.crt", "/ca.key", "/client-ca.crt", "/client-ca.key"} {
		write(t, old.Path+file, read(t, c.Certs.Path+file))
	}

	// Each step ends with new certificates, since a server that presents one has also read the CAs written before it.
	trust(clusterCA, old, next)
	trust(clientCA, old, next)
	replace(old)
	stale := rig.Issue(t, old, certs.Admin, "stale")
	staleClient := c.Client(signin.Login{CAFile: token.CAFile, CertFile: stale.Cert, KeyFile: stale.Key}).Keyspace("orders")
	rig.Must(t, put(t.Context(), staleClient))
	replace(next)
	trust(clusterCA, next)
	trust(clientCA, next)
	replace(next)

	// Connections from the time of the old CAs are closed, so the calls go on over new ones.
	awaitLine(t, c.Controllers[0].Process, "closing a connection.*unknown CA")
	rig.Eventually(t, "the old certificate to be refused", func() error {
		if err := put(t.Context(), staleClient); !errors.Is(err, kaiso.ErrUnauthenticated) {
			return fmt.Errorf("its call gave %w", err)
		}
		return nil
	})
	c.Apply("Keyspace", "later", "replicas: 3")
	rig.Must(t, put(t.Context(), c.Keyspace("later")))
	l.awaitMore()
}

func awaitPresented(t *testing.T, endpoint string, files certs.Files) {
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	rig.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(t, files.CA)))
	rig.Eventually(t, endpoint+" to present its new certificate", func() error {
		connection, err := tls.Dial("tcp", endpoint, &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}})
		if err != nil {
			return err
		}
		defer connection.Close()
		if !connection.ConnectionState().PeerCertificates[0].Equal(pair.Leaf) {
			return errors.New("it presents another")
		}
		return nil
	})
}
