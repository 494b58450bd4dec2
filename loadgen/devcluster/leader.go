package devcluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
)

// Agent is a process of the cluster.
type Agent struct {
	Name string
	PID  int
}

// Leader waits until the first shard has a leader, and returns that agent.
func (c *Cluster) Leader(ctx context.Context) (leader Agent, err error) {
	err = c.process.Await(func() (err error) {
		leader, err = c.findLeader(ctx)
		return err
	})
	return leader, err
}

func (c *Cluster) findLeader(ctx context.Context) (Agent, error) {
	text, err := c.Kaiso(ctx, io.Discard, "status", "--json")
	if err != nil {
		return Agent{}, err
	}
	var status struct {
		Nodes  []struct{ ID, Name string }
		Shards []struct{ Leader string }
	}
	m, err := c.manifest()
	if err := errors.Join(err, json.Unmarshal(text, &status)); err != nil {
		return Agent{}, err
	}
	for _, node := range status.Nodes {
		for _, process := range m.Processes {
			if len(status.Shards) > 0 && node.ID == status.Shards[0].Leader && process.Name == node.Name {
				return process, nil
			}
		}
	}
	return Agent{}, errors.New("no running agent leads the first shard")
}
