package admin

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type explanationView struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	State     string         `json:"state"`
	Policy    string         `json:"policy,omitempty"`
	Paused    bool           `json:"paused"`
	Scheme    schemeView     `json:"scheme"`
	Reasons   []string       `json:"reasons"`
	Predicted *predictedView `json:"predicted,omitempty"`
	Measured  measuredView   `json:"measured"`
	Next      string         `json:"next,omitempty"`
	Problems  []string       `json:"problems"`
	History   []changeView   `json:"history"`
}

type throughputView struct {
	ReadsPerSecond  float64 `json:"readsPerSecond"`
	WritesPerSecond float64 `json:"writesPerSecond"`
	OpsPerSecond    float64 `json:"opsPerSecond"`
}

// predictedView has the names that `kaiso plan` gives these figures.
type predictedView struct {
	ReadsPerSecond  float64 `json:"readsAlonePerSecond"`
	WritesPerSecond float64 `json:"writesAlonePerSecond"`
	OpsPerSecond    float64 `json:"opsPerSecond"`
	Bound           string  `json:"bound"`
}

type measuredView struct {
	throughputView
	CallsPerSecond    float64 `json:"callsPerSecond"`
	MeanLatencyMicros float64 `json:"meanLatencyMicros"`
}

type schemeView struct {
	Version uint64 `json:"version"`
	Reason  string `json:"reason"`
	LogTier string `json:"logTier"`
	levelsView
	Tiers     []tierSchemeView     `json:"tiers"`
	Keyspaces []keyspaceSchemeView `json:"keyspaces"`
}

type levelsView struct {
	LevelTiers       []string `json:"levelTiers"`
	LevelCompression []string `json:"levelCompression"`
}

type tierSchemeView struct {
	Name        string `json:"name"`
	CacheBytes  uint64 `json:"cacheBytes"`
	WriterLimit uint32 `json:"writerLimit"`
}

type keyspaceSchemeView struct {
	ID uint64 `json:"id"`
	levelsView
	Shares []shareView `json:"shares"`
}

type shareView struct {
	Tier     string  `json:"tier"`
	MinBytes uint64  `json:"minBytes"`
	MaxBytes *uint64 `json:"maxBytes,omitempty"`
}

type changeView struct {
	schemeView
	WrittenAt time.Time `json:"writtenAt"`
	Cause     string    `json:"cause"`
	Outcome   string    `json:"outcome"`
	Verdict   string    `json:"verdict,omitempty"`
}

func (c changeView) outcomeWords() string { return strings.ReplaceAll(c.Outcome, "_", " ") }

func (s schemeView) placement() string { return placement(s.LogTier, s.LevelTiers) }

func viewOfExplanation(response *kaisov1.ExplainNodeResponse) explanationView {
	node, load := viewOfNode(response.Node), response.Node.Storage.GetWorkload()
	reads, writes := load.GetReadsPerSecond(), load.GetWritesPerSecond()
	view := explanationView{
		ID: node.ID, Name: node.Name, State: node.State, Policy: node.Policy, Paused: node.SchemePaused, Problems: node.Problems,
		Scheme: viewOfScheme(response.Node.Storage.GetScheme()), Reasons: list(response.Reasons), Next: response.Next,
		Measured: measuredView{throughputView{reads, writes, reads + writes}, response.Calls.GetCallsPerSecond(), response.Calls.GetMeanLatencyMicros()},
		History: each(response.History, func(change *kaisov1.SchemeChange) changeView {
			return changeView{viewOfScheme(change.Scheme), change.WrittenAt.AsTime(), change.Cause, enumWord(change.Outcome, "SCHEME_OUTCOME_"), change.Verdict}
		}),
	}
	if mixed := response.PredictedMixedPerSecond; mixed > 0 {
		view.Predicted = &predictedView{response.PredictedReadsPerSecond, response.PredictedWritesPerSecond, mixed, response.PredictedBound}
	}
	return view
}

func viewOfScheme(scheme *kaisov1.Scheme) schemeView {
	return schemeView{
		Version: scheme.GetVersion(), Reason: scheme.GetReason(), LogTier: scheme.GetLogTier(), levelsView: viewOfLevels(scheme.GetLevels()),
		Tiers: each(scheme.GetTiers(), func(tier *kaisov1.TierScheme) tierSchemeView {
			return tierSchemeView{tier.Name, tier.CacheBytes, tier.WriterLimit}
		}),
		Keyspaces: each(scheme.GetKeyspaces(), func(keyspace *kaisov1.KeyspaceScheme) keyspaceSchemeView {
			shares := each(keyspace.Shares, func(share *kaisov1.TierShare) shareView { return shareView{share.Tier, share.MinBytes, share.MaxBytes} })
			return keyspaceSchemeView{keyspace.KeyspaceId, viewOfLevels(keyspace.Levels), shares}
		}),
	}
}

