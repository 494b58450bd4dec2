// Package chaos breaks clusters of real processes, and checks what their clients saw.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/loadgen/verify"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	keyspace = "chaos"
	replicas = 3
	prefix   = "k"
	// grouped is the keyspace's spec, and groupRule says the same.
	grouped = `replicas: 3, groups: {delimiter: "/", fields: 1}`
)

var (
	groupRule = &kaisov1.GroupRule{Delimiter: []byte("/"), Fields: 1}
	soak      = os.Getenv("KAISO_SOAK") != ""
)

// clientTimeouts mixes clients that give up, and so leave writes open and move on to other
// shards, with ones that resend a write through a whole fault.
var clientTimeouts = []time.Duration{
	300 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second, rig.Patience, rig.Patience,
}

// groupStart is the first key of one of the workload's groups.
func groupStart(group int) string { return fmt.Sprintf("%s%06d/", prefix, group) }

// workload is the clients of kaiso-loadgen verify.
type workload struct {
	*verify.Run
	t *testing.T
}

func newClients(t *testing.T, endpoints []string) (stores []verify.Store) {
	t.Helper()
	for _, timeout := range clientTimeouts {
		client, err := kaiso.New(kaiso.Config{Endpoints: endpoints, Timeout: timeout})
		rig.Must(t, err)
		t.Cleanup(func() { client.Close() })
		stores = append(stores, client.Keyspace(keyspace))
	}
	return stores
}

// startWorkload writes over a megabyte a second, in few calls.
func startWorkload(t *testing.T, seed uint64, stores []verify.Store) workload {
	return workload{t: t, Run: verify.Start(t.Context(), verify.Options{
		Stores: stores, Groups: groupRule, Prefix: prefix, Seed: seed, CallsPerSecond: 400, ValueBytes: 12 << 10,
		LastReadTimeout: rig.Patience, CheckTimeout: rig.Patience,
	})}
}

// awaitProgress waits for this many more reads, and as many more writes.
func (w workload) awaitProgress(calls int) {
	w.t.Helper()
	before := w.Counts()
	rig.Eventually(w.t, "reads and writes to go on", func() error {
		select {
		case <-w.Stopped():
			w.t.Fatalf("the clients gave up: %v", w.Finish(w.t.Context()))
		default:
		}
		if now := w.Counts(); min(now.Reads-before.Reads, now.Writes-before.Writes) < calls {
			return fmt.Errorf("they went from %+v to %+v", before, now)
		}
		return nil
	})
}

func (w workload) requireLinearizable() {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 3*rig.Patience)
	defer cancel()
	err := w.Finish(ctx)
	w.t.Logf("calls: %+v", w.Counts())
	if violation, found := errors.AsType[*verify.Violation](err); found {
		path := filepath.Join(os.TempDir(), "kaiso-"+strings.ReplaceAll(w.t.Name(), "/", "-")+".html")
		w.t.Fatalf("%v\nsee %s", errors.Join(err, violation.Visualize(path)), path)
	}
	rig.Must(w.t, err)
}
