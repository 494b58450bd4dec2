package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/loopback"
)

// The usual minute of history would not fit in this quota. The run fails if status warns of etcd's size,
// or if etcd takes a second to answer, so no other test runs beside it.
func TestEtcdLevelsOffUnderASmallQuota(t *testing.T) {
	report := start(t, "", program(t, "kaiso-loadgen"), "fleet", "--agents", "100", "--shards", "2000", "--duration", "24s", "--etcd-quota", "8MiB").exits(0)
	requireTexts(t, report, "100 agents and 2000 shards", "FIRST WAVE")
	t.Log(report)
}

func TestFullEtcdStopsNoCallAndStatusSaysWhy(t *testing.T) {
	d := newDev(t)
	address := loopback.Reserve(t)
	const noPeer = "http://127.0.0.1:0"
	start(t, "", "../.toolchain/peers/bin/etcd", "--data-dir", t.TempDir(), "--quota-backend-bytes", "2000000",
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", noPeer, "--initial-advertise-peer-urls", noPeer, "--initial-cluster", "default="+noPeer)
	etcd, err := etcdschema.Connect([]string{address})
	must(t, err)
	defer etcd.Close()
	eventually(t, "etcd", func() bool {
		_, err := etcdschema.List(t.Context(), etcd, etcdschema.Root)
		return err == nil
	})
	d.up("--etcd", address)

	puts := 0
	eventually(t, "etcd to fill", func() bool {
		puts++
		_, err := etcd.Put(t.Context(), fmt.Sprint("/ballast/", puts), strings.Repeat("x", 100_000))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})
	serves := func(value string) {
		d.kaiso("put", "k", value).exits(0)
		d.requireValue("k", value)
		eventually(t, "status to say why", func() bool {
			status := d.kaiso("status", "--timeout", "1s")
			status.wait()
			return strings.Contains(status.stdout.String()+status.stderr.String(), "etcd is full")
		})
	}
	serves("while it is full")
	// Neither gets a lease again.
	d.killAndAwaitRestart("agent-1")
	d.killAndAwaitRestart("controller")
	serves("after a restart")

	freed, err := etcd.Delete(t.Context(), "/ballast/", clientv3.WithPrefix())
	must(t, err)
	if _, err := etcd.Compact(t.Context(), freed.Header.Revision, clientv3.WithCompactPhysical()); !errors.Is(err, rpctypes.ErrCompacted) {
		must(t, err)
	}
	_, err = etcd.Defragment(t.Context(), address)
	must(t, err)
	_, err = etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{})
	must(t, err)
	requireTexts(t, d.apply("Keyspace", "later", "").exits(0), "created")
}