func viewOfLevels(levels []*kaisov1.LevelScheme) levelsView {
	return levelsView{each(levels, (*kaisov1.LevelScheme).GetTier), each(levels, (*kaisov1.LevelScheme).GetCompression)}
}

// explaining makes a command that shows some of what the controller says of a node.
func explaining(flags *connect.Flags, verb, short string, show func(_ *cobra.Command, _ explanationView, asJSON bool) error) *cobra.Command {
	var asJSON bool
	command := onNode(flags, verb, short, func(command *cobra.Command, node nodeView) error {
		response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.ExplainNode, &kaisov1.ExplainNodeRequest{NodeId: node.ID})
		if err != nil {
			return err
		}
		return show(command, viewOfExplanation(response), asJSON)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func explainCommand(flags *connect.Flags) *cobra.Command {
	return explaining(flags, "explain", "Show a node's scheme, why it has it, and predicted beside measured throughput",
		func(command *cobra.Command, node explanationView, asJSON bool) error {
			if asJSON {
				return writeJSON(command.OutOrStdout(), node)
			}
			return writeExplanation(command.OutOrStdout(), node)
		})
}

func writeExplanation(w io.Writer, node explanationView) error {
	p := newPage(w)
	p.line("Node %s is %s, with scheme %d: %s", node.Name, node.State, node.Scheme.Version, node.Scheme.placement())
	p.schemeDetails(node.Scheme)
	p.line("  chosen by: %s", node.Scheme.Reason)
	for _, change := range node.History {
		if change.Version == node.Scheme.Version {
			p.line("  since: %s, for %s (%s)", change.WrittenAt.Format(time.RFC3339), change.Cause, change.outcomeWords())
		}
	}
	if len(node.Reasons) > 0 {
		p.row()
		p.line("As the planner sees it now:")
	}
	for _, reason := range node.Reasons {
		p.line("  %s", reason)
	}
	p.row()
	p.throughput(node.Predicted, node.Measured)
	if node.Paused {
		p.line("Paused, until `kaiso scheme resume %s`.", node.Name)
	}
	if node.Next != "" {
		p.line("Next: %s", node.Next)
	}
	for _, problem := range node.Problems {
		p.line("Problem: %s", problem)
	}
	return p.Flush()
}

func (p page) schemeDetails(scheme schemeView) {
	if compressed := where(levelRuns(scheme.LevelCompression, "with"), func(run string) bool {
		return !strings.HasSuffix(run, " none") && !strings.HasSuffix(run, " ")
	}); len(compressed) > 0 {
		p.line("  compression: %s", strings.Join(compressed, ", "))
	}
	for _, tier := range scheme.Tiers {
		if tier.CacheBytes > 0 {
			p.line("  tier %s: up to %s of cache", tier.Name, size.Bytes(tier.CacheBytes))
		}
		if tier.WriterLimit > 0 {
			p.line("  tier %s: at most %d background writers on a device", tier.Name, tier.WriterLimit)
		}
	}
	for _, keyspace := range scheme.Keyspaces {
		parts := levelRuns(keyspace.LevelTiers, "on")
		for _, share := range keyspace.Shares {
			if share.MinBytes > 0 {
				parts = append(parts, fmt.Sprintf("at least %s of %s", size.Bytes(share.MinBytes), share.Tier))
			}
			if share.MaxBytes != nil {
				parts = append(parts, fmt.Sprintf("at most %s of %s", size.Bytes(*share.MaxBytes), share.Tier))
			}
		}
		p.line("  keyspace %d: %s", keyspace.ID, strings.Join(parts, ", "))
	}
}

func (p page) throughput(predicted *predictedView, measured measuredView) {
	cells := func(label string, t throughputView) {
		p.row(label, fmt.Sprintf("%.0f", t.OpsPerSecond), fmt.Sprintf("%.0f", t.ReadsPerSecond), fmt.Sprintf("%.0f", t.WritesPerSecond))
	}
	p.row("KEYS/S", "THIS LOAD", "READS", "WRITES")
	cells("measured", measured.throughputView)
	if predicted == nil {
		p.line("There is no prediction until the node has profiles and a load.")
	} else {
		cells("predicted", throughputView{predicted.ReadsPerSecond, predicted.WritesPerSecond, predicted.OpsPerSecond})
		p.line("Predicted reads and writes are each for that kind alone. This load is bound by %s.", predicted.Bound)
	}
	if measured.CallsPerSecond > 0 {
		p.line("Clients make %.0f calls a second, which take %s on average.", measured.CallsPerSecond, time.Duration(measured.MeanLatencyMicros)*time.Microsecond)
	}
}
