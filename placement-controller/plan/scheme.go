package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/search"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// New figures alone bring a search no more often than this, for every so many keyspaces of a node.
	searchEvery, keyspacesPerSearch = time.Second, 4
	// One report stands for no longer than this.
	longestReportGap = 30 * time.Second
)

// Throughput is a prediction.
type Throughput = costmodel.Throughput

// Advice is the scheme that a node should have, and whether it is time to give it.
// It also carries what the next advice for the node needs to know. It never changes once made.
type Advice struct {
	// Scheme has the version 0. It is nil for a node that is down or has not reported.
	Scheme *kaisov1.Scheme
	Due    Cause
	// Reasons say why the scheme is as it is, and why it waits if it does.
	Reasons []string
	// Predicted is that of Scheme. It is zero with no profile or no load.
	Predicted Throughput
	// Outgrown says that the files of the node's scheme spill, and far fewer of this one's would.
	Outgrown bool

	// What it was made from.
	at      time.Time
	report  *kaisov1.StorageReport
	version uint64
	history costmodel.History
	model   *costmodel.Model // Nil with no profile or no load.
	pins    search.Pins
	ledger  ledger
}

// Predict returns the throughput of any scheme under the node's load. It cannot with no profile or no load.
func (a Advice) Predict(scheme *kaisov1.Scheme) (Throughput, bool) {
	if a.model == nil || scheme == nil {
		return Throughput{}, false
	}
	return a.model.Predict(a.layoutOf(scheme)), true
}

func (a *Advice) layoutOf(scheme *kaisov1.Scheme) *costmodel.Layout {
	layout := search.LayoutOf(a.model, scheme)
	for k := range a.pins.Keyspaces {
		layout.Keyspaces[k].Priority = a.pins.Keyspaces[k].Priority
	}
	return &layout
}

// Advise plans one node. prior is its last advice, or the zero value.
func (r Rules) Advise(node Node, prior Advice) Advice {
	report := node.Report.GetStorage()
	if !node.Live || len(report.GetProposedScheme().GetLevels()) != resource.Levels {
		return Advice{}
	}
	followed, elapsed := r.bindings(node).inForce(node), r.cluster.Now.Sub(prior.at)
	policies, devices := followed.digest(), devicesDigest(report)
	if prior.Scheme == nil || elapsed < 0 {
		elapsed = 0
	} else if basis := prior.Scheme.Basis; basis.Policies == policies && basis.Devices == devices &&
		prior.version == node.Scheme.GetVersion() && (prior.Due == FirstScheme) == lacksScheme(node) &&
		(elapsed < searchEvery*time.Duration(max(len(prior.history.Load.Keyspaces)/keyspacesPerSearch, 1)) || report == prior.report && prior.ledger.ahead == 0) {
		return prior
	}
	elapsed = min(elapsed, longestReportGap)

	a := Advice{at: r.cluster.Now, report: report, version: node.Scheme.GetVersion(), history: prior.history.With(report.Workload, elapsed)}
	a.Scheme = proto.CloneOf(report.ProposedScheme)
	a.Scheme.Version, a.Scheme.Basis = 0, &kaisov1.SchemeBasis{Policies: policies, Devices: devices}
	a.choose(followed)
	followed.overlay(a.Scheme, report.Tiers)
	avoidClosedTiers(a.Scheme, report.Tiers)
	if names := followed.names(); len(names) > 0 {
		a.Scheme.Reason = fmt.Sprintf("policy %s, over %s", strings.Join(names, " and "), a.Scheme.Reason)
		a.Reasons = slices.Insert(a.Reasons, 0, "it follows policy "+strings.Join(names, " and "))
	}
	if a.model != nil {
		layout := a.layoutOf(a.Scheme)
		a.Predicted = a.model.Predict(layout)
		a.explainShares(r.cluster, layout)
	}
	a.weigh(node, &prior, elapsed)
	return a
}

// choose replaces the local rule's choices with the cost model's, where those are clearly better.
func (a *Advice) choose(followed bindings) {
	rule := fmt.Sprintf("the local rule (%s)", a.Scheme.Reason)
	a.Scheme.Reason = rule
	machine, err := costmodel.MachineOf(a.report)
	if err == nil && a.history.Load.Keyspaces == nil {
		err = errors.New("it has seen no load")
	}
	if err != nil {
		a.Reasons = append(a.Reasons, rule, "the cost model cannot judge the node: "+err.Error())
		return
	}
	a.model = costmodel.New(machine, a.history.Load)
	a.pins = followed.pins(a.model, a.report.Tiers)
	best, gain := search.Best(a.model, search.LayoutOf(a.model, a.Scheme), a.pins)
	if gain == 0 {
		a.Reasons = append(a.Reasons, rule, "the cost model finds nothing clearly better")
		return
	}
	search.Write(a.model, &best, a.Scheme)
	a.Scheme.Basis.Modelled = true
	a.Scheme.Reason = fmt.Sprintf("the cost model (%s)", search.Describe(a.model, &best))
	a.Reasons = append(a.Reasons, a.Scheme.Reason, fmt.Sprintf("it is predicted to be %.0f%% faster than %s", 100*gain, rule))
}

// explainShares tells how the fastest tier is divided.
func (a *Advice) explainShares(c Cluster, layout *costmodel.Layout) {
	if len(a.model.Keyspaces) < 2 || a.model.LastDataTier() == 0 {
		return
	}
	var shares []string
	placement := a.model.Place(layout)
	for k := range a.model.Keyspaces {
		if record, bytes := c.Keyspaces[a.model.Keyspaces[k].ID], placement.Bytes(k, 0); record != nil && bytes >= 1 {
			shares = append(shares, record.Keyspace.GetName()+" "+size.Bytes(bytes).String())
		}
	}
	if len(shares) > 0 {
		a.Reasons = append(a.Reasons, fmt.Sprintf("by what each keyspace gains, tier %s goes to: %s", a.model.Tiers[0].Name, strings.Join(shares, ", ")))
	}
}

// devicesDigest changes with what a scheme must follow at once: the tiers, their capacities in use, and their writer limits.
func devicesDigest(report *kaisov1.StorageReport) (digest uint64) {
	for _, tier := range report.Tiers {
		for _, letter := range tier.Name + "/" + tier.Role {
			digest = fold(digest, uint64(letter))
		}
		digest = fold(digest, costmodel.CapacityInUse(tier))
	}
	for _, tier := range report.ProposedScheme.Tiers {
		digest = fold(digest, uint64(tier.WriterLimit))
	}
	return digest
}

// SamePlacement compares two schemes, but not their versions, reasons and bases.
func SamePlacement(a, b *kaisov1.Scheme) bool {
	if a == nil || b == nil {
		return a == b
	}
	a = proto.CloneOf(a)
	a.Version, a.Reason, a.Basis = b.Version, b.Reason, b.Basis
	return proto.Equal(a, b)
}
