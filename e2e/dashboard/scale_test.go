package dashboard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/placement-controller/dashboard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The dashboard is the real one, and the cluster is made up.
func TestFromNothingToAThousandNodes(t *testing.T) {
	t.Parallel()
	var status atomic.Pointer[kaisov1.GetStatusResponse]
	listener, err := net.Listen("tcp", rig.Host+":0")
	rig.Must(t, err)
	ended := make(chan error)
	go func() {
		ended <- dashboard.Serve(t.Context(), listener, dashboard.Options{Log: slog.New(slog.DiscardHandler), Read: func(context.Context) (dashboard.Reading, error) {
			if status.Load() == nil {
				return dashboard.Reading{}, errors.New("etcd is away")
			}
			return dashboard.Reading{
				Status: status.Load(), Explain: func(string) (*kaisov1.ExplainNodeResponse, error) { return &kaisov1.ExplainNodeResponse{}, nil },
			}, nil
		}})
	}()
	t.Cleanup(func() { rig.Must(t, <-ended) })
	b := newBrowser(t, "http://"+listener.Addr().String()+"/")

	b.call("Fetch.enable", fields{"patterns": []fields{{"urlPattern": "*/api/*"}}})
	b.open("")
	b.await(`document.querySelector("[role=status][aria-label=Loading]")`)
	b.call("Fetch.disable", nil)
	b.awaitText("[role=alert]", "Waiting for the controller", "etcd is away")
	status.Store(&kaisov1.GetStatusResponse{})
	b.awaitText("main", "No node has joined yet", "No node has reported its tiers", "Nothing has happened")
	b.review("empty")
	for fragment, text := range map[string]string{"#/keyspaces": "no keyspace yet", "#/keyspaces/7": "Not found", "#/nodes/%00": "no node has this ID", "#/x": "No such page"} {
		b.open(fragment)
		b.awaitText("main", text)
	}

	status.Store(largeStatus())
	b.open("#/")
	b.awaitText(".verdict", "990 of 1,000", "20,000 of 20,000", "node node-99 is down (and 9 more like it)")
	b.awaitText(".events", "joined (and 999 more like it)")
	b.await(`document.querySelectorAll(".node-map a").length == 1000 && document.querySelectorAll("*").length < 2000`)
	b.awaitText("[aria-label=Nodes] tbody tr", "node-99", "down")
	b.review("thousand")
	b.tabTo("Next")
	b.press("Enter")
	b.awaitText(".pager", "16–30 of 1,000")
	b.tabTo("Calls/s")
	b.press("Enter")
	b.awaitText("[aria-label=Nodes] tbody tr", "node-998")
	b.tabTo("Switch between light and dark")
	b.press("Enter")
	b.await(`getComputedStyle(document.documentElement).colorScheme == "dark"`)
	b.press("Enter")
	b.tabTo("Filter nodes")
	b.enter("zone-1 node-700")
	b.await(`document.querySelectorAll("[aria-label=Nodes] tbody tr").length == 1`)
	b.follow("node-700")
	b.awaitText(".moves", "nvme → hdd", "64 MiB of L6")

	b.open("#/keyspaces/1")
	b.awaitText(".readout", "Hottest", `"user/12`)
	b.review("thousand-keyspace")
	b.tabTo("From \"user/12")
	b.press("End")
	b.press("ArrowLeft")
	b.press("Enter")
	b.awaitText(".pager", "19,688–19,712 of 20,000")
	b.tabTo("Calls/s")
	b.press("Enter")
	b.awaitText("[aria-label=Shards] tbody tr", `"user/12345"`)
}

// largeStatus has 1,000 nodes, of which each hundredth is down, and 20,000 shards, of which one is the hottest.
func largeStatus() *kaisov1.GetStatusResponse {
	const nodes, shards, hottest = 1000, 20_000, 12_345
	status := &kaisov1.GetStatusResponse{Keyspaces: []*kaisov1.KeyspaceRecord{{Id: 1, Keyspace: &kaisov1.Keyspace{Name: "users", Replicas: 3}}}}
	for i := range uint64(nodes) {
		node := &kaisov1.NodeStatus{
			Node:  &kaisov1.NodeRecord{NodeId: fmt.Sprint(i), Name: fmt.Sprint("node-", i), Zone: fmt.Sprint("zone-", i%3)},
			State: kaisov1.NodeState_NODE_STATE_UP, Replicas: 60, Calls: &kaisov1.CallReport{Seconds: 5, CallsPerSecond: float64(20 * i), MeanLatencyMicros: 300},
			Storage: &kaisov1.StorageReport{
				Tiers: []*kaisov1.TierReport{
					{Name: "nvme", CapacityBytes: 1 << 40, UsedBytes: 800 << 30, CacheBytes: 200 << 30, LevelBytes: []uint64{5: 600 << 30}},
					{Name: "hdd", CapacityBytes: 16 << 40, UsedBytes: 6<<40 + i<<30, LevelBytes: []uint64{6: 6<<40 + i<<30}},
				},
				Moves: []*kaisov1.TableMove{{FromTier: "nvme", ToTier: "hdd", Level: 6, Bytes: 64 << 20}},
			},
		}
		if i%100 == 99 {
			node.State = kaisov1.NodeState_NODE_STATE_DOWN
		}
		status.Nodes = append(status.Nodes, node)
	}
	for i := range shards {
		shard := &kaisov1.ShardStatus{
			KeyspaceId: 1, ShardId: uint64(i + 1), Start: fmt.Appendf(nil, "user/%05d", i), End: fmt.Appendf(nil, "user/%05d", i+1),
			LeaderNodeId: fmt.Sprint(i % nodes), Bytes: 300 << 20, CallsPerSecond: uint64(1e8 / (4e5 + (i-hottest)*(i-hottest))),
		}
		if i == hottest {
			shard.CallsPerSecond = 1000
		}
		for replica := range 3 {
			shard.Members = append(shard.Members, &kaisov1.MemberStatus{NodeId: fmt.Sprint((i + replica) % nodes)})
		}
		status.Shards = append(status.Shards, shard)
	}
	return status
}
