package verify

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"kaiso.dev/kaiso/loadgen/workload"
)

// ErrInconclusive marks a run that found no violation, but proves nothing.
var ErrInconclusive = errors.New("inconclusive")

// Violation is the error of a history that is not linearizable. It matches workload.ErrWrongData.
type Violation struct {
	group string
	// stuckAt is the first call to return that the longest legal order leaves out.
	stuckAt porcupine.Operation
	// state is where that order ends.
	state any
	began time.Time
	info  porcupine.LinearizationInfo
}

func (v *Violation) Error() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("the history of the keys under %q is not linearizable: no order explains `%v`, called at %s and answered at %s; the longest leaves %s",
		v.group, v.stuckAt.Input, v.began.Add(time.Duration(v.stuckAt.Call)).Format(clock),
		v.began.Add(time.Duration(v.stuckAt.Return)).Format(clock), describeState(v.state))
}

func (v *Violation) Unwrap() error { return workload.ErrWrongData }

// Visualize writes Porcupine's picture of the group's history, as a web page.
func (v *Violation) Visualize(path string) error { return porcupine.VisualizePath(model, v.info, path) }

// checkGroup returns nil, a *Violation or ErrInconclusive.
func checkGroup(name string, began time.Time, operations []porcupine.Operation, timeout time.Duration) error {
	result, info := porcupine.CheckOperationsVerbose(model, operations, timeout)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return fmt.Errorf("%w: the check of the %d calls under %q took over %s: allow it more time, or use fewer clients",
			ErrInconclusive, len(operations), name, timeout)
	}
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	v := &Violation{group: name, stuckAt: porcupine.Operation{Return: never}, state: model.Init(), began: began, info: info}
	for i, operation := range operations {
		if operation.Return < v.stuckAt.Return && !slices.Contains(longest, i) {
			v.stuckAt = operation
		}
	}
	for _, i := range longest {
		_, v.state = model.Step(v.state, operations[i].Input, nil)
	}
	return v
}
