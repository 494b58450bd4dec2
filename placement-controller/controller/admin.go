package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// maxWait bounds how long a call waits for nodes to follow.
	maxWait      = 5 * time.Second
	alarmTimeout = time.Second
)

// asLeader runs a call under a context that ends with the term. Any error that is not
// already a gRPC status comes from etcd or the election, and so may pass.
func asLeader[Response any](ctx context.Context, c *controller, call func(context.Context, *term) (*Response, error)) (*Response, error) {
	t := c.leading.Load()
	if t == nil {
		return nil, status.Error(codes.Unavailable, "this controller does not lead: another does, or etcd is away or full")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-t.over:
			cancel(errDeposed)
		case <-ctx.Done():
		}
	}()
	response, err := call(ctx, t)
	if _, isStatus := status.FromError(err); !isStatus {
		err = status.Error(codes.Unavailable, err.Error())
	}
	return response, err
}

// change stores what a planner makes of a request. An error of the planner's is a refusal.
func (t *term) change(ctx context.Context, planner func(plan.Cluster) (plan.Changes, error)) error {
	return t.decide(ctx, t.planned(func(c plan.Cluster) (plan.Changes, error) {
		if c.Record == nil {
			return plan.Changes{}, status.Error(codes.Unavailable, "the cluster is not created yet")
		}
		changes, err := planner(c)
		return changes, refusal(err)
	}))
}

func refusal(err error) error {
	if _, notFound := errors.AsType[plan.NotFoundError](err); notFound {
		return status.Error(codes.NotFound, err.Error())
	}
	if err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

// await returns the cluster once it satisfies done, or as it is when the call has waited long enough.
func (t *term) await(ctx context.Context, done func(plan.Cluster) bool) plan.Cluster {
	wait := maxWait
	if deadline, set := ctx.Deadline(); set {
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	last, _ := t.mirror.Await(ctx, func(s etcdschema.Snapshot) bool { return done(t.clusterIn(s)) })
	return t.clusterIn(last)
}

func (c *controller) GetStatus(ctx context.Context, _ *kaisov1.GetStatusRequest) (*kaisov1.GetStatusResponse, error) {
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.GetStatusResponse, error) {
		snapshot, _ := t.mirror.Snapshot()
		response := plan.Status(t.clusterIn(snapshot))
		if failure := t.failure.Load(); failure != nil {
			response.Problems = append(response.Problems, "the controller cannot plan: "+*failure)
		}
		for _, err := range snapshot.Unreadable(func(key string) bool { return !etcdschema.IsDecision(key) }) {
			response.Problems = append(response.Problems, err.Error())
		}
		response.Problems = append(response.Problems, t.etcdProblems(ctx)...)
		return response, nil
	})
}

func (t *term) etcdProblems(ctx context.Context) (problems []string) {
	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	response, err := t.client.AlarmList(ctx)
	if err != nil {
		return []string{fmt.Sprintf("etcd does not answer, so this status may be out of date: %v", err)}
	}
	for _, alarm := range response.Alarms {
		problem := fmt.Sprintf("etcd has raised the alarm %s", alarm.Alarm)
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			problem = "etcd is full, so this status is out of date and nothing can change; keys are still served: " +
				"compact and defragment etcd, then run etcdctl alarm disarm"
		}
		problems = append(problems, problem)
	}
	return problems
}
