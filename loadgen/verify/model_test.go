package verify

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"kaiso.dev/kaiso/loadgen/workload"
)

const a, b = 0, 1

func at(key int, number int64, version uint64) sighting {
	return sighting{key, value{counter, number}, version}
}

func gone(key int) sighting          { return sighting{key: key} }
func set(key int, number int64) step { return step{key: key, value: value{counter, number}} }
func add(key int, delta int64) step {
	return step{action: increment, key: key, value: value{counter, delta}}
}
func drop(key int) step                 { return step{action: remove, key: key} }
func (s step) when(c condition) step    { s.condition = c; return s }
func (s step) onlyAt(v uint64) step     { s.condition, s.version = ifVersion, v; return s }
func do(steps ...step) write            { return write{steps: steps, batch: len(steps) > 1} }
func (w write) unanswered() write       { w.outcome = open; return w }
func (w write) got(s ...sighting) write { w.results = s; return w }

func (w write) refused(step int, version uint64) write {
	w.outcome, w.refusedAt, w.currentVersion = conditionFailed, step, version
	return w
}

func stored(key int, number int64, version uint64) write {
	return do(set(key, number)).got(at(key, number, version))
}

// overlapping holds calls that are all under way at once.
type overlapping []any

// inTurn makes a history in which each item begins after the one before it has returned.
func inTurn(items []any) (operations []porcupine.Operation) {
	for i, item := range items {
		calls, overlap := item.(overlapping)
		if !overlap {
			calls = overlapping{item}
		}
		for client, call := range calls {
			operation := porcupine.Operation{ClientId: client, Input: call, Call: int64(2 * i), Return: int64(2*i + 1)}
			if w, isWrite := call.(write); isWrite && w.outcome == open {
				operation.Return = never
			}
			operations = append(operations, operation)
		}
	}
	return operations
}

