package kaiso_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/loopback"
	"kaiso.dev/kaiso/node-agent/agent"
)

const (
	notApplied     = false
	mayHaveApplied = true
)

func b(text string) []byte { return []byte(text) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func background(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

func connect(t testing.TB, endpoint string) *kaiso.Keyspace {
	return connectWith(t, kaiso.Config{Endpoints: []string{endpoint}, Timeout: time.Minute})
}

func connectWith(t testing.TB, config kaiso.Config) *kaiso.Keyspace {
	client := must(kaiso.New(config))
	t.Cleanup(func() { client.Close() })
	return client.Keyspace("")
}

func wantError(t *testing.T, err, cause error, outcome bool) {
	t.Helper()
	if !errors.Is(err, cause) || errors.Is(err, kaiso.ErrMayHaveApplied) != outcome {
		t.Errorf("got %v; want %q, with may-have-applied %v", err, cause, outcome)
	}
}

func wantMessage(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want an error with %q", err, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func wantKeys(t *testing.T, keyspace *kaiso.Keyspace, r kaiso.Range, options kaiso.ScanOptions, want string) {
	t.Helper()
	var keys []string
	for entry, err := range keyspace.Scan(t.Context(), r, options) {
		keys = append(keys, string(must(entry, err).Key))
	}
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("scan of %q with %+v: got %q, want %q", r, options, got, want)
	}
}

func agentConfig(dir string) agent.Config {
	return agent.Config{Listen: "127.0.0.1:0", SkipProfiling: true, Tiers: []agent.Tier{
		{Name: "disk", AllowVolatile: true, Devices: []agent.Device{{Path: dir, Capacity: 2 << 30}}},
	}}
}

// stoppableConfig has an address that no other process takes once the agent has stopped.
func stoppableConfig(t *testing.T) agent.Config {
	config := agentConfig(t.TempDir())
	config.Listen = loopback.Reserve(t)
	return config
}

func startAgent(t testing.TB, config agent.Config) *agent.Agent {
	started := must(agent.Start(config, nil))
	t.Cleanup(started.Close)
	return started
}

func newKeyspace(t testing.TB) *kaiso.Keyspace {
	return connect(t, startAgent(t, agentConfig(t.TempDir())).Address())
}

// TestMain starts the agent that the examples use.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "kaiso-examples"))
	defer os.RemoveAll(dir)
	started := must(agent.Start(agentConfig(dir), nil))
	defer started.Close()
	os.Setenv("KAISO_ENDPOINT", started.Address())
	m.Run()
}
