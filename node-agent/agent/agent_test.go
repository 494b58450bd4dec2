package agent

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func configOn(path string) Config {
	return Config{Listen: "127.0.0.1:0", SkipProfiling: true,
		Tiers: []Tier{{Name: "disk", AllowVolatile: true, Devices: []Device{{Path: path, Capacity: size.GiB}}}}}
}

func start(t *testing.T, config Config) (*Agent, kaisov1.KeyValueServiceClient) {
	t.Helper()
	a, err := Start(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	connection, err := grpc.NewClient(a.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	return a, kaisov1.NewKeyValueServiceClient(connection)
}

func requireError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func requireRefusal(t *testing.T, config Config, parts ...string) {
	t.Helper()
	a, err := Start(config, nil)
	if err == nil {
		a.Close()
	}
	requireError(t, err, parts...)
}

func TestRefusedStartsHarmNothing(t *testing.T) {
	path := t.TempDir()
	first, client := start(t, configOn(path))
	if _, err := client.Put(t.Context(), &kaisov1.PutRequest{Key: []byte("k"), Value: []byte("kept")}); err != nil {
		t.Fatal(err)
	}
	requireRefusal(t, configOn(path), path, "another")

	blank := t.TempDir()
	busy := configOn(blank)
	busy.Listen = first.Address()
	requireRefusal(t, busy, "already listens on "+first.Address(), "another port")
	if files, _ := os.ReadDir(blank); len(files) > 0 {
		t.Errorf("a busy port left %v in the tier", files)
	}

	missing, file := filepath.Join(blank, "missing"), filepath.Join(blank, "file")
	requireRefusal(t, configOn(missing), missing)
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	requireRefusal(t, configOn(file), file)

	first.Close()
	if err := first.Wait(); err != nil {
		t.Fatal(err)
	}
	joining := configOn(path)
	joining.Etcd.Endpoints = []string{first.Address()}
	requireRefusal(t, joining, "served alone", "kaiso export")

	_, client = start(t, configOn(path))
	response, err := client.Get(t.Context(), &kaisov1.GetRequest{Key: []byte("k")})
	if err != nil || string(response.Entry.GetValue()) != "kept" {
		t.Fatalf("got %v and %v after a restart", response, err)
	}
}

func TestANewerRecordIsRefused(t *testing.T) {
	config := configOn(t.TempDir())
	storage, _ := config.storage()
	node, err := store.Open(storage)
	if err != nil {
		t.Fatal(err)
	}
	err = node.PutRecord("assignment", []byte{2})
	node.Close()
	if err != nil {
		t.Fatal(err)
	}
	requireRefusal(t, config, "format 2", "newer kaiso-agent")
}

func load(t *testing.T, text string) (config Config, folder string, err error) {
	t.Helper()
	folder = t.TempDir()
	path := filepath.Join(folder, "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err = LoadConfig(path)
	return config, folder, err
}

func TestConfigReachesTheStorageLibrary(t *testing.T) {
	config, folder, err := load(t, `
listen: 127.0.0.1:0
tiers:
  - name: disk
    driver: posix
    role: data
    allowVolatile: true
    buffered: true
    model: {preset: nvme, slowdown: 2}
    profile:
      readBytes: 4KiB
      reads: [{concurrency: 1, opsPerSecond: 9000}]
      writes: [{concurrency: 1, opsPerSecond: 500}]
    devices: [{path: data, capacity: 2GB}]
memory: {blockCache: 64MiB, memtables: 32Mi}
engine: {backgroundThreads: 2, memtableSize: 4MiB, tableFileSize: 2MiB, baseLevelSize: 8MiB, reclaimWithin: 1h}
skipProfiling: true
`)
	if err != nil {
		t.Fatal(err)
	}
	data := filepath.Join(folder, "data")
	if err := os.Mkdir(data, 0o700); err != nil {
		t.Fatal(err)
	}
	want := store.Config{
		Tiers: []store.Tier{{
			Name: "disk", Driver: "posix", Role: "data", AllowVolatile: true, Buffered: true,
			Model: &store.Model{Preset: "nvme", Slowdown: 2}, Devices: []store.Device{{Path: data, CapacityBytes: 2e9}},
			Profile: []byte(`{"readBytes":4096,"reads":[{"concurrency":1,"opsPerSecond":9000}],"writes":[{"concurrency":1,"opsPerSecond":500}]}`),
		}},
		BlockCacheBytes: 64 << 20, MemtableBudgetBytes: 32 << 20, BackgroundThreads: 2, MemtableBytes: 4 << 20,
		TableFileBytes: 2 << 20, BaseLevelBytes: 8 << 20, ReclaimSeconds: uint64(time.Hour.Seconds()), SkipProfiling: true,
		Unlogged: true,
	}
	if got, err := config.storage(); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
	start(t, config)
}

func TestConfigErrorsNameTheLineAndTheFix(t *testing.T) {
	const tiers = "tiers: [{name: disk, devices: [{path: ., capacity: 1GiB}]}]\n"
	for text, parts := range map[string][]string{
		"":                                    {"tiers"},
		"zone: a":                             {"no tier is listed"},
		"tiers: [{name: disk}]":               {"agent.yaml:1", "has no device"},
		"tiers: [{devices: [{path: .}]}]":     {"tiers[0].devices[0].capacity", "100GiB"},
		"tiers: [{devices: [{capacity: 1}]}]": {"path is missing"},
		tiers + "---\n" + tiers:               {"2 YAML documents"},
		tiers + "lisen: x":                    {"agent.yaml:2", "lisen", "listen"},
		tiers + "listen: 7400":                {"agent.yaml:2", "HOST:PORT"},
		tiers + "listen: 192.0.2.1:7400":      {"allowInsecureNetwork"},
		tiers + "listen: :7400\nallowInsecureNetwork: true": {"set advertise"},
		tiers + "advertise: 0.0.0.0:7400":                   {"advertise", "cannot dial"},
		tiers + "log: {level: loud}":                        {"log.level", "debug, info"},
		tiers + "log: {format: xml}":                        {"text or json"},
		tiers + "engine: {reclaimWithin: 5ms}":              {"1s or more"},
		tiers + "engine: {backgroundThreads: -1}":           {"negative"},
		tiers + "memory: {blockCache: lots}":                {"agent.yaml:2", "lots"},
	} {
		_, _, err := load(t, text)
		requireError(t, err, parts...)
	}
}

func TestAnUnwritableTierIsRefusedRatherThanWaitedFor(t *testing.T) {
	path := t.TempDir()
	// Permissions would not stop root.
	if err := os.Mkdir(filepath.Join(path, "KAISO.staged"), 0o700); err != nil {
		t.Fatal(err)
	}
	requireRefusal(t, configOn(path), path, "make the folder writable")
}
