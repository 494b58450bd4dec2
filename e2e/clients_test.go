package e2e

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestGrpcurl(t *testing.T) {
	d := newDev(t).up()
	grpcurl := "../.toolchain/check/bin/grpcurl"
	if _, err := os.Stat(grpcurl); err != nil {
		grpcurl, err = exec.LookPath("grpcurl")
		must(t, err)
	}
	call := func(method, request string) string {
		return start(t, "", grpcurl, "-plaintext", "-d", request, d.endpoint, "kaiso.v1.KeyValueService/"+method).exits(0)
	}
	call("Put", `{"key": "aGVsbG8=", "value": "d29ybGQ="}`)
	requireTexts(t, call("Get", `{"key": "aGVsbG8="}`), `"value": "d29ybGQ="`)
	d.requireValue("hello", "world")
}

func TestExitStatuses(t *testing.T) {
	d := newDev(t).up()
	d.kaiso("get", "k").exits(1)
	d.kaiso("put", "k", "first", "--if-absent").exits(0)
	d.kaiso("put", "k", "second", "--if-absent").exits(1)
	d.requireValue("k", "first")
	d.kaiso("delete", "k").exits(0)
	d.kaiso("get", "k").exits(1)
	d.kaiso("get").exits(2)
	d.kaiso("frobnicate").exits(2)
	d.kaiso("status", "--frobnicate").exits(2)
	d.kaiso("apply").exits(2, "-f is missing")
	d.kaiso("apply", "-f", d.dir+"/absent.yaml").exits(2, "absent.yaml")
	d.down()
	d.kaiso("get", "k", "--timeout", "1s").exits(2, d.endpoint)
	d.kaiso("status", "--timeout", "1s").exits(2, "no agent answers at "+d.endpoint)
}

func TestAppliedKeyspace(t *testing.T) {
	d := newDev(t).up()
	const groups = "groups: {delimiter: /, fields: 1}"
	requireTexts(t, d.apply("Keyspace", "orders", groups).exits(0), "keyspace/orders created")
	d.kaiso("put", "k", "kept", "--keyspace", "orders").exits(0)
	d.kaiso("get", "k").exits(1)
	requireTexts(t, d.apply("Keyspace", "orders", groups).exits(0), "unchanged")
	d.apply("Keyspace", "orders", "").exits(2, "spec.groups", "fixed at creation")

	requireTexts(t, d.apply("Keyspace", "orders", groups+", defaultTTL: 10ms").exits(0), "configured")
	eventually(t, "the default time to live", func() bool {
		d.kaiso("put", "brief", "v", "--keyspace", "orders").exits(0)
		time.Sleep(10 * time.Millisecond)
		return d.kaiso("get", "brief", "--keyspace", "orders").wait() == 1
	})
	d.requireValue("k", "kept", "--keyspace", "orders")
}
