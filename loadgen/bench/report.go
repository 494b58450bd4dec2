package bench

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/lab"
)

// Report is the outcome of a suite, in the form of its JSON file.
type Report struct {
	Suite     string   `json:"suite"`
	Records   uint64   `json:"records"`
	Seed      uint64   `json:"seed"`
	Quick     bool     `json:"quick"`
	KeptAwake bool     `json:"keptAwake"`
	Rows      []Result `json:"rows"`
}

// Result is the outcome of a row.
type Result struct {
	lab.Figure
	Target float64 `json:"target"`
	AtMost bool    `json:"atMost,omitempty"` // The target is a ceiling.
	Met    bool    `json:"met"`
	Rig    string  `json:"rig"` // "tmpfs", "disk" or "model".
	Note   string  `json:"note,omitempty"`
	// Stolen is the share of the processors' time that the machine's host kept from it meanwhile.
	Stolen float64 `json:"stolen"`
	// Series are operations a second, in each second of a run.
	Series map[string][]uint64 `json:"series,omitempty"`
	// Valid says that there are no Doubts: conditions of the row that did not hold.
	Valid  bool     `json:"valid"`
	Doubts []string `json:"doubts,omitempty"`
}

func (r Result) judged() Result {
	r.Valid = len(r.Doubts) == 0
	r.Met = r.Valid && (r.Value == r.Target || r.Value < r.Target == r.AtMost)
	return r
}

var rigLegends = [][2]string{
	{"tmpfs", "the fast tier is tmpfs, which stands in for persistent memory"},
	{"disk", "no tier is in memory"},
	{"model", "a device model sets the time of all I/O"},
}

// Print writes the report as a table.
func (r Report) Print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nROW\tFIGURE\tROUNDS\tOURS OPS/S\tBASELINE OPS/S\tRIG\tTARGET\tRESULT")
	for _, row := range r.Rows {
		bound := ">="
		if row.AtMost {
			bound = "<="
		}
		fmt.Fprintf(table, "%s\t%s\t%s %v\t%s\n", cells(row.Name, row.Figure), row.Rig, bound, row.Target, r.verdict(row))
		for _, part := range row.Parts {
			fmt.Fprintf(table, "%s\t\t\t\n", cells("  "+part.Name, part))
		}
	}
	table.Flush()

	fmt.Fprintln(out)
	for _, row := range r.Rows {
		if row.Note != "" {
			fmt.Fprintf(out, "%s: %s.\n", row.Name, row.Note)
		}
		if row.Stolen >= notableStolenShare {
			fmt.Fprintf(out, "%s: the host kept %.0f%% of the processors' time, which skews the figure.\n", row.Name, 100*row.Stolen)
		}
		for _, doubt := range row.Doubts {
			fmt.Fprintf(out, "%s is not valid: %s.\n", row.Name, doubt)
		}
	}
	for _, legend := range rigLegends {
		if slices.ContainsFunc(r.Rows, func(row Result) bool { return row.Rig == legend[0] }) {
			fmt.Fprintf(out, "Rig %s: %s.\n", legend[0], legend[1])
		}
	}
	if r.KeptAwake {
		fmt.Fprintln(out, "The processors were kept awake, for both sides.")
	}
	if r.Quick {
		fmt.Fprintln(out, "A quick run shows that the rows work. Its figures mean nothing.")
	} else if r.Records != lab.UsualRecords {
		fmt.Fprintf(out, "The targets are for %s records, and this run had %s.\n", console.Count(lab.UsualRecords), console.Count(r.Records))
	}
}

func cells(name string, f lab.Figure) string {
	side := console.Count[float64]
	if f.Unit == "ratio" {
		side = func(ratio float64) string { return fmt.Sprintf("%.2f", ratio) }
	}
	return fmt.Sprintf("%s\t%.2f\t%.2f to %.2f\t%s\t%s", name, f.Value, f.Min, f.Max, side(f.Ours), side(f.Baseline))
}

func (r Report) verdict(row Result) string {
	switch {
	case r.Quick:
		return "not judged"
	case !row.Valid:
		return "NOT VALID"
	case row.Met:
		return "met"
	default:
		return "MISSED"
	}
}
