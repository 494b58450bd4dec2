package dashboard

import (
	"net/http"
	"slices"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// NodePage is the answer to /api/nodes/ID.
type NodePage struct {
	Node         overview.Node     `json:"node"`
	Endpoint     string            `json:"endpoint"`
	Labels       map[string]string `json:"labels"`
	ReplicaBytes uint64            `json:"replicaBytes"`
	Findings     []overview.Note   `json:"findings"`
	// FleetTiers names all that the fleet has, so that each has one colour on every page.
	FleetTiers []string     `json:"fleetTiers"`
	Tiers      []TierDetail `json:"tiers"`
	Scheme     Scheme       `json:"scheme"`
	Moves      Moves        `json:"moves"`
	RangeHeats []RangeHeat  `json:"rangeHeats"`
	// Explanation is for the cluster's admins, as `kaiso explain` is.
	Explanation *Explanation `json:"explanation,omitempty"`
	Trail       Trail        `json:"trail"`
}

// TierDetail is what lies on a node's tier.
type TierDetail struct {
	overview.Tier
	Driver      string   `json:"driver"`
	Role        string   `json:"role"`
	Volatile    bool     `json:"volatile"`
	LogBytes    uint64   `json:"logBytes"`
	LevelBytes  []uint64 `json:"levelBytes"`
	LevelFiles  []uint32 `json:"levelFiles"`
	CacheLimit  uint64   `json:"cacheLimit"`
	WriterLimit uint32   `json:"writerLimit"`
	Devices     []Device `json:"devices"`
}

// Device has curves with no points until it is measured.
type Device struct {
	Path          string   `json:"path"`
	State         string   `json:"state"`
	Notes         []string `json:"notes"`
	CapacityBytes uint64   `json:"capacityBytes"`
	UsedBytes     uint64   `json:"usedBytes"`
	Reads         Curve    `json:"reads"`
	Writes        Curve    `json:"writes"`
}

// Curve is a profile's speed by the number of callers, and where the present load lies on it.
type Curve struct {
	OpBytes uint32  `json:"opBytes"`
	Points  []Point `json:"points"`
	Now     Point   `json:"now"`
}

// Point is one of a Curve.
type Point struct {
	Callers      float64 `json:"callers"`
	OpsPerSecond float64 `json:"opsPerSecond"`
}

// Scheme is the one in force.
type Scheme struct {
	WantedVersion uint64   `json:"wantedVersion"`
	Policy        string   `json:"policy"`
	Reason        string   `json:"reason"`
	LogTier       string   `json:"logTier"`
	LevelTiers    []string `json:"levelTiers"`
}

// Moves are the copies between tiers that are under way, and the totals since the agent started.
type Moves struct {
	InFlight      []Move `json:"inFlight"`
	Migrations    uint64 `json:"migrations"`
	MigratedBytes uint64 `json:"migratedBytes"`
	CacheFills    uint64 `json:"cacheFills"`
	Spills        uint64 `json:"spills"`
}

// Move is one table's.
type Move struct {
	From      string `json:"from"`
	To        string `json:"to"`
	Level     uint32 `json:"level"`
	Bytes     uint64 `json:"bytes"`
	CacheFill bool   `json:"cacheFill"`
}

// Explanation is the planner's word on a node. Rates are keys a second.
type Explanation struct {
	Reasons   []string `json:"reasons"`
	Next      string   `json:"next"`
	Measured  float64  `json:"measured"`
	Predicted float64  `json:"predicted"`
	Bound     string   `json:"bound"`
	// Changes has the newest first.
	Changes []SchemeChange `json:"changes"`
}

// SchemeChange is one scheme that the node was given.
type SchemeChange struct {
	Version     uint64 `json:"version"`
	UnixSeconds int64  `json:"unixSeconds"`
	Cause       string `json:"cause"`
	Outcome     string `json:"outcome"`
	Verdict     string `json:"verdict"`
}

func nodePage(q query) (any, *refusal) {
	if refused := q.requireCluster(); refused != nil {
		return nil, refused
	}
	node, found := q.fleet.Node(q.PathValue("id"))
	if !found {
		return nil, &refusal{http.StatusNotFound, "no node has this ID: it may have been removed"}
	}
	status, storage, scheme := node.Status, node.Status.Storage, node.Status.Storage.GetScheme()
	page := NodePage{
		Node: node, Endpoint: status.Node.GetEndpoint(), Labels: status.Node.GetLabels(), ReplicaBytes: status.ReplicaBytes,
		Findings: overview.Condense(node.Findings), FleetTiers: q.tierNames(), Trail: q.ofNodes[node.ID],
		Scheme: Scheme{WantedVersion: status.WantedSchemeVersion, Policy: status.Policy, Reason: scheme.GetReason(), LogTier: scheme.GetLogTier()},
		Moves:  Moves{nil, storage.GetMigrations(), storage.GetMigratedBytes(), storage.GetCacheFills(), storage.GetSpills()},
	}
	for _, level := range scheme.GetLevels() {
		page.Scheme.LevelTiers = append(page.Scheme.LevelTiers, level.Tier)
	}
	live := node.State != overview.Down
	for i, report := range storage.GetTiers() {
		page.Tiers = append(page.Tiers, detailOf(node.Tiers[i], report, scheme, live))
	}
	if live {
		page.RangeHeats = rangeHeats(q.fleet.Keyspaces, storage.GetWorkload().GetKeyspaces(), func(id uint64) bool { return q.grants.Allow(id, access.Read) })
	}
	for _, move := range storage.GetMoves() {
		if live {
			page.Moves.InFlight = append(page.Moves.InFlight, Move{move.FromTier, move.ToTier, move.Level, move.Bytes, move.CacheFill})
		}
	}
	if q.grants.Allow(access.Cluster, access.Admin) {
		page.Explanation = q.explanationOf(node)
	}
	return page, nil
}

func (s *sample) tierNames() (names []string) {
	for _, tier := range s.fleet.Tiers {
		names = append(names, tier.Name)
	}
	return names
}

func detailOf(tier overview.Tier, report *kaisov1.TierReport, scheme *kaisov1.Scheme, live bool) TierDetail {
	detail := TierDetail{
		Tier: tier, Driver: report.Driver, Role: report.Role, Volatile: report.Volatile,
		LogBytes: report.LogBytes, LevelBytes: report.LevelBytes, LevelFiles: report.LevelFiles,
	}
	for _, planned := range scheme.GetTiers() {
		if planned.Name == tier.Name {
			detail.CacheLimit, detail.WriterLimit = planned.CacheBytes, planned.WriterLimit
		}
	}
	var inUse float64
	for _, device := range report.Devices {
		if costmodel.InUse(device) {
			inUse++
		}
	}
	for _, device := range report.Devices {
		profile := device.Profile
		reads, writes := curveOf(profile.GetReads(), profile.GetReadBytes()), curveOf(profile.GetWrites(), profile.GetWriteBytes())
		// A node counts reads by tier, and writers by device. The curves give the other half of each.
		if live && costmodel.InUse(device) {
			reads.Now.OpsPerSecond = tier.ReadsPerSecond / inUse
			reads.Now.Callers = reads.follow(reads.Now.OpsPerSecond, func(p Point) (float64, float64) { return p.OpsPerSecond, p.Callers })
		}
		if live {
			writes.Now = Point{device.MeanWriters, writes.follow(device.MeanWriters, func(p Point) (float64, float64) { return p.Callers, p.OpsPerSecond })}
		}
		detail.Devices = append(detail.Devices, Device{device.Path, overview.DeviceState(device), device.Notes, device.CapacityBytes, device.UsedBytes, reads, writes})
	}
	return detail
}

func curveOf(points []*kaisov1.ProfilePoint, opBytes uint32) Curve {
	curve := Curve{OpBytes: opBytes}
	for _, point := range points {
		curve.Points = append(curve.Points, Point{float64(point.Concurrency), point.OpsPerSecond})
	}
	return curve
}

// follow goes along the curve from the origin until x is reached, and returns y there, or else at the greatest x.
func (c Curve) follow(wanted float64, axes func(Point) (x, y float64)) float64 {
	var lastX, lastY float64
	for _, point := range c.Points {
		x, y := axes(point)
		if x >= wanted {
			return lastY + (y-lastY)*overview.Ratio(wanted-lastX, x-lastX)
		}
		if x > lastX {
			lastX, lastY = x, y
		}
	}
	return lastY
}

// explanationOf asks once in a sample, since the answer takes a survey of the whole cluster.
func (s *sample) explanationOf(node overview.Node) *Explanation {
	if known := s.explanations[node.ID]; known != nil {
		return known
	}
	response, err := s.explain(node.ID)
	if err != nil {
		return &Explanation{Reasons: []string{err.Error()}}
	}
	explanation := &Explanation{Reasons: response.Reasons, Next: response.Next, Predicted: response.PredictedMixedPerSecond, Bound: response.PredictedBound}
	if load := node.Status.Storage.GetWorkload(); node.State != overview.Down {
		explanation.Measured = load.GetReadsPerSecond() + load.GetWritesPerSecond()
	}
	for _, change := range slices.Backward(response.History) {
		explanation.Changes = append(explanation.Changes, SchemeChange{
			change.Scheme.GetVersion(), change.WrittenAt.GetSeconds(), change.Cause, overview.Word(change.Outcome, "SCHEME_OUTCOME_"), change.Verdict,
		})
	}
	s.explanations[node.ID] = explanation
	return explanation
}
