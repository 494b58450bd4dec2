package ycsb

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"kaiso.dev/kaiso/loadgen/workload"
)

// Report is what YCSB measured: for a kind of operation such as "READ", a figure such as "Return=OK".
type Report struct {
	figures map[figure]float64
}

type figure struct{ kind, name string }

var reportLine = regexp.MustCompile(`(?m)^\[([A-Z-]+)\], ([^,]+), (\S+)$`)

func parseReport(text string) Report {
	r := Report{figures: map[figure]float64{}}
	for _, match := range reportLine.FindAllStringSubmatch(text, -1) {
		r.figures[figure{match[1], match[2]}], _ = strconv.ParseFloat(match[3], 64) // check finds what is missing.
	}
	return r
}

// Rate is the operations a second.
func (r Report) Rate() float64 { return r.figures[figure{"OVERALL", "Throughput(ops/sec)"}] }

// Succeeded counts one kind of operation.
func (r Report) Succeeded(kind string) int { return int(r.figures[figure{kind, "Return=OK"}]) }

// P99Micros is the 99th percentile of one kind's latency.
func (r Report) P99Micros(kind string) float64 {
	return r.figures[figure{kind, "99thPercentileLatency(us)"}]
}

// Kinds are the operations that the core workloads ask of the binding.
var Kinds = []string{"READ", "UPDATE", "INSERT", "SCAN"}

func (r Report) check(operations int) (err error) {
	for f, count := range r.figures {
		status, isStatus := strings.CutPrefix(f.name, "Return=")
		if !isStatus || status == "OK" {
			continue
		}
		failure := fmt.Errorf("%.0f of %s gave %s", count, f.kind, status)
		// A read that fails has nothing to verify, which YCSB counts as an ERROR of VERIFY.
		if status == "UNEXPECTED_STATE" || status == "NOT_FOUND" {
			failure = fmt.Errorf("%w: %w", workload.ErrWrongData, failure)
		}
		err = errors.Join(err, failure)
	}
	// A read-modify-write counts as a read and as an update too.
	done := -int(r.figures[figure{"READ-MODIFY-WRITE", "Operations"}])
	for _, kind := range Kinds {
		done += r.Succeeded(kind)
	}
	switch {
	case err != nil:
		return err
	case done != operations:
		return fmt.Errorf("YCSB made %d of %d operations", done, operations)
	case r.Succeeded("VERIFY") != r.Succeeded("READ"):
		return fmt.Errorf("YCSB verified %d of %d reads", r.Succeeded("VERIFY"), r.Succeeded("READ"))
	}
	return nil
}
