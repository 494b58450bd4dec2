package controller

import (
	"context"
	"errors"
	"time"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/placement-controller/dashboard"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// serveDashboard does so on a standby too, which follows the same records. So any controller's address will do,
// and a new leader has the history already.
func (c *controller) serveDashboard(ctx context.Context) error {
	return dashboard.Serve(ctx, c.Dashboard, dashboard.Options{
		Read: c.readForDashboard, Keyring: c.Keyring, Grants: func() *access.Table { return c.standing.Load().grantTable() }, Log: c.Log,
	})
}

// readForDashboard takes no lock that a round does.
func (c *controller) readForDashboard(ctx context.Context) (dashboard.Reading, error) {
	t := c.standing.Load()
	if t == nil {
		return dashboard.Reading{}, errors.New("the controller is not registered in etcd, which is away or full; agents serve keys without it")
	}
	snapshot, _ := t.mirror.Snapshot()
	cluster := t.recordsIn(snapshot)
	if cluster.Now, cluster.Elected = time.Now(), time.Now(); c.leading.Load() == t {
		cluster.Now, cluster.Elected = t.tenure.read()
	}
	return dashboard.Reading{
		Status: t.status(ctx, snapshot, cluster),
		Explain: func(id string) (*kaisov1.ExplainNodeResponse, error) {
			return rollout.Explain(cluster, t.lastAdvice(), id)
		},
	}, nil
}
