package controller

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/placement-controller/plan"
	"kaiso.dev/kaiso/placement-controller/rollout"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	nodeKey   = attribute.Key("kaiso.node.id")
	policyKey = attribute.Key("kaiso.policy.name")
)

// docs/telemetry.md lists these, and the charts' alerts and dashboards rely on them.
var (
	leadingMetric = telemetry.NewGauge("kaiso.controller.leading", "{status}", "1 while this controller leads. Only then does it describe the cluster.")
	failingMetric = telemetry.NewGauge("kaiso.controller.failing", "{status}", "1 while planning fails.")
	roundMetric   = telemetry.NewGauge("kaiso.controller.longest_round", "s", "The longest planning round of the last 5 to 10 seconds.")

	nodeUpMetric     = telemetry.NewGauge("kaiso.cluster.node.up", "{status}", "1 while a node holds its lease.")
	schemeMetric     = telemetry.NewGauge("kaiso.cluster.scheme.version", "{version}", "The scheme last written for a node that is up, and the one in force there.")
	throughputMetric = telemetry.NewGauge("kaiso.cluster.node.throughput", "{key}/s", "What a node reads and writes, and what the cost model expects of it under that load.")
	shardsMetric     = telemetry.NewGauge("kaiso.cluster.shards", "{shard}", "Shards, by health.")
	rebuildMetric    = telemetry.NewGauge("kaiso.cluster.rebuild.remaining", "By", "What is left to copy for the shards that have lost a replica.")
	unscrubbedMetric = telemetry.NewGauge("kaiso.cluster.scrub.overdue", "{shard}", "Shards that have gone two periods without a scrub.")
	keyspaceMetric   = telemetry.NewGauge("kaiso.keyspace.usage", "By", "The tables and cached copies of a keyspace's replicas, on the tiers of one name.")

	rolloutMetric      = telemetry.NewGauge("kaiso.rollout.status", "{status}", "1 for the state that the latest change of a policy is in.")
	rolloutNodesMetric = telemetry.NewGauge("kaiso.rollout.nodes", "{node}", "The nodes that the latest change of a policy concerns.")
)

// observe counts the controller as ready, leading or not, and returns the options that go first on its server.
func (c *controller) observe() []grpc.ServerOption {
	if c.Telemetry == nil {
		return nil
	}
	c.Telemetry.Observe(c.describe)
	c.Telemetry.SetReady(true)
	return []grpc.ServerOption{c.Telemetry.Actions(isAction)}
}

// describe is the controller's source of metrics.
func (c *controller) describe(b *telemetry.Batch) {
	t := c.leading.Load()
	if b.Flag(leadingMetric, t != nil); t == nil {
		return
	}
	b.Flag(failingMetric, t.failure.Load() != nil)
	b.Gauge(roundMetric, t.rounds.longest().Seconds())
	snapshot, _ := t.mirror.Snapshot()
	cluster, advice := t.clusterIn(snapshot), t.lastAdvice()
	status := plan.Status(cluster)
	for _, node := range status.Nodes {
		describeNode(b, node, advice[node.Node.GetNodeId()].Advice)
	}
	describeKeyspaces(b, status, c.ScrubEvery)
	for _, change := range rollout.Statuses(cluster, advice) {
		describeRollout(b, change)
	}
}

func describeNode(b *telemetry.Batch, node *kaisov1.NodeStatus, advice plan.Advice) {
	name, id := telemetry.NodeName.String(node.Node.GetName()), nodeKey.String(node.Node.GetNodeId())
	up := node.State == kaisov1.NodeState_NODE_STATE_UP
	if b.Flag(nodeUpMetric, up, name, id); !up {
		return
	}
	scheme, load := node.Storage.GetScheme(), node.Storage.GetWorkload()
	b.Gauge(schemeMetric, float64(node.WantedSchemeVersion), name, id, telemetry.State.String("wanted"))
	b.Gauge(schemeMetric, float64(scheme.GetVersion()), name, id, telemetry.State.String("in_force"))
	b.Gauge(throughputMetric, load.GetReadsPerSecond()+load.GetWritesPerSecond(), name, id, telemetry.State.String("measured"))
	if predicted, known := advice.Predict(scheme); known {
		b.Gauge(throughputMetric, predicted.Mixed, name, id, telemetry.State.String("predicted"))
	}
}

// describeKeyspaces leaves deleted ones out.
func describeKeyspaces(b *telemetry.Batch, status *kaisov1.GetStatusResponse, scrubEvery time.Duration) {
	live := map[uint64]*kaisov1.Keyspace{}
	for i, record := range status.Keyspaces {
		if record.PurgeAt != nil {
			continue
		}
		live[record.Id] = record.Keyspace
		for _, use := range status.Usage[i].Tiers {
			b.Gauge(keyspaceMetric, float64(use.TableBytes+use.CacheBytes), semconv.DBNamespace(record.Keyspace.GetName()), telemetry.TierName.String(use.Tier))
		}
	}
	shards := map[string]float64{"healthy": 0, "degraded": 0, "leaderless": 0}
	for _, shard := range status.Shards {
		if keyspace := live[shard.KeyspaceId]; keyspace != nil {
			shards[healthOf(shard, keyspace)]++
			scrubbed := cmp.Or(shard.Scrub.GetFinishedAt(), shard.Scrub.GetBeganAt())
			b.Flag(unscrubbedMetric, scrubEvery > 0 && scrubbed != nil && time.Since(scrubbed.AsTime()) > 2*scrubEvery)
		}
	}
	for health, count := range shards {
		b.Gauge(shardsMetric, count, telemetry.State.String(health))
	}
	b.Gauge(rebuildMetric, float64(status.Rebuild.GetBytes()))
}

func healthOf(shard *kaisov1.ShardStatus, keyspace *kaisov1.Keyspace) string {
	sound := slices.DeleteFunc(slices.Clone(shard.Members), func(m *kaisov1.MemberStatus) bool { return m.Learner || m.Lagging || m.Problem != "" })
	switch {
	case shard.LeaderNodeId == "":
		return "leaderless"
	case len(sound) < int(cmp.Or(keyspace.Replicas, 1)):
		return "degraded"
	default:
		return "healthy"
	}
}

func describeRollout(b *telemetry.Batch, change *kaisov1.RolloutStatus) {
	policy := policyKey.String(change.Policy)
	for state := kaisov1.RolloutState_ROLLOUT_STATE_PROGRESSING; state <= kaisov1.RolloutState_ROLLOUT_STATE_ROLLED_BACK; state++ {
		b.Flag(rolloutMetric, state == change.State, policy, telemetry.State.String(telemetry.Word(state, "ROLLOUT_STATE_")))
	}
	b.Gauge(rolloutNodesMetric, float64(change.UpdatedNodes), policy, telemetry.State.String("updated"))
	b.Gauge(rolloutNodesMetric, float64(change.Nodes-change.UpdatedNodes), policy, telemetry.State.String("waiting"))
}
