package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/size"
)

const (
	upkeepEvery = time.Second
	askTimeout  = time.Second
	// Past this share of etcd's quota, history is compacted at each upkeep, and past the next status warns.
	compactFrom, warnFrom = 0.5, 0.8

	fullEtcd = "etcd is full, so nothing can change; keys are still served: compact and defragment etcd, then run etcdctl alarm disarm"
)

// compactHistory keeps reports, which are rewritten for ever, from filling etcd.
func (t *term) compactHistory(ctx context.Context) {
	var old, recent int64 // Revisions.
	var oldAt time.Time
	for ticks := time.Tick(min(upkeepEvery, t.KeepHistory)); ; {
		var upTo int64
		snapshot, _ := t.mirror.Snapshot()
		if time.Since(oldAt) >= t.KeepHistory {
			upTo, old, oldAt = old, snapshot.Revision, time.Now()
		}
		if used, quota := t.etcdUse(ctx); float64(used) > compactFrom*float64(quota) {
			upTo = recent
		}
		if recent = snapshot.Revision; upTo > 0 {
			t.compact(ctx, upTo)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (t *term) compact(ctx context.Context, revision int64) {
	callCtx, cancel := context.WithTimeout(ctx, etcdschema.CallTimeout)
	defer cancel()
	if _, err := t.client.Compact(callCtx, revision); err != nil && !errors.Is(err, rpctypes.ErrCompacted) && ctx.Err() == nil {
		t.Log.Warn("could not compact etcd's history", "error", err)
	}
}

// etcdUse asks one member. Both are 0 if it does not answer, or is too old to tell its quota.
func (c *controller) etcdUse(ctx context.Context) (used, quota size.Bytes) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	member, err := etcdserverpb.NewMaintenanceClient(c.client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil || member.DbSizeQuota <= 0 {
		return 0, 0
	}
	return size.Bytes(member.DbSizeInUse), size.Bytes(member.DbSizeQuota)
}

func (c *controller) etcdProblems(ctx context.Context) (problems []string) {
	askCtx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	response, err := c.client.AlarmList(askCtx)
	if err != nil {
		return []string{fmt.Sprintf("etcd does not answer, so this status may be out of date: %v", err)}
	}
	for _, alarm := range response.Alarms {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			return []string{fullEtcd, "this status is as of when etcd filled"}
		}
		problems = append(problems, fmt.Sprintf("etcd has raised the alarm %s", alarm.Alarm))
	}
	if used, quota := c.etcdUse(ctx); float64(used) > warnFrom*float64(quota) {
		problems = append(problems, fmt.Sprintf("etcd holds %s of its quota of %s: raise its --quota-backend-bytes", used, quota))
	}
	return problems
}
