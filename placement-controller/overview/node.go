package overview

import (
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/search"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A node's State is the first of these that holds.
const (
	Down     = "down"
	Sick     = "sick"
	Draining = "draining"
	Up       = "up"
)

// Node is one line of the fleet.
type Node struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Zone  string `json:"zone"`
	State string `json:"state"`
	// Health is that of its gravest finding.
	Health        Severity `json:"health"`
	Load          Load     `json:"load"`
	Replicas      uint32   `json:"replicas"`
	Leaders       uint32   `json:"leaders"`
	SchemeVersion uint64   `json:"schemeVersion"`
	// Gain is the throughput that the cost model predicts for the scheme in force, over that of the slowest data tier
	// alone. It is 0 until the node has profiles and has had a load.
	Gain  float64 `json:"gain"`
	Tiers []Tier  `json:"tiers"`
	// Overflowing says that a replica is taking writes past a stall.
	Overflowing bool `json:"overflowing"`

	Status   *kaisov1.NodeStatus `json:"-"`
	Findings []Note              `json:"-"`
	worth    worth
}

func nodeOf(status *kaisov1.NodeStatus, now time.Time, before Node) Node {
	record := status.Node
	node := Node{
		ID: record.GetNodeId(), Name: record.GetName(), Zone: record.GetZone(), State: stateOf(status), Status: status,
		Replicas: status.Replicas, Leaders: status.Leaders, SchemeVersion: status.Storage.GetScheme().GetVersion(),
	}
	for _, report := range status.Storage.GetTiers() {
		tier := Tier{Name: report.Name, CapacityBytes: report.CapacityBytes, UsedBytes: report.UsedBytes, CacheBytes: report.CacheBytes}
		for _, bytes := range report.LevelBytes {
			tier.TableBytes += bytes
		}
		node.Tiers = append(node.Tiers, tier)
	}
	if node.State == Down {
		return node
	}
	calls := status.Calls
	node.Load = Load{calls.GetCallsPerSecond(), calls.GetMeanLatencyMicros(), calls.GetMigratedBytesPerSecond()}
	node.Overflowing = status.Storage.GetOverflow().GetReplicas() > 0
	node.rateReads(before)
	node.worth = before.worth.with(status.Storage, now)
	node.Gain = Ratio(node.worth.predicted, node.worth.untiered)
	return node
}

func stateOf(status *kaisov1.NodeStatus) string {
	switch {
	case status.State != kaisov1.NodeState_NODE_STATE_UP:
		return Down
	case status.Sickness != "":
		return Sick
	case status.Draining:
		return Draining
	}
	return Up
}

// rateReads goes by the node's clock, since reports come at their own pace.
func (n *Node) rateReads(before Node) {
	from, to := before.Status.GetCalls().GetUntil(), n.Status.Calls.GetUntil()
	if from == nil || to == nil || len(before.Tiers) != len(n.Tiers) {
		return
	}
	seconds := to.AsTime().Sub(from.AsTime()).Seconds()
	for i := range n.Tiers {
		// Counters start again with the process.
		switch earlier, later := before.Status.Storage.Tiers[i].Reads, n.Status.Storage.Tiers[i].Reads; {
		case seconds == 0:
			n.Tiers[i].ReadsPerSecond = before.Tiers[i].ReadsPerSecond
		case seconds > 0 && later >= earlier:
			n.Tiers[i].ReadsPerSecond = float64(later-earlier) / seconds
		}
	}
}

// worth is what the cost model makes of a node's reports, in keys a second.
type worth struct {
	predicted, untiered float64

	report  *kaisov1.StorageReport
	at      time.Time
	history costmodel.History
}

// untiered names no tier, so everything goes to the last.
var untiered = &kaisov1.Scheme{Levels: slices.Repeat([]*kaisov1.LevelScheme{{}}, resource.Levels)}

func (w worth) with(report *kaisov1.StorageReport, now time.Time) worth {
	if report == w.report {
		return w
	}
	var elapsed time.Duration
	if w.report != nil {
		elapsed = now.Sub(w.at)
	}
	next := worth{report: report, at: now, history: w.history.With(report.GetWorkload(), elapsed)}
	machine, err := costmodel.MachineOf(report)
	if err != nil || next.history.Load.Keyspaces == nil || report.Scheme == nil {
		return next
	}
	model := costmodel.New(machine, next.history.Load)
	next.predicted = model.Predict(new(search.LayoutOf(model, report.Scheme))).Mixed
	next.untiered = model.Predict(new(search.LayoutOf(model, untiered))).Mixed
	return next
}
