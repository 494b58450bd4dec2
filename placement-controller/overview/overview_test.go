package overview

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type status = kaisov1.GetStatusResponse

// healthy has five nodes that read 1 GiB each from L6, which lies on nvme and not on hdd, and one shard.
func healthy() *status {
	s := &status{
		Keyspaces: []*kaisov1.KeyspaceRecord{{Id: 1, Keyspace: &kaisov1.Keyspace{Name: "k", Replicas: 3}}},
		Shards:    []*kaisov1.ShardStatus{{KeyspaceId: 1, ShardId: 7, LeaderNodeId: "0", Members: []*kaisov1.MemberStatus{{NodeId: "0"}, {NodeId: "1"}}}},
	}
	for i := range 5 {
		levels := append(slices.Repeat([]*kaisov1.LevelWorkload{{}}, 6), &kaisov1.LevelWorkload{Bytes: 1 << 30, ReadsPerSecond: 100})
		storage := &kaisov1.StorageReport{
			Scheme:   &kaisov1.Scheme{Version: 1, LogTier: "nvme", Levels: slices.Repeat([]*kaisov1.LevelScheme{{Tier: "nvme"}}, 7)},
			Workload: &kaisov1.WorkloadReport{ReadsPerSecond: 100, Callers: 4, Cores: 8, Levels: levels},
		}
		for _, name := range []string{"nvme", "hdd"} {
			device, _ := costmodel.Preset(name)
			storage.Tiers = append(storage.Tiers, &kaisov1.TierReport{Name: name, CapacityBytes: 100 << 30, UsedBytes: 1 << 30, Devices: []*kaisov1.DeviceReport{
				{Id: name, Path: "/" + name, CapacityBytes: 100 << 30, Profile: device.Profile()},
			}})
		}
		s.Nodes = append(s.Nodes, &kaisov1.NodeStatus{
			Node: &kaisov1.NodeRecord{NodeId: fmt.Sprint(i), Name: fmt.Sprint("n", i)}, State: kaisov1.NodeState_NODE_STATE_UP, Storage: storage,
			Calls: &kaisov1.CallReport{Until: timestamppb.New(time.Unix(100, 0)), Seconds: 5, CallsPerSecond: 100, MeanLatencyMicros: 200},
		})
	}
	return s
}

func describe(notes []Note) string {
	var lines []string
	for _, note := range notes {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s: %s +%d", note.Severity, note.Text, note.More), " +0"))
	}
	return strings.Join(lines, "\n")
}

