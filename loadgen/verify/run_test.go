package verify_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/loadgen/verify"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/agent"
)

func startKeyspace(t *testing.T) *kaiso.Keyspace {
	lone, err := agent.Start(agent.Config{Listen: "127.0.0.1:0", SkipProfiling: true, Tiers: []agent.Tier{
		{Name: "disk", AllowVolatile: true, Devices: []agent.Device{{Path: t.TempDir(), Capacity: 1 << 30}}},
	}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lone.Close)
	client, err := kaiso.New(kaiso.Config{Endpoints: []string{lone.Address()}, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client.Keyspace("")
}

// tampered passes every tenth put to a stand-in.
type tampered struct {
	*kaiso.Keyspace
	puts    atomic.Int64
	standIn func(send func() (uint64, error)) (uint64, error)
}

func (s *tampered) Put(ctx context.Context, key, value []byte, options ...kaiso.WriteOption) (uint64, error) {
	send := func() (uint64, error) { return s.Keyspace.Put(ctx, key, value, options...) }
	if s.puts.Add(1)%10 == 0 {
		return s.standIn(send)
	}
	return send()
}

func TestRunJudgesARealAgent(t *testing.T) {
	type sender = func() (uint64, error)
	failAfter := func(err error) func(sender) (uint64, error) {
		return func(send sender) (uint64, error) {
			_, _ = send()
			return 0, err
		}
	}
	keyspace := startKeyspace(t)
	for i, c := range []struct {
		name    string
		standIn func(sender) (uint64, error)
		writes  int
		want    error
	}{
		{"honest", func(send sender) (uint64, error) { return send() }, 1000, nil},
		{"answers get lost", failAfter(kaiso.ErrMayHaveApplied), 1000, nil},
		{"requests get lost", func(sender) (uint64, error) { return 0, kaiso.ErrMayHaveApplied }, 1000, nil},
		{"requests are turned away", func(sender) (uint64, error) { return 0, kaiso.ErrOverloaded }, 1000, nil},
		{"applied writes are said to have failed", failAfter(kaiso.ErrUnavailable), 1000, workload.ErrWrongData},
		{"dropped writes are acknowledged", func(sender) (uint64, error) { return 1, nil }, 1000, workload.ErrWrongData},
		{"data is corrupt", func(sender) (uint64, error) { return 0, kaiso.ErrCorrupt }, 1000, kaiso.ErrCorrupt},
		{"too few calls", nil, 0, verify.ErrInconclusive},
	} {
		t.Run(c.name, func(t *testing.T) {
			options := verify.Options{
				Stores: slices.Repeat([]verify.Store{&tampered{Keyspace: keyspace, standIn: c.standIn}}, 4),
				Prefix: fmt.Sprintf("run-%d-", i), Seed: uint64(i), ValueBytes: 100, LastReadTimeout: time.Minute, CheckTimeout: time.Minute,
			}
			if c.writes == 0 {
				options.CallsPerSecond = 1
			}
			t.Log("seed", options.Seed)
			run := verify.Start(t.Context(), options)
			for stopped := false; !stopped && run.Counts().Writes < c.writes; {
				select {
				case <-run.Stopped():
					stopped = true
				case <-time.After(10 * time.Millisecond):
				}
			}
			if err := run.Finish(t.Context()); !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v, after %+v", err, c.want, run.Counts())
			}
		})
	}
}
