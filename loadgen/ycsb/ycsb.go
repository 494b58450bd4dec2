// Package ycsb runs the unmodified YCSB client on Kaiso's binding, and judges its report,
// since the client exits with 0 whatever has failed.
package ycsb

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"kaiso.dev/kaiso/loadgen/child"
)

// Load is the phase that stores the records. The others are named by their workloads' letters.
const Load = "load"

// Phases are in the order that YCSB recommends, with the workloads that insert last.
var Phases = []string{Load, "a", "b", "c", "f", "d", "e"}

// properties are those of YCSB's core workloads, whose files its Maven artifact lacks.
var properties = map[string]string{
	"a": "readproportion=0.5 updateproportion=0.5 requestdistribution=zipfian",
	"b": "readproportion=0.95 updateproportion=0.05 requestdistribution=zipfian",
	"c": "readproportion=1 updateproportion=0 requestdistribution=zipfian",
	"d": "readproportion=0.95 updateproportion=0 insertproportion=0.05 requestdistribution=latest",
	"e": "readproportion=0 updateproportion=0 scanproportion=0.95 insertproportion=0.05 requestdistribution=zipfian maxscanlength=100",
	"f": "readproportion=0.5 updateproportion=0 readmodifywriteproportion=0.5 requestdistribution=zipfian",
}

// Options say what to run, and where.
type Options struct {
	Endpoints                    []string
	Phases                       []string
	Records, Operations, Threads int
	// Arguments go to YCSB after the others, and so override them.
	Arguments []string
}

// Check refuses what cannot run, before a cluster is started for it.
func (o Options) Check() error {
	const mostRecords, mostThreads = 1_000_000_000, 4096 // YCSB counts in an int.
	if min(o.Records, o.Operations, o.Threads) < 1 || max(o.Records, o.Operations) > mostRecords || o.Threads > mostThreads {
		return fmt.Errorf("a number is out of range: give 1 to %d records and operations, and 1 to %d threads", mostRecords, mostThreads)
	}
	for _, phase := range o.Phases {
		if !slices.Contains(Phases, phase) {
			return fmt.Errorf("unknown phase %q: choose from %s", phase, strings.Join(Phases, ", "))
		}
	}
	_, err := program()
	return err
}

func program() (string, error) {
	path, err := child.Beside("../build/java/ycsb")
	if err != nil {
		return "", fmt.Errorf("the YCSB client is missing: run `make build/java/ycsb` (%w)", err)
	}
	return path, nil
}

// Run runs one phase. What YCSB says meanwhile goes to chatter.
func (o Options) Run(ctx context.Context, phase string, chatter io.Writer) (Report, error) {
	path, err := program()
	if err != nil {
		return Report{}, err
	}
	arguments := []string{"-t"}
	if phase == Load {
		arguments = []string{"-load"}
	}
	arguments = append(arguments, "-threads", fmt.Sprint(o.Threads))
	for property := range strings.FieldsSeq(fmt.Sprintf(
		"workload=site.ycsb.workloads.CoreWorkload dataintegrity=true recordcount=%d operationcount=%d %s", o.Records, o.Operations, properties[phase])) {
		arguments = append(arguments, "-p", property)
	}
	arguments = append(arguments, "-p", "kaiso.endpoints="+strings.Join(o.Endpoints, ","))
	command := exec.CommandContext(ctx, path, append(arguments, o.Arguments...)...)
	command.Stderr, command.SysProcAttr = chatter, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.Output()
	if err != nil {
		return Report{}, fmt.Errorf("YCSB ended with %w: %s", err, output)
	}
	report := parseReport(string(output))
	if phase == Load {
		return report, report.check(o.Records)
	}
	return report, report.check(o.Operations)
}
