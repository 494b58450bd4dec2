package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// MoveReplica moves a replica of a keyspace's first shard to a node that has none, and waits for that.
func (c *Cluster) MoveReplica(ctx context.Context, keyspace string) error {
	text, err := c.Kaiso(ctx, io.Discard, "status", "--json")
	var status struct {
		Nodes  []struct{ ID string }
		Shards []struct {
			ID       uint64
			Keyspace string
			Replicas []string
		}
	}
	if err := errors.Join(err, json.Unmarshal(text, &status)); err != nil {
		return err
	}
	for _, shard := range status.Shards {
		for _, node := range status.Nodes {
			if shard.Keyspace == keyspace && !slices.Contains(shard.Replicas, node.ID) {
				_, err := c.Kaiso(ctx, io.Discard, "shard", "move", fmt.Sprint(shard.ID), "--from", shard.Replicas[0], "--to", node.ID)
				return err
			}
		}
	}
	return fmt.Errorf("no node lacks a replica of %s", keyspace)
}
