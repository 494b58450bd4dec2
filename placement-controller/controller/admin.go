package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// maxWait bounds how long a call waits for nodes to follow.
const maxWait = 5 * time.Second

// asLeader runs a call under a context that ends with the term. Any error that is not
// already a gRPC status comes from etcd or the election, and so may pass.
func asLeader[Response any](ctx context.Context, c *controller, call func(context.Context, *term) (*Response, error)) (*Response, error) {
	t := c.leading.Load()
	if t == nil {
		return nil, status.Error(codes.Unavailable, "this controller does not lead: another does, or etcd is away")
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

func (c *controller) GetStatus(ctx context.Context, request *kaisov1.GetStatusRequest) (*kaisov1.GetStatusResponse, error) {
	// A full etcd grants no lease, so a controller that has lost its own cannot lead again.
	if c.leading.Load() == nil && slices.Contains(c.etcdProblems(ctx), fullEtcd) {
		return nil, status.Error(codes.Unavailable, fullEtcd)
	}
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.GetStatusResponse, error) {
		snapshot, _ := t.mirror.Snapshot()
		response := t.status(ctx, snapshot, t.clusterIn(snapshot))
		if request.Brief {
			response.Nodes, response.Shards = nil, nil
		}
		return response, nil
	})
}

func (t *term) status(ctx context.Context, snapshot etcdschema.Snapshot, cluster plan.Cluster) *kaisov1.GetStatusResponse {
	response := plan.Status(cluster)
	response.Rollouts, response.LongestRound = rollout.Statuses(cluster, t.lastAdvice()), durationpb.New(t.rounds.longest())
	if failure := t.failure.Load(); failure != nil {
		response.Problems = append(response.Problems, "the controller cannot plan: "+*failure)
	}
	for _, err := range snapshot.Unreadable(func(key string) bool { return !etcdschema.IsDecision(key) }) {
		response.Problems = append(response.Problems, err.Error())
	}
	response.Problems = append(response.Problems, t.etcdProblems(ctx)...)
	return response
}
