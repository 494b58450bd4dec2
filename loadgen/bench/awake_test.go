package bench

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestEachProcessorGetsOneIdleSpinnerUntilTheEnd(t *testing.T) {
	var unserved unix.CPUSet
	if err := unix.SchedGetaffinity(0, &unserved); err != nil {
		t.Fatal(err)
	}
	all, err := keepAwake(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer all.stop()
	for _, spinner := range all {
		var its unix.CPUSet
		class, err := unix.SchedGetAttr(spinner.ID(), 0)
		if err := errors.Join(err, unix.SchedGetaffinity(spinner.ID(), &its)); err != nil {
			t.Fatal(err)
		}
		if class.Policy != unix.SCHED_IDLE || its.Count() != 1 {
			t.Errorf("a spinner has policy %d on %d processors", class.Policy, its.Count())
		}
		for word := range its {
			unserved[word] ^= its[word]
		}
	}
	if unserved.Count() != 0 {
		t.Errorf("%d processors have no spinner, or two", unserved.Count())
	}
	all.stop()
	for _, spinner := range all {
		if err := unix.Kill(spinner.ID(), 0); !errors.Is(err, unix.ESRCH) {
			t.Errorf("a spinner is left: %v", err)
		}
	}
}

func TestAReportSaysWhetherTheProcessorsWereKeptAwake(t *testing.T) {
	for _, awake := range []bool{false, true} {
		var out strings.Builder
		Report{KeptAwake: awake}.Print(&out)
		if strings.Contains(out.String(), "kept awake") != awake {
			t.Errorf("with %v, the report is:\n%s", awake, &out)
		}
	}
}
