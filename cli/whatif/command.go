// Package whatif is `kaiso plan`: it sizes a cluster with the controller's cost model, and needs no cluster.
package whatif

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/internal/size"
)

//go:embed example.yaml
var example string

// Command returns `kaiso plan`.
func Command() *cobra.Command {
	var file string
	var asJSON, printExample bool
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Size a cluster for some data, a workload and a target",
		Long: `Predict, with no cluster, what some devices would make of some data and a workload: the scheme, the
throughput, the number of nodes, their memory and cost, and the smallest fast tier that meets a target.`,
		Example: "  kaiso plan --example > plan.yaml\n  kaiso plan -f plan.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if printExample {
				_, err := io.WriteString(cmd.OutOrStdout(), example)
				return err
			}
			q, err := open(file, cmd.InOrStdin())
			if err != nil {
				return err
			}
			a, err := q.answer()
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(a)
			}
			return a.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "the YAML `FILE` with the question; - reads standard input")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&printExample, "example", false, "print a file to start from")
	cmd.MarkFlagsMutuallyExclusive("example", "filename")
	cmd.MarkFlagsMutuallyExclusive("example", "json")
	return cmd
}

func open(path string, stdin io.Reader) (*question, error) {
	switch path {
	case "":
		return nil, errors.New("name a file with -f: `kaiso plan --example` prints one to start from")
	case "-":
		return readQuestion("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readQuestion(path, file)
}

func (a *answer) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(format string, arguments ...any) { fmt.Fprintf(table, format+"\n", arguments...) }
	number := func(n float64) string { return humanize.Commaf(math.Round(100*n) / 100) }
	line("Nodes\t%d, with %s of memory each", a.Nodes, size.Bytes(a.MemoryBytes))
	line("Scheme\t%s", terminal.Escape(a.Scheme))
	line("Predicted\t%s ops/s, bound by %s", number(a.Predicted.OpsPerSecond), terminal.Escape(a.Predicted.Bound))
	if a.Predicted.ReadsPerSecond > 0 && a.Predicted.WritesPerSecond > 0 {
		line("\t%s reads/s alone, or %s writes/s alone", number(a.Predicted.ReadsPerSecond), number(a.Predicted.WritesPerSecond))
	}
	line("Cost\t%s", number(a.Cost))
	line("\nEACH NODE'S TIER\tCAPACITY\tTABLES\tCACHE\tCOST")
	for _, t := range a.Tiers {
		line("%s\t%s\t%s\t%s\t%s", terminal.Escape(t.Name), size.Bytes(t.CapacityBytes), size.Bytes(t.TableBytes), size.Bytes(t.CacheBytes), number(t.Cost))
	}
	if small := a.SmallestFast; small != nil {
		line("\nThe least of tier %s with which these nodes make %s ops/s is %s each:", terminal.Escape(a.Tiers[0].Name), number(a.Target), size.Bytes(small.CapacityBytes))
		line("Scheme\t%s", terminal.Escape(small.Scheme))
		line("Predicted\t%s ops/s", number(small.OpsPerSecond))
		line("Cost\t%s", number(small.Cost))
	}
	return table.Flush()
}
