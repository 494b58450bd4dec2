package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// restFactor keeps top from taking much of a large cluster's controller: it rests this many times as long as a status took.
const restFactor = 10

var errTenant = errors.New("this takes read access to the whole cluster: an admin gives it with `kaiso access grant PRINCIPAL read --cluster`")

// nodeOrder lists the node with the greatest figure first.
type nodeOrder struct {
	name   string
	figure func(overview.Node) float64
}

var nodeOrders = []nodeOrder{
	{"calls", func(n overview.Node) float64 { return n.Load.CallsPerSecond }},
	{"latency", func(n overview.Node) float64 { return n.Load.LatencyMicros }},
	{"space", func(n overview.Node) float64 {
		var used, capacity uint64
		for _, tier := range n.Tiers {
			used, capacity = used+tier.UsedBytes, capacity+tier.CapacityBytes
		}
		return overview.Ratio(used, capacity)
	}},
	{"name", func(overview.Node) float64 { return 0 }},
}

// sort keeps the nodes with something wrong at the top.
func (o nodeOrder) sort(nodes []overview.Node) []overview.Node {
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b overview.Node) int {
		return cmp.Or(cmp.Compare(max(b.Health, overview.Info), max(a.Health, overview.Info)), cmp.Compare(o.figure(b), o.figure(a)))
	})
}

func getOverview(ctx context.Context, flags *connect.Flags, last *overview.Fleet) (*overview.Fleet, error) {
	status, err := call(ctx, flags, 0, kaisov1.AdminServiceClient.GetStatus, &kaisov1.GetStatusRequest{})
	if err != nil {
		return last, err
	}
	// The part that a keyspace's tenant is given would pass for a healthy and idle cluster.
	if status.LongestRound == nil {
		return last, errTenant
	}
	return overview.Of(status, time.Now(), last), nil
}

type top struct {
	flags    *connect.Flags
	interval time.Duration
	order    int
}

func topCommand(flags *connect.Flags) *cobra.Command {
	t := top{flags: flags}
	var order string
	orders := strings.Join(each(nodeOrders, func(o nodeOrder) string { return o.name }), ", ")
	command := &cobra.Command{
		Use:   "top",
		Short: "Watch the cluster's health, load and tiers",
		Long: `Watch the cluster's health, load and tiers. The key s changes the order of the nodes, and q quits.

To a pipe or a file, it writes one page with every node, after one interval.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if t.order = slices.IndexFunc(nodeOrders, func(o nodeOrder) bool { return o.name == order }); t.order < 0 {
				return fmt.Errorf("--sort is %q: give one of %s", order, orders)
			}
			if t.interval < time.Second {
				return fmt.Errorf("--interval is %s: give 1s or more, since nodes report once a second at most", t.interval)
			}
			return t.run(command)
		},
	}
	command.Flags().DurationVar(&t.interval, "interval", 2*time.Second, "least time between two readings")
	command.Flags().StringVar(&order, "sort", nodeOrders[0].name, "`ORDER` of the nodes: "+orders)
	return command
}

func (t top) run(command *cobra.Command) error {
	fleet, err := getOverview(command.Context(), t.flags, nil)
	if err != nil {
		return err
	}
	if out := command.OutOrStdout(); !terminal.Is(out) {
		time.Sleep(t.interval) // Reads by tier take two readings.
		if fleet, err = getOverview(command.Context(), t.flags, fleet); err == nil {
			_, err = fmt.Fprint(out, topPage(fleet, nodeOrders[t.order], math.MaxInt))
		}
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	screen := terminal.OpenScreen(command.InOrStdin(), command.OutOrStdout())
	defer screen.Close()
	readings, latest := make(chan reading), reading{fleet, time.Now(), nil}
	go t.keepReading(ctx, latest, readings)
	for {
		order := nodeOrders[t.order]
		footer := fmt.Sprintf("%s   s: sort (by %s)   q: quit", latest.at.Format(time.TimeOnly), order.name)
		if latest.failure != nil {
			footer = fmt.Sprintf("OUT OF DATE since %s: %s", latest.at.Format(time.TimeOnly), terminal.Escape(latest.failure.Error()))
		}
		screen.Draw(topPage(latest.fleet, order, screen.Rows()-2) + "\n" + footer)
		select {
		case <-ctx.Done():
			return nil
		case latest = <-readings:
		case key := <-screen.Keys:
			switch key {
			case 'q', terminal.Interrupt:
				return nil
			case 's':
				t.order = (t.order + 1) % len(nodeOrders)
			}
		}
	}
}

// reading is the last overview that could be had, and why there is none later.
type reading struct {
	fleet   *overview.Fleet
	at      time.Time
	failure error
}

func (t top) keepReading(ctx context.Context, last reading, readings chan<- reading) {
	for rest := t.interval; ; {
		time.Sleep(rest)
		began := time.Now()
		if last.fleet, last.failure = getOverview(ctx, t.flags, last.fleet); last.failure == nil {
			last.at, rest = began, max(t.interval, min(restFactor*time.Since(began), 10*time.Second))
		}
		select {
		case <-ctx.Done():
			return
		case readings <- last:
		}
	}
}