func TestModelTellsRightHistoriesFromWrongOnes(t *testing.T) {
	first, second := stored(a, 1, 10), stored(a, 2, 20)
	pair := do(set(a, 1), set(b, 2))
	text := write{steps: []step{{key: a, value: value{padded, 1}}}, results: []sighting{at(a, 1, 10)}}
	noCounter := write{steps: []step{add(a, 1)}, outcome: notCounter}

	// Each case is a start, a right way to go on, and a wrong one.
	for name, c := range map[string]struct{ start, right, wrong []any }{
		"stale read":      {[]any{first, second}, []any{read{at(a, 2, 20)}}, []any{read{at(a, 1, 10)}}},
		"lost write":      {[]any{first}, []any{read{at(a, 1, 10)}}, []any{read{gone(a)}}},
		"revived key":     {[]any{first, do(drop(a)).got(gone(a))}, []any{read{gone(a)}}, []any{read{at(a, 1, 10)}}},
		"garbled value":   {[]any{first}, nil, []any{read{{a, value{form: garbled}, 10}}}},
		"changed version": {[]any{first}, nil, []any{read{at(a, 1, 11)}}},
		"read of the future": {
			nil, []any{overlapping{read{at(a, 1, 10)}, first}}, []any{read{at(a, 1, 10)}, first},
		},
		"repeated version": {[]any{first}, []any{stored(b, 2, 10), stored(a, 2, 11)}, []any{stored(a, 2, 10)}},
		"version that starts anew after a delete": {
			[]any{first, do(drop(a)).got(gone(a))}, []any{stored(a, 2, 11)}, []any{stored(a, 2, 1)},
		},
		"racing writes that end in the lower version": {
			[]any{overlapping{second, first}}, []any{read{at(a, 2, 20)}}, []any{read{at(a, 1, 10)}},
		},
		"increment applied twice": {
			[]any{first}, []any{do(add(a, 5), add(b, 5)).got(at(a, 6, 11), at(b, 5, 12))}, []any{do(add(a, 5)).got(at(a, 11, 12))},
		},
		"lost increment": {
			nil,
			[]any{overlapping{do(add(a, 1)).got(at(a, 2, 2)), do(add(a, 1)).got(at(a, 1, 1))}},
			[]any{overlapping{do(add(a, 1)).got(at(a, 1, 2)), do(add(a, 1)).got(at(a, 1, 1))}},
		},
		"increment of text":      {[]any{text}, []any{noCounter}, []any{do(add(a, 1)).got(at(a, 2, 11))}},
		"counter taken for text": {[]any{first}, nil, []any{noCounter}},
		"two winners if absent": {
			nil,
			[]any{overlapping{do(set(a, 1).when(ifAbsent)).refused(0, 2), do(set(a, 2).when(ifAbsent)).got(at(a, 2, 2))}},
			[]any{overlapping{do(set(a, 1).when(ifAbsent)).got(at(a, 1, 1)), do(set(a, 2).when(ifAbsent)).got(at(a, 2, 2))}},
		},
		"absent key taken for present": {
			nil, []any{do(drop(a).when(ifPresent)).refused(0, 0)}, []any{do(drop(a).when(ifPresent)).got(gone(a))},
		},
		"write at an old version": {
			[]any{first, second}, []any{do(set(a, 3).onlyAt(10)).refused(0, 20)}, []any{do(set(a, 3).onlyAt(10)).got(at(a, 3, 30))},
		},
		"needless refusal": {
			[]any{second}, []any{do(set(a, 3).onlyAt(20)).got(at(a, 3, 30))}, []any{do(set(a, 3).onlyAt(20)).refused(0, 20)},
		},
		"refusal with a stale version": {[]any{first, second}, nil, []any{do(set(a, 3).when(ifAbsent)).refused(0, 10)}},
		"half of a batch in a scan": {
			nil,
			[]any{overlapping{pair.got(at(a, 1, 1), at(b, 2, 2)), read{gone(a), gone(b)}, read{at(a, 1, 1), at(b, 2, 2)}}},
			[]any{overlapping{pair.got(at(a, 1, 1), at(b, 2, 2)), read{at(a, 1, 1), gone(b)}}},
		},
		"half of a refused batch": {
			[]any{do(set(a, 1), drop(b).when(ifPresent)).refused(1, 0)}, []any{read{gone(a)}}, []any{read{at(a, 1, 1)}},
		},
		"batch refused at the wrong step": {
			nil, []any{do(set(a, 1), drop(a).when(ifAbsent)).refused(1, 7), stored(a, 2, 1)}, []any{do(set(a, 1), drop(a).when(ifAbsent)).refused(0, 0)},
		},
		"half of an open batch": {
			[]any{pair.unanswered()}, []any{read{at(a, 1, 1)}, read{at(b, 2, 2)}}, []any{read{at(a, 1, 1)}, read{gone(b)}},
		},
		"open write that comes and goes": {
			[]any{first, do(set(a, 2)).unanswered(), read{at(a, 1, 10)}},
			[]any{stored(a, 3, 15), read{at(a, 2, 20)}},
			[]any{read{at(a, 2, 20)}, read{at(a, 1, 10)}},
		},
		"open write applied twice": {
			[]any{first, do(add(a, 5)).unanswered()}, []any{read{at(a, 1, 10)}}, []any{read{at(a, 11, 20)}},
		},
		"open write with an old version": {
			[]any{first, do(set(a, 2)).unanswered()}, []any{read{at(a, 2, 11)}}, []any{read{at(a, 2, 10)}},
		},
		"open write with two versions": {
			[]any{do(set(a, 2)).unanswered(), do(set(a, 3).when(ifAbsent)).refused(0, 7)}, []any{read{at(a, 2, 7)}}, []any{read{at(a, 2, 8)}},
		},
		"open write against its condition": {
			[]any{first, do(set(a, 2).when(ifAbsent)).unanswered()}, []any{read{at(a, 1, 10)}}, []any{read{at(a, 2, 20)}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := checkGroup("g", time.Now(), inTurn(append(c.start, c.right...)), time.Minute); err != nil {
				t.Errorf("the right history fails: %v", err)
			}
			if err := checkGroup("g", time.Now(), inTurn(append(c.start, c.wrong...)), time.Minute); !errors.Is(err, workload.ErrWrongData) {
				t.Errorf("the wrong history gives %v", err)
			}
		})
	}
}

func TestViolationNamesTheCallAndDrawsIt(t *testing.T) {
	history := inTurn([]any{stored(a, 1, 10), stored(a, 2, 20), read{at(a, 1, 10)}, read{gone(b)}})
	var violation *Violation
	if err := checkGroup("g", time.Now(), history, time.Minute); !errors.As(err, &violation) {
		t.Fatal(err)
	}
	if text := violation.Error(); !strings.Contains(text, "`get -> a=1 v10`") || !strings.Contains(text, "leaves a=2 v20") {
		t.Error(text)
	}
	path := filepath.Join(t.TempDir(), "history.html")
	err := violation.Visualize(path)
	if page, _ := os.ReadFile(path); err != nil || !strings.Contains(string(page), "put a=2") {
		t.Errorf("the page lacks the history: %v", err)
	}
}

func TestCheckOutOfTimeIsInconclusive(t *testing.T) {
	var items []any
	for i := range 60 {
		items = append(items, do(add(a, 2<<i)).unanswered())
	}
	items = append(items, read{at(a, 1, 100)}) // No subset explains it, and there are 2^60.
	if err := checkGroup("g", time.Now(), inTurn(items), 50*time.Millisecond); !errors.Is(err, ErrInconclusive) {
		t.Fatal(err)
	}
}
