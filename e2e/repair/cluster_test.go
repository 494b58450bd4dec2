// Package repair tests scrubs, and recovery from disasters, on real processes.
package repair

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const keys = 200

type cluster struct {
	*rig.Cluster
	t *testing.T
}

func start(t *testing.T, options rig.Options) cluster {
	t.Parallel()
	return cluster{rig.Start(t, options), t}
}

func keyOf(i int) []byte { return fmt.Appendf(nil, "key-%03d", i) }

// valueOf cannot be compressed, so the values make up most of a replica's largest table.
func valueOf(i int) string {
	value := make([]byte, 400)
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(value)
	return string(value)
}

// create makes a keyspace with all the keys, and returns its first shard.
func (c cluster) create(name string, replicas int, spec string) *kaisov1.ShardStatus {
	c.t.Helper()
	c.Apply("Keyspace", name, fmt.Sprintf("replicas: %d, %s", replicas, spec))
	shard, keyspace := c.AwaitShards(name, replicas)[0], c.Keyspace(name)
	for i := range keys {
		c.put(keyspace, keyOf(i), valueOf(i))
	}
	return shard
}

func (c cluster) put(keyspace *kaiso.Keyspace, key []byte, value string) {
	c.t.Helper()
	rig.Eventually(c.t, "a put", func() error {
		_, err := keyspace.Put(c.t.Context(), key, []byte(value))
		return err
	})
}

// read fails the test at a wrong value, and returns the errors of the keys that cannot be read.
func (c cluster) read(keyspace *kaiso.Keyspace) (err error) {
	c.t.Helper()
	for i := range keys {
		entry, failure := keyspace.Get(c.t.Context(), keyOf(i))
		if errors.Is(failure, kaiso.ErrNotFound) || failure == nil && string(entry.Value) != valueOf(i) {
			c.t.Fatalf("%s reads as %v, %v", keyOf(i), entry, failure)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// try runs kaiso as an admin, and returns an error unless it ends with the status and says all the words.
func (c cluster) try(status int, line string, words ...string) error {
	command, login := exec.Command(rig.Program(c.t, "kaiso"), append(strings.Fields(line), "--timeout", rig.Patience.String())...), c.Login("admin")
	command.Env = append(os.Environ(), "KAISO_ENDPOINT="+strings.Join(c.Endpoints(), ","),
		"KAISO_CA="+login.CAFile, "KAISO_CERT="+login.CertFile, "KAISO_KEY_FILE="+login.KeyFile)
	output, _ := command.CombinedOutput()
	for _, word := range append(words, "") {
		if command.ProcessState.ExitCode() != status || !strings.Contains(string(output), word) {
			return fmt.Errorf("kaiso %s: want status %d and %q, got %s: %s", line, status, word, command.ProcessState, output)
		}
	}
	return nil
}

func (c cluster) run(status int, line string, words ...string) {
	c.t.Helper()
	rig.Must(c.t, c.try(status, line, words...))
}

// await repeats a command that changes nothing, or may be repeated.
func (c cluster) await(status int, line string, words ...string) {
	c.t.Helper()
	rig.Eventually(c.t, line, func() error { return c.try(status, line, words...) })
}

// awaitShard waits until a keyspace's first shard has a leader, no step and a property.
func (c cluster) awaitShard(keyspace, property string, has func(*kaisov1.ShardStatus) bool) {
	c.t.Helper()
	rig.Eventually(c.t, "a shard that "+property, func() error {
		if shard := c.Shards(keyspace)[0]; shard.LeaderNodeId == "" || shard.Step != "" || !has(shard) {
			return fmt.Errorf("it is %v", shard)
		}
		return nil
	})
}

// awaitRebuilt waits for three voters, of which the one on an agent is later than any that an earlier status had.
func (c cluster) awaitRebuilt(before *kaisov1.ShardStatus, agent *rig.Agent) {
	c.t.Helper()
	c.awaitShard(before.Keyspace, "has a new replica on "+agent.Name, func(shard *kaisov1.ShardStatus) bool {
		for _, m := range shard.Members {
			if m.NodeId == agent.ID {
				return len(shard.ReplicaNodeIds) == 3 && m.ReplicaId > before.Members[len(before.Members)-1].ReplicaId
			}
		}
		return false
	})
}
