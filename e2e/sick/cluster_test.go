// Package sick tests clusters of real processes whose devices hang or fail, or whose compactions stop.
package sick

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	keys       = 64
	valueBytes = 16 << 10

	serving    = grpc_health_v1.HealthCheckResponse_SERVING
	notServing = grpc_health_v1.HealthCheckResponse_NOT_SERVING
)

// allOnSlow leaves only the commit log on the fast tier.
const allOnSlow = `log: {tier: fast}, tiers: [{name: fast, cacheSize: 0}], levels: [
  {level: 0, tier: slow}, {level: 1, tier: slow}, {level: 2, tier: slow}, {level: 3, tier: slow},
  {level: 4, tier: slow}, {level: 5, tier: slow}, {level: 6, tier: slow}]`

func keyOf(number int) []byte { return fmt.Appendf(nil, "%02d", number%keys) }

// valueOf does not compress, and differs for each key and round.
func valueOf(key []byte, round int) []byte {
	value := make([]byte, valueBytes)
	random := rand.NewPCG(uint64(crc32.ChecksumIEEE(key)), uint64(round))
	for i := range value {
		value[i] = byte(random.Uint64())
	}
	return value
}

// writeAll writes 1 MiB, which is several memtables.
func writeAll(t *testing.T, keyspace *kaiso.Keyspace, round int) {
	t.Helper()
	for number := range keys {
		_, err := keyspace.Put(t.Context(), keyOf(number), valueOf(keyOf(number), round))
		rig.Must(t, err)
	}
}

func readAll(t *testing.T, keyspace *kaiso.Keyspace, round int) {
	t.Helper()
	for number := range keys {
		entry, err := keyspace.Get(t.Context(), keyOf(number))
		rig.Must(t, err)
		if !bytes.Equal(entry.Value, valueOf(keyOf(number), round)) {
			t.Fatalf("key %s does not have the value of round %d", keyOf(number), round)
		}
	}
}

func createKeyspace(c *rig.Cluster, name, spec string) *kaiso.Keyspace {
	c.Apply("Keyspace", name, fmt.Sprintf("replicas: %d, %s", len(c.Agents), spec))
	c.AwaitShards(name, len(c.Agents))
	return c.Keyspace(name)
}

// lead makes an agent the leader of all of a keyspace.
func lead(t *testing.T, c *rig.Cluster, keyspace string, agent *rig.Agent) {
	t.Helper()
	for _, shard := range c.Shards(keyspace) {
		rig.Eventually(t, agent.Name+" to lead", func() error {
			moved, err := c.Admin().MoveLeader(t.Context(), &kaisov1.MoveLeaderRequest{ShardId: shard.GetShardId(), NodeId: agent.ID})
			if err == nil && moved.GetPending() != "" {
				return errors.New(moved.GetPending())
			}
			return err
		})
	}
}

func statusOf(c *rig.Cluster, agent *rig.Agent) *kaisov1.NodeStatus {
	nodes := c.Status().GetNodes()
	return nodes[slices.IndexFunc(nodes, func(n *kaisov1.NodeStatus) bool { return n.GetNode().GetNodeId() == agent.ID })]
}

func awaitStatus(t *testing.T, c *rig.Cluster, agent *rig.Agent, what string, holds func(*kaisov1.NodeStatus) bool) {
	t.Helper()
	rig.Eventually(t, what, func() error {
		if status := statusOf(c, agent); !holds(status) {
			return fmt.Errorf("its status is %v", status)
		}
		return nil
	})
}

func checkHealth(ctx context.Context, client grpc_health_v1.HealthClient, want grpc_health_v1.HealthCheckResponse_ServingStatus) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	health, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err == nil && health.GetStatus() != want {
		return fmt.Errorf("it says %v", health.GetStatus())
	}
	return err
}

func awaitHealth(t *testing.T, agent *rig.Agent, want grpc_health_v1.HealthCheckResponse_ServingStatus) {
	t.Helper()
	client := grpc_health_v1.NewHealthClient(agent.Dial())
	rig.Eventually(t, fmt.Sprint(agent.Name, " to say ", want), func() error { return checkHealth(t.Context(), client, want) })
}
