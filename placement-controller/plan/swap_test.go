package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var swapRequest = &kaisov1.SwapKeyspacesRequest{FirstId: 1, SecondId: 2, FirstName: "live"}

// swappable has the keyspaces live and next on the node a, and a node b that holds nothing.
func swappable() Cluster {
	c := newCluster(newNode("a"), newNode("b"))
	c.Now = time.Unix(1000, 0)
	for id, name := range map[uint64]string{1: "live", 2: "next"} {
		c.Keyspaces[id] = &kaisov1.KeyspaceRecord{Id: id, Keyspace: &kaisov1.Keyspace{Name: name, Quota: &kaisov1.Quota{CallsPerSecond: id}}}
		c.Shards[id] = &kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{
			Shard: &kaisov1.ShardDescriptor{KeyspaceId: id, ShardId: id, Members: []*kaisov1.Member{{NodeId: "a"}}},
		}}
	}
	return c
}

func (c *Cluster) beginSwap(t *testing.T, request *kaisov1.SwapKeyspacesRequest) {
	t.Helper()
	changes, err := BeginSwap(*c, request)
	if err != nil {
		t.Fatal(err)
	}
	c.commit(changes)
}

// endSwapAfter returns the ID of "live", and whether any keyspace is paused.
func (c *Cluster) endSwapAfter(paused ...string) string {
	for _, node := range paused {
		c.Nodes[node].Report.AssignmentVersion = c.Record.AssignmentVersion
	}
	changes, _ := EndSwap(*c)
	c.commit(changes)
	return fmt.Sprint(c.Keyspace("live").GetId(), c.Keyspaces[1].PendingSwap != nil || c.Keyspaces[2].PendingSwap != nil)
}

func stopNode(c Cluster, id string) {
	node := c.Nodes[id]
	node.Live = false
	c.Nodes[id] = node
}

func TestASwapWaitsForEveryNodeAndHappensOnce(t *testing.T) {
	c := swappable()
	c.beginSwap(t, swapRequest)
	c.beginSwap(t, swapRequest)
	if got := c.endSwapAfter("a") + ", " + c.endSwapAfter("b"); got != "1 true, 2 false" {
		t.Fatal(got)
	}
	c.beginSwap(t, swapRequest)
	if live := c.Keyspace("live"); c.endSwapAfter("a", "b") != "2 false" || live.Keyspace.Quota.CallsPerSecond != 1 || live.LastSwap.NameId != 1 {
		t.Fatalf("after the same request again, live is %v", live)
	}
	c.beginSwap(t, &kaisov1.SwapKeyspacesRequest{FirstId: 2, SecondId: 1, FirstName: "live"})
	stopNode(c, "b")
	if got := c.endSwapAfter("a"); got != "1 false" || c.Keyspace("live").LastSwap.NameId != 1 {
		t.Fatal("swapping back, with a node down that holds nothing:", got)
	}
}

func TestASwapThatCannotEndIsCalledOff(t *testing.T) {
	for name, mishap := range map[string]func(*Cluster){
		"no answer":      func(c *Cluster) { c.Now = c.Now.Add(SwapPatience) },
		"a node is down": func(c *Cluster) { stopNode(*c, "a") },
		"a purge":        func(c *Cluster) { c.Keyspaces[2] = tombstone(c.Keyspaces[2]) },
	} {
		c := swappable()
		c.beginSwap(t, swapRequest)
		mishap(&c)
		if got := c.endSwapAfter("b"); got != "1 false" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestSwapsThatAreRefused(t *testing.T) {
	for want, change := range map[string]func(Cluster){
		"holds a replica of shard 1 and is down": func(c Cluster) { stopNode(c, "a") },
		"differ in":                              func(c Cluster) { c.Keyspaces[2].Keyspace.Groups = &kaisov1.GroupRule{PrefixBytes: 1} },
		"has no shards":                          func(c Cluster) { delete(c.Shards, 2) },
		"no longer named":                        func(c Cluster) { c.Keyspaces[1].Keyspace.Name = "other" },
		"with a third":                           func(c Cluster) { c.Keyspaces[2].PendingSwap = &kaisov1.PendingSwap{OtherId: 3} },
		"no keyspace has the ID 2":               func(c Cluster) { delete(c.Keyspaces, 2) },
	} {
		c := swappable()
		change(c)
		if _, err := BeginSwap(c, swapRequest); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
