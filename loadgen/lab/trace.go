package lab

import (
	"fmt"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/runner"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// trace prints a run, and where it left the side's files, if the lab is verbose.
func (l *Lab) trace(label string, side *Side, result runner.Result, debt, settling time.Duration) error {
	if !l.Verbose {
		return nil
	}
	l.Console.Printf("  %s: %s made %s ops/s in %.2fs (%.2fs of it debt), then settled in %.2fs",
		label, side.Name, console.Count(result.Rate()), result.Elapsed.Seconds(), debt.Seconds(), settling.Seconds())
	report, err := side.Report()
	if err != nil || report.Scheme == nil {
		return err
	}
	l.Console.Printf("      scheme: %s; %d migrations, %d cache fills, %d evictions, %d spills",
		describeScheme(report.Scheme), report.Migrations, report.CacheFills, report.CacheEvictions, report.Spills)
	l.Console.Printf("      compactions: %d informed, %d reverse, %d staging; %d tables inherited heat",
		report.InformedCompactions, report.ReverseCompactions, report.StagingCompactions, report.HeatHeirs)
	if overflow := report.Overflow; overflow.GetSwitches() > 0 || report.CompactionStallSeconds > 0 {
		l.Console.Printf("      stalls: %.1fs; overflow: %d switches, %s written, %.1fs of slowing",
			report.CompactionStallSeconds, overflow.GetSwitches(), size.Bytes(overflow.GetWrittenBytes()), overflow.GetStallSeconds())
	}
	if values := report.ValueLog; values.GetReclaimedBytes() > 0 {
		l.Console.Printf("      values: %s in buffers, %s of garbage; %s reclaimed, %s collected, %s regrouped; %s reads in %s batches",
			size.Bytes(values.BufferBytes), size.Bytes(values.GarbageBytes), size.Bytes(values.ReclaimedBytes), size.Bytes(values.CollectedBytes),
			size.Bytes(values.RegroupedBytes), console.Count(values.DeviceReads), console.Count(values.ReadBatches))
	}
	for _, tier := range report.Tiers {
		l.Console.Printf("      %s: %s", tier.Name, describeTier(tier))
	}
	return nil
}

func describeScheme(scheme *kaisov1.Scheme) string {
	var levels []string
	for _, level := range scheme.Levels {
		levels = append(levels, level.Tier)
	}
	text := fmt.Sprintf("log on %s, L0 to L6 on %s", scheme.LogTier, strings.Join(levels, " "))
	for _, tier := range scheme.Tiers {
		text += fmt.Sprintf(", %s caches %s with writer limit %d", tier.Name, size.Bytes(tier.CacheBytes), tier.WriterLimit)
	}
	return text
}

func describeTier(tier *kaisov1.TierReport) string {
	text := fmt.Sprintf("%s of %s (log %s, cache %s", size.Bytes(tier.UsedBytes), size.Bytes(tier.CapacityBytes), size.Bytes(tier.LogBytes), size.Bytes(tier.CacheBytes))
	for level, bytes := range tier.LevelBytes {
		if bytes > 0 {
			text += fmt.Sprintf(", L%d %s", level, size.Bytes(bytes))
		}
	}
	if tier.BlockWrittenBytes > 0 {
		text += fmt.Sprintf(", blocks %s of %s written", size.Bytes(tier.BlockBytes), size.Bytes(tier.BlockWrittenBytes))
	}
	return text + fmt.Sprintf("), %s reads, %s written", console.Count(tier.Reads), size.Bytes(tier.WrittenBytes))
}
