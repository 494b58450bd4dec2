package kaiso

import (
	"context"
	"maps"
	"slices"

	"kaiso.dev/kaiso/internal/routing"
)

// Layout says what a keyspace's name stands for, and how to scan a range of it in parallel.
type Layout struct {
	// ClusterID is the node's ID for an agent that serves alone.
	ClusterID string
	// KeyspaceID is new for a keyspace that is swapped, or deleted and made again.
	KeyspaceID uint64
	// Parts are in the order of a scan, about one for each shard. Each key of the range lies in
	// exactly one, whatever splits and moves follow.
	Parts []Part
}

// Part is a share of a keyspace, for [ScanOptions]. The zero value is all of it.
type Part struct {
	// Start and End are routing keys, which in a hash keyspace are not keys. They may be stored.
	Start, End []byte
}

// Layout divides a range by the shards that the client knows of.
func (k *Keyspace) Layout(ctx context.Context, r Range) (Layout, error) {
	if e := r.check(); e != nil {
		return Layout{}, e
	}
	c := k.newCall(k.newBudget(ctx))
	defer c.release()
	routes, err := c.awaitRoutes()
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{ClusterID: routes.clusterID, KeyspaceID: routes.keyspace.GetId()}
	if layout.ClusterID == "" && len(routes.nodes) > 0 {
		layout.ClusterID = slices.Sorted(maps.Keys(routes.nodes))[0]
	}
	cover, _ := routing.Cover(routes.keyspace, routing.SpanOf(r.toWire()))
	// Cutting at starts alone leaves no gap where the routes lack a shard.
	var rest Part
	for _, route := range routes.keyspace.GetShards() {
		if cut := route.GetStart(); cover.Contains(cut) && !slices.Equal(cut, cover.Start) {
			layout.Parts = append(layout.Parts, Part{Start: rest.Start, End: slices.Clone(cut)})
			rest.Start = slices.Clone(cut)
		}
	}
	layout.Parts = append(layout.Parts, rest)
	return layout, nil
}

// awaitRoutes is routes, with retries.
func (c *call) awaitRoutes() (*routeTable, error) {
	for {
		routes, failure := c.routes()
		if failure == nil {
			return routes, nil
		}
		if err := c.prepareRetry(failure, nil, nil); err != nil {
			return nil, err
		}
	}
}
