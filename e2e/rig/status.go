package rig

import (
	"errors"
	"fmt"
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Status asks the elected controller. What it says is about a second old.
func (c *Cluster) Status() *kaisov1.GetStatusResponse {
	c.t.Helper()
	status, err := c.Admin().GetStatus(c.t.Context(), &kaisov1.GetStatusRequest{})
	Must(c.t, err)
	return status
}

// Agent returns the agent with a node ID, or nil.
func (c *Cluster) Agent(nodeID string) *Agent {
	if i := slices.IndexFunc(c.Agents, func(a *Agent) bool { return a.ID == nodeID }); i >= 0 {
		return c.Agents[i]
	}
	return nil
}

// Shards returns the status of a keyspace's shards.
func (c *Cluster) Shards(keyspace string) []*kaisov1.ShardStatus {
	c.t.Helper()
	return slices.DeleteFunc(c.Status().GetShards(), func(s *kaisov1.ShardStatus) bool { return s.GetKeyspace() != keyspace })
}

// AwaitShards returns a keyspace's shards once each has a leader and this many replicas.
func (c *Cluster) AwaitShards(keyspace string, replicas int) (shards []*kaisov1.ShardStatus) {
	c.t.Helper()
	Eventually(c.t, "the shards of "+keyspace, func() error {
		if shards = c.Shards(keyspace); len(shards) == 0 {
			return errors.New("there are none")
		}
		for _, shard := range shards {
			if shard.GetLeaderNodeId() == "" || len(shard.GetReplicaNodeIds()) != replicas {
				return fmt.Errorf("one is %v", shard)
			}
		}
		return nil
	})
	return shards
}

// awaitAgents waits until every agent is up at its address, and learns its ID.
func (c *Cluster) awaitAgents() {
	c.t.Helper()
	Eventually(c.t, "the agents to register", func() error {
		nodes := c.Status().GetNodes()
		for _, agent := range c.Agents {
			i := slices.IndexFunc(nodes, func(n *kaisov1.NodeStatus) bool {
				return n.GetNode().GetEndpoint() == agent.Endpoint && n.GetState() == kaisov1.NodeState_NODE_STATE_UP
			})
			if i < 0 {
				return fmt.Errorf("%s is not up", agent.Name)
			}
			agent.ID = nodes[i].GetNode().GetNodeId()
		}
		return nil
	})
}
