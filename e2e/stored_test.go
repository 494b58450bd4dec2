package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// Each archive in storedSets was written by a release, and is never changed. So neither may what this file says they hold.
const storedSets = "testdata/stored"

const storedKeys = 5000

var (
	storedKeyspaces = map[string]string{"tree": "engine: lsm", "log": "engine: vlog", "hashed": "partitioning: hash, initialShards: 3"}
	storedExpiry    = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

func storedKey(i int) []byte { return fmt.Appendf(nil, "key\x00\xff%05d", i) }

// storedValue is nil for a key that was deleted. Values repeat, so that the archives stay small.
func storedValue(i int) []byte {
	switch {
	case i%7 == 1, i >= 100 && i < 200:
		return nil
	case i%50 == 0:
		return []byte{}
	default:
		return bytes.Repeat(fmt.Append(nil, i, ","), 1+i%1600)
	}
}

func TestDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join(storedSets, "*.tar.gz"))
	if err != nil || len(archives) == 0 {
		t.Fatalf("%s has no data set: %v", storedSets, err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			requireTexts(t, start(t, "", "tar", "--list", "--file", archive).exits(0), ".sst\n", ".chunk\n", ".segment\n")
			requireStoredSet(t, archive)
		})
	}
}

// With KAISO_KEEP_SET=NAME, this version's set joins the others.
func TestDataOfThisVersionOpensWhole(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(t.TempDir(), "set.tar.gz")
	if name := os.Getenv("KAISO_KEEP_SET"); name != "" {
		archive = filepath.Join(storedSets, name+".tar.gz")
		if _, err := os.Stat(archive); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("%s exists, and a data set is never replaced", archive)
		}
	}
	writeStoredSet(t, archive)
	requireStoredSet(t, archive)
}

func storedCluster(t *testing.T, dir string) (*process, client) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Join(dir, "fast"), 0o700), os.MkdirAll(filepath.Join(dir, "slow"), 0o700)))
	p := start(t, "", program(t, "kaiso"), "dev", "--dir", filepath.Join(dir, "cluster"), "--port", "0", "--agent-config", writeFile(t, smallEngine),
		"--tier", "fast="+filepath.Join(dir, "fast")+":128MiB", "--tier", "slow="+filepath.Join(dir, "slow")+":1GiB")
	t.Cleanup(func() { p.stop(syscall.SIGTERM) })
	return p, client{t, p.announced("ready")}
}

func writeStoredSet(t *testing.T, archive string) {
	t.Helper()
	dir := t.TempDir()
	p, c := storedCluster(t, dir)
	c.apply("TierPolicy", "stored", "levels: [{level: 6, tier: slow, compression: zstd}]").exits(0)
	for name, spec := range storedKeyspaces {
		c.apply("Keyspace", name, spec).exits(0)
		fillStored(t, c.keyspace(name))
		c.kaiso("backup", filepath.Join(dir, "backups"), "--keyspace", name).exits(0)
	}
	exported := filepath.Join(t.TempDir(), "tree.jsonl")
	c.kaiso("export", "--keyspace", "tree", "--output", exported).exits(0)
	c.kaiso("import", exported, "--bulk").exits(0)
	c.kaiso("put", "split", "here").exits(0) // So that both halves hold a key.
	c.kaiso("shard", "split", "m").exits(0)
	c.kaiso("token", "create", "shop").exits(0)
	c.kaiso("access", "grant", "token:shop", "write", "--keyspace", "tree").exits(0)
	// A kill leaves the last writes in the commit log alone.
	children := (&dev{t: t, dir: filepath.Join(dir, "cluster")}).manifest().Processes
	must(t, p.command.Process.Signal(syscall.SIGSTOP))
	for _, child := range children {
		must(t, syscall.Kill(child.PID, syscall.SIGKILL))
		eventually(t, child.Name+" to end", func() bool { return !running(child.PID) })
	}
	p.stop(syscall.SIGKILL)
	start(t, "", "tar", "--create", "--gzip", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "--file", archive, "--directory", dir,
		"--exclude=./cluster/*.log", "--exclude=./cluster/*.yaml", "--exclude=./cluster/dev.json", ".").exits(0)
}

func fillStored(t *testing.T, keyspace *kaiso.Keyspace) {
	t.Helper()
	write := func(i int) error {
		var options []kaiso.WriteOption
		if i%3 == 0 {
			options = append(options, kaiso.ExpireAt(storedExpiry))
		}
		_, err := keyspace.Put(t.Context(), storedKey(i), []byte("overwritten or deleted"))
		if value := storedValue(i); err == nil && value != nil {
			_, err = keyspace.Put(t.Context(), storedKey(i), value, options...)
		} else if err == nil && i%7 == 1 {
			err = keyspace.Delete(t.Context(), storedKey(i))
		}
		return err
	}
	failures := make([]error, 50)
	var writers sync.WaitGroup
	for writer := range failures {
		writers.Go(func() {
			for i := writer; i < storedKeys && failures[writer] == nil; i += len(failures) {
				failures[writer] = write(i)
			}
		})
	}
	writers.Wait()
	must(t, errors.Join(failures...))
	must(t, keyspace.DeleteRange(t.Context(), kaiso.Range{Start: storedKey(100), End: storedKey(200)}))
}

func requireStoredSet(t *testing.T, archive string) {
	t.Helper()
	dir := t.TempDir()
	start(t, "", "tar", "--extract", "--no-same-owner", "--file", archive, "--directory", dir).exits(0)
	p, c := storedCluster(t, dir)
	eventually(t, "the policy to apply", func() bool { return strings.Contains(c.status().Nodes[0].Policy, "stored") })
	requireTexts(t, c.kaiso("access", "list").exits(0), "token:shop", "write", "tree")
	c.requireValue("split", "here")
	c.kaiso("delete", "split").exits(0)
	requireStored(t, c.keyspace("default"))
	for name := range storedKeyspaces {
		requireStored(t, c.keyspace(name))
		c.kaiso("restore", filepath.Join(dir, "backups"), "--from", name, "--keyspace", name+"-restored").exits(0)
		requireStored(t, c.keyspace(name+"-restored"))
		c.kaiso("put", "later", "written", "--keyspace", name).exits(0)
		c.requireValue("later", "written", "--keyspace", name)
	}
	p.stop(syscall.SIGTERM)
	p.exits(0)
}

func requireStored(t *testing.T, keyspace *kaiso.Keyspace) {
	t.Helper()
	found := map[string]kaiso.Entry{}
	for entry, err := range keyspace.Scan(t.Context(), kaiso.Range{}, kaiso.ScanOptions{}) {
		must(t, err)
		found[string(entry.Key)] = entry
	}
	for i := range storedKeys {
		entry, present := found[string(storedKey(i))]
		want := storedValue(i)
		if present != (want != nil) || !bytes.Equal(entry.Value, want) || entry.ExpiresAt.Equal(storedExpiry) != (present && i%3 == 0) {
			t.Fatalf("key %d: present %t, %.40q until %s; want %.40q", i, present, entry.Value, entry.ExpiresAt, want)
		}
		delete(found, string(storedKey(i)))
	}
	if len(found) > 0 {
		t.Fatalf("%d keys were never written", len(found))
	}
	// A scan visits every shard, so only gets show that a key is still routed to its own.
	for i := 0; i < storedKeys; i += 97 {
		if entry, err := keyspace.Get(t.Context(), storedKey(i)); (err == nil) != (storedValue(i) != nil) || !bytes.Equal(entry.Value, storedValue(i)) {
			t.Fatalf("get of key %d: %.40q, %v", i, entry.Value, err)
		}
	}
}
