package controller

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
)

func TestAStandbyServesTheDashboard(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	clusterID := start(t, etcd, 0).awaitStatus(t, etcd, "").ClusterId
	var listeners [2]net.Listener
	for i := range listeners {
		var err error
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
	}
	options := Options{
		EtcdEndpoints: []string{etcd.Endpoint}, Endpoint: listeners[0].Addr().String(), Dashboard: listeners[1], RepairAfter: time.Hour,
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	etcd.Go(func(ctx context.Context) error { return Run(ctx, listeners[0], options) })
	etcd.Await("the cluster on the standby's dashboard", func(etcdschema.Snapshot) bool {
		response, err := http.Get("http://" + listeners[1].Addr().String() + "/api/fleet")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), clusterID)
	})
}
