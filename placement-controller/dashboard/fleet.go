package dashboard

import "kaiso.dev/kaiso/placement-controller/overview"

// FleetPage is the answer to /api/fleet.
type FleetPage struct {
	Fleet overview.Fleet `json:"fleet"`
	Trail Trail          `json:"trail"`
}

func fleetPage(q query) (any, *refusal) {
	return FleetPage{*q.fleet, q.ofFleet}, q.requireCluster()
}
