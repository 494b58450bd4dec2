package admin

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/overview"
)

const (
	gaugeWidth     = 12
	maxTopFindings = 4
)

var verdicts = map[overview.Severity]string{
	overview.OK: "healthy", overview.Info: "healthy", overview.Warning: "needs attention", overview.Critical: "needs action now",
}

// topPage lists as many nodes as keep it within so many rows.
func topPage(fleet *overview.Fleet, order nodeOrder, rows int) string {
	var text strings.Builder
	p := newPage(&text)
	p.line("%s: %s", strings.ToUpper(verdicts[fleet.Health]), tally(fleet))
	wrong := where(fleet.Findings, func(n overview.Note) bool { return n.Severity >= overview.Warning })
	for _, note := range wrong[:min(len(wrong), maxTopFindings)] {
		p.line("  %s: %s", note.Severity, noteText(note))
	}
	if len(wrong) > 0 {
		p.line("  `kaiso doctor` lists all, and says what to do")
	}
	p.line("Calls: %.0f/s   Mean latency: %s   Migrating: %s/s   Gain from fast tiers: %s", fleet.Load.CallsPerSecond,
		latencyOrDash(fleet.Load), size.Bytes(fleet.Load.MigratedBytesPerSecond), gain(fleet.Gain))
	p.row()
	p.tierUse(fleet.Tiers)
	p.row()
	p.Flush()

	nodes := order.sort(fleet.Nodes)
	if room := rows - strings.Count(text.String(), "\n") - 1; len(nodes) > room {
		nodes = nodes[:max(room-1, 0)]
	}
	p.row("NODE", "STATE", "CALLS/S", "LATENCY", "REPLICAS", "LEADS", "GAIN", "TIERS USED")
	for _, n := range nodes {
		used := each(n.Tiers, func(t overview.Tier) string {
			return t.Name + " " + percent(overview.Ratio(t.UsedBytes, t.CapacityBytes))
		})
		p.row(n.Name, n.State, fmt.Sprintf("%.0f", n.Load.CallsPerSecond), latencyOrDash(n.Load),
			fmt.Sprint(n.Replicas), fmt.Sprint(n.Leaders), gain(n.Gain), cmp.Or(strings.Join(used, ", "), "-"))
	}
	if hidden := len(fleet.Nodes) - len(nodes); hidden > 0 {
		p.line("and %d more", hidden)
	}
	p.Flush()
	return text.String()
}

func (p page) tierUse(tiers []overview.Tier) {
	var reads float64
	for _, tier := range tiers {
		reads += tier.ReadsPerSecond
	}
	p.row("TIER", "SPACE", "USED", "CAPACITY", "CACHE", "READS/S", "OF READS")
	for _, tier := range tiers {
		filled := min(int(math.Ceil(gaugeWidth*overview.Ratio(tier.UsedBytes, tier.CapacityBytes))), gaugeWidth)
		p.row(tier.Name, strings.Repeat("#", filled)+strings.Repeat(".", gaugeWidth-filled), bytesOrDash(tier.UsedBytes), bytesOrDash(tier.CapacityBytes),
			bytesOrDash(tier.CacheBytes), fmt.Sprintf("%.0f", tier.ReadsPerSecond), percent(overview.Ratio(tier.ReadsPerSecond, reads)))
	}
}

func tally(fleet *overview.Fleet) string {
	return fmt.Sprintf("%d of %d nodes are up, and %d of %d shards serve",
		fleet.NodesUp, len(fleet.Nodes), fleet.Shards.Total-fleet.Shards.Leaderless, fleet.Shards.Total)
}

func noteText(note overview.Note) string {
	if note.More > 0 {
		return fmt.Sprintf("%s (and %d more like it)", note.Text, note.More)
	}
	return note.Text
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func latencyOrDash(load overview.Load) string {
	if load.CallsPerSecond == 0 {
		return "-"
	}
	return latency(load.LatencyMicros)
}

func gain(times float64) string {
	if times == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1fx", times)
}
