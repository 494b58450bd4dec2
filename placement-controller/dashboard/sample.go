package dashboard

import (
	"context"
	"math"
	"slices"
	"time"

	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// The sampler rests this many times as long as it has worked, so that a large cluster's planner keeps its processors.
	restFactor       = 20
	minRest, maxRest = 2 * time.Second, 10 * time.Second
	// maxPoints is 15 minutes at minRest.
	maxPoints = 450
	// A trail keeps this many routine events, and apart from them as many others.
	maxEvents = 20
)

// sample is all that the pages show. It never changes, but for the explanations, which are under server.answering.
type sample struct {
	// With a failure, the rest is the last that could be read.
	failure error
	fleet   *overview.Fleet

	ofFleet     Trail
	ofNodes     map[string]Trail
	ofKeyspaces map[uint64]Trail

	explain      func(nodeID string) (*kaisov1.ExplainNodeResponse, error)
	explanations map[string]*Explanation
}

// Trail is the recent past of the fleet, a node or a keyspace. Each series ends with the last of the times.
type Trail struct {
	UnixSeconds    []float64            `json:"unixSeconds"`
	CallsPerSecond []float32            `json:"callsPerSecond"`
	LatencyMicros  []float32            `json:"latencyMicros"`
	ReadsByTier    map[string][]float32 `json:"readsByTier"`
	// Events has the newest first.
	Events []Event `json:"events"`
}

// Event is what a sample showed, and the one before it did not.
type Event struct {
	overview.Note
	UnixSeconds int64 `json:"unixSeconds"`
}

func (s *server) keepSampling(ctx context.Context) {
	for ctx.Err() == nil {
		began, next := time.Now(), *s.latest.Load()
		reading, err := s.Read(ctx)
		if next.failure = err; err == nil {
			next = next.followedBy(reading, began)
		}
		s.latest.Store(&next)
		rest := min(max(minRest, restFactor*time.Since(began)), maxRest)
		if err != nil {
			rest = minRest / 10
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

func (last sample) followedBy(reading Reading, now time.Time) sample {
	fleet := overview.Of(reading.Status, now, last.fleet)
	var events []overview.Note
	if last.fleet != nil {
		events = fleet.Since(last.fleet)
	}
	ofNodes, ofKeyspaces := map[string][]overview.Note{}, map[uint64][]overview.Note{}
	for _, event := range events {
		ofNodes[event.NodeID], ofKeyspaces[event.KeyspaceID] = append(ofNodes[event.NodeID], event), append(ofKeyspaces[event.KeyspaceID], event)
	}
	next := sample{
		fleet: fleet, ofFleet: last.ofFleet.with(now, fleet.Load, fleet.Tiers, events),
		ofNodes: make(map[string]Trail, len(fleet.Nodes)), ofKeyspaces: make(map[uint64]Trail, len(fleet.Keyspaces)),
		explain: reading.Explain, explanations: map[string]*Explanation{},
	}
	for _, node := range fleet.Nodes {
		next.ofNodes[node.ID] = last.ofNodes[node.ID].with(now, node.Load, node.Tiers, ofNodes[node.ID])
	}
	for _, k := range fleet.Keyspaces {
		next.ofKeyspaces[k.ID] = last.ofKeyspaces[k.ID].with(now, overview.Load{CallsPerSecond: float64(k.CallsPerSecond)}, nil, ofKeyspaces[k.ID])
	}
	return next
}

// with writes only past the ends of the trail's series, so its readers need no lock.
func (t Trail) with(now time.Time, load overview.Load, tiers []overview.Tier, events []overview.Note) Trail {
	next := Trail{
		UnixSeconds:    push(t.UnixSeconds, float64(now.UnixMilli())/1000),
		CallsPerSecond: push(t.CallsPerSecond, tenths(load.CallsPerSecond)), LatencyMicros: push(t.LatencyMicros, tenths(load.LatencyMicros)),
		ReadsByTier: make(map[string][]float32, len(tiers)), Events: t.Events,
	}
	for _, tier := range tiers {
		next.ReadsByTier[tier.Name] = push(t.ReadsByTier[tier.Name], tenths(tier.ReadsPerSecond))
	}
	if len(events) == 0 {
		return next
	}
	var news []Event
	for _, note := range overview.Condense(events) {
		news = append(news, Event{note, now.Unix()})
	}
	kept := map[bool]int{}
	next.Events = slices.DeleteFunc(append(news, t.Events...), func(e Event) bool {
		routine := e.Severity == overview.Info
		kept[routine]++
		return kept[routine] > maxEvents
	})
	return next
}

func push[T any](series []T, point T) []T {
	return append(series[max(0, len(series)+1-maxPoints):], point)
}

// tenths keeps the JSON short.
func tenths(figure float64) float32 { return float32(math.Round(10*figure) / 10) }
