package admin

import (
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/loopback"
	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestDoctorNamesALiveNodeThatCannotBeCalled(t *testing.T) {
	closed := loopback.Reserve(t)
	fleet := overview.Of(&kaisov1.GetStatusResponse{Nodes: []*kaisov1.NodeStatus{
		{Node: &kaisov1.NodeRecord{NodeId: "1", Name: "live", Endpoint: closed}, State: kaisov1.NodeState_NODE_STATE_UP},
		{Node: &kaisov1.NodeRecord{NodeId: "2", Name: "down", Endpoint: closed}},
	}}, time.Now(), nil)
	notes := unreachable(t.Context(), &connect.Flags{Timeout: time.Minute}, fleet)
	if len(notes) != 1 || !strings.HasPrefix(notes[0].Text, "node live cannot be called at "+closed) || !strings.Contains(notes[0].Advice, "advertise") {
		t.Errorf("the notes are %v", notes)
	}
}
