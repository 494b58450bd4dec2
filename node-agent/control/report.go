package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/node-agent/meter"
	"kaiso.dev/kaiso/node-agent/publish"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxReportBytes = 128 * size.KiB
	maxTextBytes   = 1024
)

func (l *link) stayRegistered(ctx context.Context, lease clientv3.LeaseID) error {
	l.leased()
	var calls meter.Window
	return publish.Node{
		Record: &kaisov1.NodeRecord{NodeId: l.nodeID, Name: clip(cmp.Or(l.Name, l.nodeID)), Endpoint: l.Endpoint, Zone: l.Zone, Labels: l.Labels},
		Admit:  l.admit, Report: func() *kaisov1.NodeReport { return l.report(&calls) }, Replicas: l.replicas, ClusterNodes: l.countNodes,
		Changed: l.Shards.Changed(), Answered: l.news, Log: l.Log,
	}.StayRegistered(ctx, l.client, lease)
}

func (l *link) countNodes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clusterNodes
}

func (l *link) replicas() []*kaisov1.ShardReport {
	reports := slices.Clone(l.Shards.Report())
	for i, report := range reports {
		if problem, damage := clip(report.Problem), clip(report.Damage); problem != report.Problem || damage != report.Damage {
			reports[i] = proto.CloneOf(report)
			if reports[i].Problem, reports[i].Damage = problem, damage; report.Scrub.GetDamage() != "" {
				reports[i].Scrub.Damage = damage
			}
		}
	}
	return reports
}

func (l *link) report(calls *meter.Window) *kaisov1.NodeReport {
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
	if l.Calls != nil {
		report.Calls = calls.Report(l.Calls, report.Storage, time.Now())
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
