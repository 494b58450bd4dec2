// Command kaiso-etcd is etcd, as the chart runs it. Where etcd would refuse to start a member that has lost its
// volume, this first has the others replace it. It takes that member's settings from etcd's own variables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
)

const (
	// askTimeout delays every member's first start. One that runs gets longer, since it may be slow or electing.
	askTimeout, askRunningTimeout = 2 * time.Second, 10 * time.Second

	dialTimeout   = 5 * time.Second
	changeTimeout = 30 * time.Second
)

func main() {
	_, err := os.Stat(filepath.Join(os.Getenv("ETCD_DATA_DIR"), "member", "wal"))
	if errors.Is(err, fs.ErrNotExist) && hasOthers(os.Getenv("ETCD_INITIAL_CLUSTER")) {
		if err := rejoin(os.Getenv("ETCD_INITIAL_ADVERTISE_PEER_URLS")); err != nil {
			fmt.Fprintln(os.Stderr, "kaiso-etcd: replace this member, whose volume is empty:", err)
			os.Exit(2)
		}
	}
	etcdmain.Main(os.Args)
}

// hasOthers takes NAME=URL pairs, in which one member may have several URLs.
func hasOthers(cluster string) bool {
	first, _, _ := strings.Cut(cluster, "=")
	return slices.ContainsFunc(strings.Split(cluster, ",")[1:], func(member string) bool { return !strings.HasPrefix(member, first+"=") })
}

// rejoin may be cut short at any step, and goes on from there at the next start.
func rejoin(peerURL string) error {
	others, err := connectToOthers(peerURL)
	if err != nil {
		return err
	}
	defer others.Close()
	timeout := askTimeout
	if awaitOthers(others.Endpoints()) {
		timeout = askRunningTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	list, err := others.MemberList(ctx)
	if err != nil {
		slog.Info("no quorum answers, so this member takes the cluster for a new one", "cause", err)
		return nil
	}
	var self *etcdserverpb.Member
	for _, member := range list.Members {
		if slices.Contains(member.PeerURLs, peerURL) {
			self = member
		}
	}
	hasServed := len(self.GetClientURLs()) > 0
	if self.GetName() != "" && !hasServed {
		return nil // A founder, late for the founding.
	}

	ctx, cancel = context.WithTimeout(context.Background(), changeTimeout)
	defer cancel()
	if hasServed {
		// It has forgotten its votes, so it may not come back under the same ID.
		if _, err := others.MemberRemove(ctx, self.ID); err != nil {
			return err
		}
	}
	if hasServed || self == nil {
		if _, err := others.MemberAdd(ctx, []string{peerURL}); err != nil {
			return err
		}
	}
	return os.Setenv("ETCD_INITIAL_CLUSTER_STATE", "existing")
}

// awaitOthers returns once every other member's pod can be reached, and tells whether etcd runs in any. Silence
// proves nothing: a new pod may have no network yet, and the one member that has the records may be away.
func awaitOthers(endpoints []string) (running bool) {
	for loggedAt := (time.Time{}); ; time.Sleep(200 * time.Millisecond) {
		running, err := reach(endpoints)
		if err == nil {
			return running
		}
		if time.Since(loggedAt) > time.Minute {
			slog.Info("this member's volume is empty, so it waits until it can reach all of the others", "cause", err)
			loggedAt = time.Now()
		}
	}
}

// reach takes a refusal for a pod in which etcd has not started.
func reach(endpoints []string) (running bool, _ error) {
	for _, endpoint := range endpoints {
		switch connection, err := net.DialTimeout("tcp", endpoint, dialTimeout); {
		case err == nil:
			running = true
			connection.Close()
		case !errors.Is(err, syscall.ECONNREFUSED):
			return false, err
		}
	}
	return running, nil
}

// connectToOthers expects them to serve clients on the same port as this member.
func connectToOthers(peerURL string) (*clientv3.Client, error) {
	own, err := url.Parse(os.Getenv("ETCD_ADVERTISE_CLIENT_URLS"))
	if err != nil {
		return nil, err
	}
	var endpoints []string
	for member := range strings.SplitSeq(os.Getenv("ETCD_INITIAL_CLUSTER"), ",") {
		_, address, _ := strings.Cut(member, "=")
		peer, err := url.Parse(address)
		if err != nil {
			return nil, err
		}
		if address != peerURL {
			endpoints = append(endpoints, net.JoinHostPort(peer.Hostname(), own.Port()))
		}
	}
	var keyring *certs.Keyring
	if own.Scheme == "https" {
		files := certs.Files{CA: os.Getenv("ETCD_TRUSTED_CA_FILE"), Cert: os.Getenv("ETCD_CERT_FILE"), Key: os.Getenv("ETCD_KEY_FILE")}
		if keyring, err = certs.OpenClient(files); err != nil {
			return nil, err
		}
	}
	return etcdschema.Connect(endpoints, etcdschema.Secured(keyring))
}
