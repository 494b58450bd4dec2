package control

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxReportBytes = 128 * size.KiB
	maxTextBytes   = 1024
)

func (l *link) report() *kaisov1.NodeReport {
	// Read the link's state first, so that an answer never comes with figures from before it.
	l.mu.Lock()
	report := &kaisov1.NodeReport{AssignmentVersion: l.assignmentVersion, ProfileResult: l.profileResult, FeatureLevel: features.Supported}
	for _, key := range slices.Sorted(maps.Keys(l.problems)) {
		report.Problems = append(report.Problems, clip(l.problems[key]))
	}
	l.mu.Unlock()

	if storage, err := l.Storage.Report(); err != nil {
		report.Problems = append(report.Problems, clip("no storage report: "+err.Error()))
	} else {
		report.Storage = storage
	}
	report.Sickness = clip(l.Shards.Sickness())
	report.LastKeyspaceId, report.LastShardId = l.Shards.LastIDs()
	shrink(report)
	return report
}

// shrink drops the detail of devices until the report is within its limit.
func shrink(report *kaisov1.NodeReport) {
	tooLarge := func() bool { return proto.Size(report) > int(maxReportBytes) }
	if !tooLarge() {
		return
	}
	report.Problems = append(report.Problems, fmt.Sprintf("the node's report is cut to %s: it leaves out devices", maxReportBytes))
	for _, tier := range report.GetStorage().GetTiers() {
		if tooLarge() {
			tier.Devices = nil
		}
	}
}

// clip makes text fit for a record: short, and UTF-8 even when it quotes a path that is not.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?")
}
