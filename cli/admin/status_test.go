package admin

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestStatusOfManyShardsShowsThoseThatNeedAttention(t *testing.T) {
	response := &kaisov1.GetStatusResponse{
		Nodes: []*kaisov1.NodeStatus{
			{Node: &kaisov1.NodeRecord{NodeId: "1", Name: "one"}, State: kaisov1.NodeState_NODE_STATE_UP, Draining: true, Sickness: "a device\x1b hangs"},
			{Node: &kaisov1.NodeRecord{NodeId: "2", Name: "two"}},
		},
		Keyspaces: []*kaisov1.KeyspaceRecord{{Id: 1, Keyspace: &kaisov1.Keyspace{Name: "k"}}},
	}
	for id := range uint64(200) {
		response.Shards = append(response.Shards, &kaisov1.ShardStatus{
			Keyspace: "k", KeyspaceId: 1, ShardId: id, LeaderNodeId: "1", Bytes: 1 << 20, Start: fmt.Appendf(nil, "%0999d", id),
			Members: []*kaisov1.MemberStatus{{NodeId: "1"}},
		})
	}
	moving := response.Shards[150]
	moving.Step, moving.Members = "filling", append(moving.Members, &kaisov1.MemberStatus{NodeId: "2", Learner: true, Lagging: true, LagEntries: 7})
	response.Shards[199].OversizedGroup = []byte("big/")

	var brief, whole strings.Builder
	if err := errors.Join(writeStatus(&brief, viewOfCluster(response), false), writeStatus(&whole, viewOfCluster(response), true)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"up, draining", `sick: a device\x1b hangs`, "200MiB", "one,+two", "filling; two lags by about 7 entries",
		`the group at "big/" is too big to split`, "198 of 200 shards",
	} {
		if !strings.Contains(brief.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &brief)
		}
	}
	if brief.Len() > 2000 || strings.Count(whole.String(), "serving") != 198 {
		t.Errorf("brief:\n%s\nwhole:\n%s", &brief, &whole)
	}
}

func TestStatusShowsNoFiguresThatWereWithheld(t *testing.T) {
	node := &kaisov1.NodeStatus{Node: &kaisov1.NodeRecord{NodeId: "1", Name: "one", Endpoint: "a:1"}, State: kaisov1.NodeState_NODE_STATE_UP}
	var text strings.Builder
	err := writeStatus(&text, viewOfCluster(&kaisov1.GetStatusResponse{Nodes: []*kaisov1.NodeStatus{node}}), false)
	if err != nil || !strings.HasSuffix(text.String(), "Node one at a:1: up (ID 1)\n") {
		t.Errorf("%v:\n%s", err, &text)
	}
}

func TestStatusShowsAFailedDeviceAndItsRebuild(t *testing.T) {
	failed := &kaisov1.DeviceReport{Path: "/mnt/b", State: kaisov1.DeviceState_DEVICE_STATE_FAILED}
	response := &kaisov1.GetStatusResponse{
		Nodes:    []*kaisov1.NodeStatus{{Storage: &kaisov1.StorageReport{Tiers: []*kaisov1.TierReport{{Name: "slow", Devices: []*kaisov1.DeviceReport{{}, failed}}}}}},
		Rebuild:  &kaisov1.Rebuild{Replicas: 4, Bytes: 1 << 30, TimeLeft: durationpb.New(90 * time.Second)},
		Rollouts: []*kaisov1.RolloutStatus{{Policy: "p", Unmet: []string{"policy p cannot be met: no such tier"}}},
	}
	var text strings.Builder
	if err := writeStatus(&text, viewOfCluster(response), false); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"replicas to rebuild: 4, of 1GiB; about 1m30s left", "the device is", "/mnt/b", "problem: policy p cannot be met"} {
		if strings.Count(text.String(), want) != 1 {
			t.Errorf("%q is not once in:\n%s", want, &text)
		}
	}
}
