package conformance_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// roomyAgent takes the largest calls without a flush for each.
const roomyAgent = `
memory: {blockCache: 64MiB, memtables: 128MiB}
engine: {backgroundThreads: 2}
replication: {}
`

// cluster is the stage of three agents. Cases without a keyspace of their own share one of three shards.
type cluster struct {
	*rig.Cluster
	shared *kaiso.Keyspace
	made   int
	// keyspace is the present case's.
	keyspace string
	broken   bool
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: rig.Start(t, rig.Options{Agents: 3, Proxies: true, AgentConfig: roomyAgent}), keyspace: "shared"}
	c.create(object{"replicas": 3, "groups": object{"delimiter": "/", "fields": 1}, "initialSplits": []string{"h", "q"}})
	c.shared = c.Keyspace("shared")
	return c
}

func (c *cluster) create(spec object) {
	text := string(must(json.Marshal(spec)))
	c.Apply("Keyspace", c.keyspace, text[1:len(text)-1])
}

func (c *cluster) prepare(t *testing.T, tested testCase, v variables) {
	if c.keyspace = "shared"; tested.Keyspace == nil {
		rig.Must(t, c.shared.DeleteAll(t.Context()))
	} else {
		c.made++
		c.keyspace = fmt.Sprintf("case-%d", c.made)
		c.create(tested.Keyspace)
		c.leader(t)
	}
	v["keyspace"], v["endpoints"], v["oneEndpoint"] = c.keyspace, c.Endpoints(), c.Agents[0].Endpoint
	v["twin"], v["silentEndpoint"] = c.keyspace+"-twin", silentEndpoint(t)
	// The near end of a connection is a port that stays the test's own, and where nothing listens.
	connection := must(net.Dial("tcp", v["silentEndpoint"].(string)))
	v["refusingEndpoint"] = connection.LocalAddr().String()
	t.Cleanup(func() {
		connection.Close()
		c.recover()
	})
}

// silentEndpoint takes connections, and never reads from them.
func silentEndpoint(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func (c *cluster) act(t *testing.T, action string, arguments object) object {
	switch action {
	case "split":
		request := &kaisov1.SplitShardRequest{Keyspace: c.keyspace, Key: []byte(arguments["at"].(string))}
		rig.Eventually(t, "the split", func() error {
			response, err := c.Admin().SplitShard(t.Context(), request)
			if pending := response.GetPending(); pending != "" {
				return errors.New(pending)
			}
			return err
		})
	case "deleteKeyspace":
		id := c.AwaitShards(c.keyspace, 3)[0].KeyspaceId
		_, err := c.Admin().DeleteKeyspace(t.Context(), &kaisov1.DeleteKeyspaceRequest{KeyspaceId: id, Grace: durationpb.New(0)})
		rig.Must(t, err)
	case "createKeyspace":
		c.create(arguments)
	case "createTwin":
		spec := string(must(json.Marshal(arguments)))
		c.Apply("Keyspace", c.keyspace+"-twin", spec[1:len(spec)-1])
	case "swap":
		request := &kaisov1.SwapKeyspacesRequest{
			FirstName: c.keyspace, FirstId: c.AwaitShards(c.keyspace, 3)[0].KeyspaceId, SecondId: c.AwaitShards(c.keyspace+"-twin", 3)[0].KeyspaceId,
		}
		rig.Eventually(t, "the swap", func() error {
			_, err := c.Admin().SwapKeyspaces(t.Context(), request)
			return err
		})
	case "heal":
		c.Heal()
	case "recover":
		c.recover()
	default:
		c.strike(t, action)
	}
	return object{}
}

func (c *cluster) strike(t *testing.T, action string) {
	c.broken = true
	victims := c.Agents
	if strings.HasSuffix(action, "Leader") {
		victims = []*rig.Agent{c.leader(t)}
	}
	for _, victim := range victims {
		switch action {
		case "killLeader", "killAll":
			victim.Kill()
		case "freezeLeader", "freezeAll":
			victim.Pause()
		case "deafenLeader":
			for _, other := range c.Agents {
				if other != victim {
					c.Cut(other, victim)
				}
			}
		default:
			t.Fatalf("unknown action %q", action)
		}
	}
}

func (c *cluster) recover() {
	if !c.broken {
		return
	}
	c.broken = false
	c.Heal()
	for _, agent := range c.Agents {
		agent.Resume()
	}
	c.Start()
}

// leader returns that of the keyspace's first shard. Agents know it sooner than the controller.
func (c *cluster) leader(t *testing.T) (leader *rig.Agent) {
	var asked []kaisov1.RouteServiceClient
	for _, agent := range c.Agents {
		connection := agent.Dial()
		defer connection.Close()
		asked = append(asked, kaisov1.NewRouteServiceClient(connection))
	}
	rig.Eventually(t, "a leader", func() error {
		for _, agent := range asked {
			routes, _ := agent.GetRoutes(t.Context(), &kaisov1.GetRoutesRequest{Keyspace: c.keyspace}) // Another may know.
			if shards := routes.GetKeyspace().GetShards(); len(shards) > 0 {
				if leader = c.Agent(shards[0].LeaderNodeId); leader != nil {
					return nil
				}
			}
		}
		return errors.New("no agent knows one")
	})
	return leader
}
