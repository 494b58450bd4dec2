package ycsb

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"kaiso.dev/kaiso/loadgen/workload"
)

func TestOnlyAWholeVerifiedRunPasses(t *testing.T) {
	const reads = "[READ], Return=OK, 10\n[VERIFY], Return=OK, 10\n"
	for _, c := range []struct {
		report, want string
		wrongData    bool
	}{
		{reads, "<nil>", false},
		{reads + "[READ-MODIFY-WRITE], Operations, 4\n[UPDATE], Return=OK, 4\n", "<nil>", false},
		{reads + "[UPDATE], Return=ERROR, 1\n", "1 of UPDATE gave ERROR", false},
		{reads + "[VERIFY], Return=UNEXPECTED_STATE, 2\n", "2 of VERIFY gave UNEXPECTED_STATE", true},
		{reads + "[READ], Return=NOT_FOUND, 1\n", "NOT_FOUND", true},
		{"[READ], Return=OK, 10\n", "verified 0 of 10", false},
		{"[OVERALL], Throughput(ops/sec), 0.0\n", "made 0 of 10", false},
	} {
		err := parseReport(c.report).check(10)
		if !strings.Contains(fmt.Sprint(err), c.want) || errors.Is(err, workload.ErrWrongData) != c.wrongData {
			t.Errorf("%q gave %v, want %s", c.report, err, c.want)
		}
	}
}
