package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestTopFitsAThousandNodesAndShowsTheWorstFirst(t *testing.T) {
	status := &kaisov1.GetStatusResponse{}
	for i := range 1000 {
		status.Nodes = append(status.Nodes, &kaisov1.NodeStatus{
			Node: &kaisov1.NodeRecord{NodeId: fmt.Sprint(i), Name: fmt.Sprint("node-", i)}, State: kaisov1.NodeState_NODE_STATE_UP,
			Calls: &kaisov1.CallReport{Seconds: 5, CallsPerSecond: float64(i)},
		})
	}
	status.Nodes[5].State, status.Nodes[5].Node.Name = kaisov1.NodeState_NODE_STATE_DOWN, "red\x1b[31m"
	fleet := overview.Of(status, time.Now(), nil)

	page := topPage(fleet, nodeOrders[0], 22)
	_, table, _ := strings.Cut(page, "TIERS USED\n")
	if rows := strings.Split(table, "\n"); strings.Count(page, "\n") != 22 || strings.Contains(page, "\x1b") ||
		!strings.HasPrefix(page, "NEEDS ATTENTION: 999 of 1000 nodes") ||
		!strings.HasPrefix(rows[0], `red\x1b[31m  down`) || !strings.HasPrefix(rows[1], "node-999 ") ||
		rows[len(rows)-2] != fmt.Sprintf("and %d more", 1000-(len(rows)-2)) {
		t.Errorf("the page is:\n%s", page)
	}
	if page := topPage(fleet, nodeOrders[0], 1); !strings.HasSuffix(page, "and 1000 more\n") {
		t.Errorf("with no room, the page is:\n%s", page)
	}
}
