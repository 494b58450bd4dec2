package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/loadgen/verify"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// operator reshapes a cluster through the Admin API, whatever faults it is under.
type operator struct {
	admin  kaisov1.AdminServiceClient
	random *rand.Rand
}

// A change reports whether the cluster's status came to show it. Another change may get in its way.
type change func(o operator, ctx context.Context, before *kaisov1.GetStatusResponse) (happened bool, err error)

var changes = []struct {
	name string
	make change
}{
	{"split", operator.split},
	{"replica move", operator.moveReplica},
	{"leader move", operator.moveLeader},
	{"scheme change", operator.changeScheme},
}

// startChanges makes each kind of change over and over. Its result waits until each has happened, and stops them.
func startChanges(t *testing.T, c *rig.Cluster, seed uint64) (finish func()) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	var mu sync.Mutex
	counts := map[string]int{}
	for i, kind := range changes {
		o := operator{c.Admin(), rand.New(rand.NewPCG(seed, ^uint64(i)))}
		running.Go(func() {
			for ctx.Err() == nil {
				happened, err := o.attempt(ctx, kind.make)
				if err != nil && ctx.Err() == nil && status.Code(err) != codes.FailedPrecondition {
					t.Errorf("%s: %v", kind.name, err)
					return
				}
				if happened {
					mu.Lock()
					counts[kind.name]++
					mu.Unlock()
				}
			}
		})
	}
	return func() {
		rig.Eventually(t, "each kind of change to happen", func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(counts) < len(changes) {
				return fmt.Errorf("there were only %v", counts)
			}
			return nil
		})
		stop()
		running.Wait()
		t.Log("changes:", counts)
	}
}

func (o operator) attempt(ctx context.Context, c change) (happened bool, err error) {
	select {
	case <-time.After(time.Duration(o.random.Int64N(int64(1500 * time.Millisecond)))):
	case <-ctx.Done():
	}
	before, err := o.admin.GetStatus(ctx, &kaisov1.GetStatusRequest{})
	if err != nil {
		return false, err
	}
	return c(o, ctx, before)
}

// await repeats an order until it is done, and then tells whether some shard shows it.
func (o operator) await(ctx context.Context, order func() (interface{ GetPending() string }, error), shows func(*kaisov1.ShardStatus) bool) (bool, error) {
	for {
		response, err := order()
		if err != nil {
			return false, err
		}
		if response.GetPending() == "" {
			after, err := o.admin.GetStatus(ctx, &kaisov1.GetStatusRequest{})
			return slices.ContainsFunc(after.GetShards(), shows), err
		}
	}
}

func (o operator) split(ctx context.Context, before *kaisov1.GetStatusResponse) (bool, error) {
	request := &kaisov1.SplitShardRequest{Keyspace: keyspace, Key: []byte(groupStart(o.random.IntN(verify.LiveGroups)))}
	return o.await(ctx,
		func() (interface{ GetPending() string }, error) { return o.admin.SplitShard(ctx, request) },
		func(s *kaisov1.ShardStatus) bool {
			return !slices.ContainsFunc(before.GetShards(), func(old *kaisov1.ShardStatus) bool { return old.GetShardId() == s.GetShardId() })
		})
}

func (o operator) moveReplica(ctx context.Context, before *kaisov1.GetStatusResponse) (bool, error) {
	shard := pick(o.random, before.GetShards())
	spare := slices.IndexFunc(before.GetNodes(), func(n *kaisov1.NodeStatus) bool {
		return !slices.Contains(shard.GetReplicaNodeIds(), n.GetNode().GetNodeId())
	})
	if spare < 0 {
		return false, nil
	}
	request := &kaisov1.MoveReplicaRequest{
		ShardId: shard.GetShardId(), FromNodeId: pick(o.random, shard.GetReplicaNodeIds()), ToNodeId: before.GetNodes()[spare].GetNode().GetNodeId(),
	}
	return o.await(ctx,
		func() (interface{ GetPending() string }, error) { return o.admin.MoveReplica(ctx, request) },
		func(s *kaisov1.ShardStatus) bool {
			voters := s.GetReplicaNodeIds()
			return s.GetShardId() == request.ShardId && slices.Contains(voters, request.ToNodeId) && !slices.Contains(voters, request.FromNodeId)
		})
}

func (o operator) moveLeader(ctx context.Context, before *kaisov1.GetStatusResponse) (bool, error) {
	shard := pick(o.random, before.GetShards())
	followers := slices.DeleteFunc(shard.GetReplicaNodeIds(), func(id string) bool { return id == shard.GetLeaderNodeId() })
	request := &kaisov1.MoveLeaderRequest{ShardId: shard.GetShardId(), NodeId: pick(o.random, followers)}
	return o.await(ctx,
		func() (interface{ GetPending() string }, error) { return o.admin.MoveLeader(ctx, request) },
		func(s *kaisov1.ShardStatus) bool {
			return s.GetShardId() == request.ShardId && s.GetLeaderNodeId() == request.NodeId
		})
}

// changeScheme sends the log, and the tables of every level, to tiers picked at random.
func (o operator) changeScheme(ctx context.Context, before *kaisov1.GetStatusResponse) (bool, error) {
	tiers := []string{"fast", "slow"}
	policy := &kaisov1.TierPolicy{Name: "chaos", LogTier: pick(o.random, tiers)}
	for level := range uint32(7) {
		policy.Levels = append(policy.Levels, &kaisov1.LevelRule{Level: level, Tier: pick(o.random, tiers)})
	}
	_, applyErr := o.admin.Apply(ctx, &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{resource.OfTierPolicy(policy)}})
	after, statusErr := o.admin.GetStatus(ctx, &kaisov1.GetStatusRequest{})
	if err := errors.Join(applyErr, statusErr); err != nil {
		return false, err
	}
	for i, node := range after.GetNodes() {
		if node.GetPolicy() == policy.Name && node.GetStorage().GetScheme().GetVersion() > before.GetNodes()[i].GetWantedSchemeVersion() {
			return true, nil // The next policy comes before this one's later waves.
		}
	}
	return false, nil
}
