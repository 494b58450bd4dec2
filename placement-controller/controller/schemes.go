package controller

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (t *term) lastAdvice() rollout.Advice {
	if advice := t.advice.Load(); advice != nil {
		return *advice
	}
	return nil
}

func (t *term) rollOut(s etcdschema.Snapshot) ([]clientv3.Op, error) {
	c := t.clusterIn(s)
	changes, advice := rollout.Plan(c, t.lastAdvice())
	t.advice.Store(&advice)
	return t.schemeWrites(c, changes), nil
}

func (t *term) schemeWrites(c plan.Cluster, changes rollout.Changes) (writes []clientv3.Op) {
	if changes.Control == nil {
		return nil
	}
	for id, history := range changes.Histories {
		writes = append(writes, etcdschema.Histories.Key(id).Put(history))
		if history.Rollbacks > c.Nodes[id].History.GetRollbacks() {
			t.Log.Warn("rolling a scheme back", "node", c.Nodes[id].Name, "version", c.Nodes[id].Scheme.GetVersion(),
				"verdict", rollout.Condemned(history).GetVerdict())
		}
	}
	for id, scheme := range changes.Schemes {
		t.Log.Info("pushing a scheme", "node", c.Nodes[id].Name, "version", scheme.Version, "reason", scheme.Reason)
		writes = append(writes, etcdschema.Schemes.Key(id).Put(scheme))
	}
	for name, next := range changes.Rollouts {
		if next == nil {
			writes = append(writes, etcdschema.Rollouts.Key(name).Delete())
			continue
		}
		if last := c.Rollouts[name]; next.State != last.GetState() || next.Waves != last.GetWaves() {
			t.Log.Info("a rollout moved on", "policy", name, "state", next.State, "waves", next.Waves, "reason", next.Reason)
		}
		writes = append(writes, etcdschema.Rollouts.Key(name).Put(next))
	}
	return append(writes, etcdschema.SchemeControl.Put(changes.Control))
}

// steer is command, for the rollouts.
func steer[Response any](ctx context.Context, c *controller, planner func(plan.Cluster) (rollout.Changes, error)) (*Response, error) {
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*Response, error) {
		return new(Response), t.decide(ctx, func(s etcdschema.Snapshot) ([]clientv3.Op, error) {
			cluster := t.clusterIn(s)
			changes, err := planner(cluster)
			return t.schemeWrites(cluster, changes), refusal(err)
		})
	})
}

func (c *controller) PauseSchemes(ctx context.Context, request *kaisov1.PauseSchemesRequest) (*kaisov1.PauseSchemesResponse, error) {
	return steer[kaisov1.PauseSchemesResponse](ctx, c, func(c plan.Cluster) (rollout.Changes, error) {
		return rollout.SetPaused(c, request.NodeId, true)
	})
}

func (c *controller) ResumeSchemes(ctx context.Context, request *kaisov1.ResumeSchemesRequest) (*kaisov1.ResumeSchemesResponse, error) {
	_, ofPolicy := request.Target.(*kaisov1.ResumeSchemesRequest_Policy)
	if request.Force && !ofPolicy {
		return nil, status.Error(codes.InvalidArgument, "only a policy's rollout can be forced: name the policy")
	}
	return steer[kaisov1.ResumeSchemesResponse](ctx, c, func(c plan.Cluster) (rollout.Changes, error) {
		if ofPolicy {
			return rollout.Resume(c, request.GetPolicy(), request.Force)
		}
		return rollout.SetPaused(c, request.GetNodeId(), false)
	})
}

func (c *controller) RollBackScheme(ctx context.Context, request *kaisov1.RollBackSchemeRequest) (*kaisov1.RollBackSchemeResponse, error) {
	if request.GetNodeId() == "" && request.GetPolicy() == "" {
		return nil, status.Error(codes.InvalidArgument, "name the node or the policy to roll back")
	}
	return steer[kaisov1.RollBackSchemeResponse](ctx, c, func(c plan.Cluster) (rollout.Changes, error) {
		if request.GetPolicy() != "" {
			return rollout.RollBackPolicy(c, request.GetPolicy())
		}
		return rollout.RollBackNode(c, request.GetNodeId(), request.Version)
	})
}

func (c *controller) ExplainNode(ctx context.Context, request *kaisov1.ExplainNodeRequest) (*kaisov1.ExplainNodeResponse, error) {
	return asLeader(ctx, c, func(_ context.Context, t *term) (*kaisov1.ExplainNodeResponse, error) {
		snapshot, _ := t.mirror.Snapshot()
		cluster := t.clusterIn(snapshot)
		response, err := rollout.Explain(cluster, t.lastAdvice(), request.NodeId)
		return response, refusal(err)
	})
}
