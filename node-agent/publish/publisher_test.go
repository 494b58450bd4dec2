package publish

import (
	"testing"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestFiguresWaitAndNewsDoesNot(t *testing.T) {
	last := &kaisov1.ShardReport{Term: 1, Bytes: 1000, SplitKey: []byte("a")}
	for _, test := range []struct {
		next    *kaisov1.ShardReport
		periods float64
	}{
		{&kaisov1.ShardReport{Term: 2, Bytes: 1000, SplitKey: []byte("a")}, 0},
		{&kaisov1.ShardReport{Term: 1, Bytes: 1000}, 0},
		{&kaisov1.ShardReport{Term: 1, Bytes: 2000, SplitKey: []byte("a")}, figuresSoon},
		{&kaisov1.ShardReport{Term: 1, Bytes: 1000, SplitKey: []byte("a"), CallsPerSecond: 100}, figuresSoon},
		{&kaisov1.ShardReport{Term: 1, Bytes: 1001, SplitKey: []byte("b"), AppliedIndex: 99, CallsPerSecond: 3}, figuresLate},
	} {
		if !due(last, test.next, test.periods) || test.periods > 0 && due(last, test.next, test.periods-0.1) {
			t.Errorf("%v is not first due after %v periods", test.next, test.periods)
		}
	}
}

func TestOnlyANodesOwnNewsIsUrgent(t *testing.T) {
	last := &kaisov1.NodeReport{AssignmentVersion: 1}
	if urgent(last, &kaisov1.NodeReport{AssignmentVersion: 2, Calls: &kaisov1.CallReport{}}) {
		t.Error("all nodes would answer an assignment at once")
	}
	if !urgent(last, &kaisov1.NodeReport{Storage: &kaisov1.StorageReport{Scheme: &kaisov1.Scheme{Version: 1}}}) {
		t.Error("a rollout would wait for the node's next period")
	}
}
