// Package bench holds the rows and targets of docs/benchmarks.md, and runs them in a lab.
package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kaiso.dev/kaiso/loadgen/devcluster"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/scratch"
)

// A row has few long rounds, or many short ones where its target is near 1.
const fewRounds, manyRounds = 3, 10

// row is one figure and its target. Rows that name the same Setup share its loaded data.
type row struct {
	name           string
	target         float64 // The least that the figure should be, or with atMost the most.
	atMost         bool
	ours, baseline *lab.Setup
	startsEmpty    bool
	opensItself    bool // Its measure gets no sides.
	measure        measure
	// program, if set, finds a further program that the row needs.
	program func() (string, error)
}

type measure func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error)

// suites list their rows in the order that lets each reuse the most of the earlier ones' work.
var suites = map[string]func() []row{
	"core": core, "tiers": tiers, "devices": devices, "cluster": cluster, "control": control, "overload": overload, "bulk": bulk,
	"sdk": sdk, "telemetry": telemetry, "heat": heat, "stall": stall, "vlog": vlog, "library": library, "scale": scale,
}

// Names lists the suites, for people.
func Names() string { return strings.Join(slices.Sorted(maps.Keys(suites)), ", ") }

// Suite is the rows to run.
type Suite struct {
	// KeepAwake keeps the processors from halting during the run.
	KeepAwake bool

	name string
	rows []row
}

// Select returns the named rows of a suite, or all of them if none is named.
func Select(name string, only []string) (Suite, error) {
	if suites[name] == nil {
		return Suite{}, fmt.Errorf("unknown suite %q: choose one of %s", name, Names())
	}
	suite := Suite{name: name}
	var names []string
	for _, row := range suites[name]() {
		if names = append(names, row.name); len(only) == 0 || slices.Contains(only, row.name) {
			suite.rows = append(suite.rows, row)
		}
	}
	for _, wanted := range only {
		if !slices.Contains(names, wanted) {
			return Suite{}, fmt.Errorf("suite %s has no row %q: choose from %s", name, wanted, strings.Join(names, ", "))
		}
	}
	return suite, nil
}

// Run measures the rows, in new folders under fastDir and slowDir that it removes again.
// After a failure, the report holds the rows that were finished.
func (s Suite) Run(ctx context.Context, options lab.Options, fastDir, slowDir string) (report Report, err error) {
	report = Report{Suite: s.name, Records: options.Records, Seed: options.Seed, Quick: options.Quick, KeptAwake: s.KeepAwake, Rows: []Result{}}
	if err := lab.CheckRecords(options.Records); err != nil {
		return report, err
	}
	for _, row := range s.rows {
		if err := row.checkPrograms(); err != nil {
			return report, err
		}
	}
	fastRoom, slowRoom := s.room(options.Records)
	if options.Fast, err = scratch.New(fastDir, fastRoom); err != nil {
		return report, fmt.Errorf("%w: name another folder with --fast-dir, or use fewer --records", err)
	}
	defer func() { err = errors.Join(err, options.Fast.Remove()) }()
	if options.Slow, err = scratch.NewOnDisk(slowDir, slowRoom); err != nil {
		return report, fmt.Errorf("%w: name a folder on a disk with --slow-dir", err)
	}
	defer func() { err = errors.Join(err, options.Slow.Remove()) }()
	if s.KeepAwake {
		awake, err := keepAwake(ctx)
		if err != nil {
			return report, err
		}
		defer awake.stop()
	}
	l := lab.New(options)
	defer func() { err = errors.Join(err, l.Close()) }()

	for index, row := range s.rows {
		start := time.Now()
		result, err := row.run(ctx, l)
		if err != nil {
			return report, fmt.Errorf("%s: %w", row.name, err)
		}
		report.Rows = append(report.Rows, result)
		l.Console.Printf("%s: %.2f, in %s", row.name, result.Value, time.Since(start).Round(time.Second))
		if err := l.Retain(func(setup *lab.Setup) bool { return uses(s.rows[index+1:], setup) }); err != nil {
			return report, err
		}
	}
	return report, nil
}

// room is the most that the sides which are open at one time may store.
func (s Suite) room(records uint64) (fast, slow uint64) {
	open := map[*lab.Setup]bool{}
	for index, row := range s.rows {
		open[row.ours], open[row.baseline] = true, true
		var fastNow, slowNow uint64
		for setup := range open {
			if uses(s.rows[index:], setup) {
				f, s := setup.Room(records)
				fastNow, slowNow = fastNow+f, slowNow+s
			}
		}
		fast, slow = max(fast, fastNow), max(slow, slowNow)
	}
	return fast, slow
}

func uses(rows []row, setup *lab.Setup) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.ours == setup || r.baseline == setup })
}

// checkPrograms fails before minutes of work would be lost.
func (r row) checkPrograms() (err error) {
	if r.ours.Nodes > 0 {
		_, err = devcluster.Program()
	}
	if err == nil && r.baseline.Peer != "" {
		_, err = r.baseline.Peer.Program()
	}
	if err == nil && r.program != nil {
		_, err = r.program()
	}
	return err
}

func (r row) run(ctx context.Context, l *lab.Lab) (Result, error) {
	open := l.Loaded
	if r.startsEmpty {
		open = l.Open
	} else if r.opensItself {
		open = func(context.Context, *lab.Setup) (*lab.Side, error) { return nil, nil }
	}
	baseline, err := open(ctx, r.baseline)
	if err != nil {
		return Result{}, err
	}
	ours, err := open(ctx, r.ours)
	if err != nil {
		return Result{}, err
	}
	before := processorTimes()
	result, err := r.measure(ctx, l, ours, baseline)
	result.Stolen = stolenShare(before, processorTimes())
	result.Name, result.Target, result.AtMost, result.Rig = r.name, r.target, r.atMost, rigOf(r.ours, l.Fast)
	result.Doubts = append(result.Doubts, l.TakeDoubts()...)
	return result.judged(), err
}

func rigOf(setup *lab.Setup, fast scratch.Folder) string {
	switch first := setup.Tiers[0]; {
	case first.Model.Preset != "":
		return "model"
	case first.Slow || !fast.InMemory:
		return "disk"
	default:
		return "tmpfs"
	}
}

// compare is the measure of most rows.
func compare(c lab.Comparison) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		return resultOf(l.Compare(ctx, ours, baseline, c))
	}
}

func resultOf(ratio lab.Ratio, err error) (Result, error) {
	if err != nil {
		return Result{}, err
	}
	return Result{Figure: ratio.Figure()}, nil
}
