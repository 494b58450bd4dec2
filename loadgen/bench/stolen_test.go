package bench

import (
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"kaiso.dev/kaiso/loadgen/lab"
)

func TestStolenTimeIsMeasuredAndReported(t *testing.T) {
	before := procfs.CPUStat{User: 100, Idle: 50, Steal: 50}
	share := stolenShare(before, procfs.CPUStat{User: 104, Idle: 52, Steal: 52})
	if none := stolenShare(before, before); share != 0.25 || none != 0 {
		t.Errorf("the shares are %v and %v, want 0.25 and 0", share, none)
	}
	if processorTimes() == (procfs.CPUStat{}) {
		t.Error("this machine's times were not read")
	}
	var out strings.Builder
	Report{Rows: []Result{{Figure: lab.Figure{Name: "starved"}, Stolen: share}, {Figure: lab.Figure{Name: "calm"}, Stolen: 0.01}}}.Print(&out)
	if !strings.Contains(out.String(), "starved: the host kept 25%") || strings.Contains(out.String(), "calm:") {
		t.Errorf("the report is:\n%s", &out)
	}
}