func TestFindingsAndEvents(t *testing.T) {
	device := func(s *status) *kaisov1.DeviceReport { return s.Nodes[1].Storage.Tiers[0].Devices[0] }
	for name, c := range map[string]struct {
		change           func(*status)
		findings, events string
	}{
		"nothing": {func(*status) {}, "", ""},
		"many nodes down": {func(s *status) {
			for _, node := range s.Nodes[1:] {
				node.State = kaisov1.NodeState_NODE_STATE_DOWN
			}
			s.Shards[0].LeaderNodeId, s.Shards[0].Problem = "", "no leader"
		}, "critical: keyspace k has no leader for 1 of 1 shards; shard 7: no leader\nwarning: node n1 is down +3",
			"critical: keyspace k has no leader for 1 of 1 shards\nwarning: node n1 went down +3"},
		"sick": {func(s *status) { s.Nodes[1].Sickness = "it hangs" }, "warning: node n1 is sick: it hangs", "warning: node n1 fell sick: it hangs"},
		"lagging": {func(s *status) { s.Shards[0].Members[1].Lagging = true },
			"warning: keyspace k is degraded in 1 of 1 shards; shard 7: n1: it lags", ""},
		"a learner": {func(s *status) {
			s.Shards[0].Step, s.Shards[0].Members[1] = "filling", &kaisov1.MemberStatus{Learner: true, Lagging: true}
		}, "", "info: shard 7 of k: filling"},
		"a failed device": {func(s *status) { device(s).State = kaisov1.DeviceState_DEVICE_STATE_FAILED },
			"warning: device /nvme of node n1 has failed", "warning: device /nvme of node n1 is now failed"},
		"a cache left out": {func(s *status) { device(s).Notes = []string{"left out until it works: EIO"} },
			"warning: cache device /nvme of node n1 is left out until it works: EIO", ""},
		"a full fast tier": {func(s *status) { s.Nodes[1].Storage.Tiers[0].UsedBytes = 100 << 30 }, "", ""},
		"a full node": {func(s *status) {
			s.Nodes[1].Storage.Tiers[0].UsedBytes, s.Nodes[1].Storage.Tiers[1].UsedBytes = 100<<30, 90<<30
		},
			"critical: the data tiers of node n1 are 95% full, and a full node refuses new values", ""},
		"a new scheme": {func(s *status) { s.Nodes[1].Storage.Scheme.Version, s.Nodes[1].Storage.Scheme.Reason = 2, "the rule" },
			"", "info: node n1 took scheme 2, from the rule"},
		"a halted rollout": {func(s *status) {
			s.Rollouts = []*kaisov1.RolloutStatus{{Policy: "p", State: kaisov1.RolloutState_ROLLOUT_STATE_HALTED, Reason: "it hurt", Nodes: 5}}
		}, "warning: the rollout of policy p is halted: it hurt", "warning: the rollout of policy p is halted, on 0 of 5 nodes"},
		"a split and a removal": {func(s *status) { s.Shards, s.Nodes = append(s.Shards, s.Shards[0]), s.Nodes[:4] },
			"", "info: node n4 was removed\ninfo: keyspace k split from 1 into 2 shards"},
	} {
		last, changed := Of(healthy(), time.Now(), nil), healthy()
		c.change(changed)
		fleet := Of(changed, time.Now(), last)
		if got := describe(fleet.Findings); got != c.findings || fleet.Health != Gravest(fleet.Findings) {
			t.Errorf("%s: the health is %s, and the findings are:\n%s", name, fleet.Health, got)
		}
		if got := describe(Condense(fleet.Since(last))); got != c.events {
			t.Errorf("%s: the events are:\n%s", name, got)
		}
	}
}

func TestFiguresAddUp(t *testing.T) {
	earlier, later := healthy(), healthy()
	for _, node := range later.Nodes {
		node.Calls.Until.Seconds += 10
		node.Storage.Tiers[0].Reads = 900
	}
	earlier.Nodes[3].Storage.Tiers[0].Reads = 5000 // It has restarted since.
	later.Nodes[4].State = kaisov1.NodeState_NODE_STATE_DOWN
	later.Nodes[0].Calls.CallsPerSecond, later.Nodes[0].Calls.MeanLatencyMicros = 700, 100
	later.Nodes[1].Storage.Scheme = untiered

	fleet := Of(later, time.Now(), Of(earlier, time.Now(), nil))
	for range 2 { // With no newer report, the rates stand.
		if nvme := fleet.Tiers[0]; nvme.Name != "nvme" || nvme.ReadsPerSecond != 3*90 || nvme.UsedBytes != 5<<30 {
			t.Errorf("the first tier is %+v", nvme)
		}
		if fleet.NodesUp != 4 || fleet.Load != (Load{CallsPerSecond: 1000, LatencyMicros: 130}) {
			t.Errorf("%d nodes have the load %+v", fleet.NodesUp, fleet.Load)
		}
		if onNvme, onHdd := fleet.Nodes[0].Gain, fleet.Nodes[1].Gain; onNvme < 10 || onHdd != 1 || fleet.Gain <= onHdd || fleet.Gain >= onNvme {
			t.Errorf("the gains are %v and %v, and together %v", onNvme, onHdd, fleet.Gain)
		}
		fleet = Of(later, time.Now(), fleet)
	}
}

func TestAdvisedCommandsCanBePasted(t *testing.T) {
	s := healthy()
	s.Nodes[0].Node.Name, s.Nodes[0].State = "Bob's $HOME", kaisov1.NodeState_NODE_STATE_DOWN
	if advice := Of(s, time.Now(), nil).Findings[0].Advice; !strings.Contains(advice, `kaiso node remove 'Bob'\''s $HOME'`) {
		t.Error(advice)
	}
}
