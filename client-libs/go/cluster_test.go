package kaiso_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// replicas are three scripted agents that hold one shard. Only its leader takes writes.
type replicas struct {
	agents []*scripted
	leader atomic.Pointer[scripted]
}

func startReplicas(t *testing.T) *replicas {
	r := &replicas{agents: make([]*scripted, 3)}
	var started sync.WaitGroup
	started.Add(1)
	defer started.Done()
	for i := range r.agents {
		r.agents[i] = startScripted(t, func(call *kaisov1.Call) *kaisov1.Reply {
			started.Wait()
			leader := r.leader.Load()
			if leader == r.agents[i] || call.GetGet().GetMaxStaleness() != nil {
				return succeed(call)
			}
			reply := refusal(kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER)
			if leader != nil {
				reply.GetError().LeaderEndpoint = leader.endpoint
			}
			return reply
		})
	}
	r.elect(r.agents[0], r.agents...)
	return r
}

// elect makes a leader, which the given agents then name in their routes.
func (r *replicas) elect(leader *scripted, informed ...*scripted) {
	r.leader.Store(leader)
	for _, agent := range informed {
		agent.routes.Store(routesOf(1, 1, append([]*scripted{leader}, r.others(leader)...)...))
	}
}

func (r *replicas) others(than *scripted) (others []*scripted) {
	for _, agent := range r.agents {
		if agent != than {
			others = append(others, agent)
		}
	}
	return others
}

// routesOf gives a keyspace one shard, which the first of its members leads.
func routesOf(keyspaceID, epoch uint64, members ...*scripted) *kaisov1.GetRoutesResponse {
	route := &kaisov1.ShardRoute{ShardId: keyspaceID, Epoch: epoch, LeaderNodeId: members[0].endpoint}
	routes := &kaisov1.GetRoutesResponse{Keyspace: &kaisov1.KeyspaceRoutes{Name: "default", Id: keyspaceID, Shards: []*kaisov1.ShardRoute{route}}}
	for _, member := range members {
		route.ReplicaNodeIds = append(route.ReplicaNodeIds, member.endpoint)
		routes.Nodes = append(routes.Nodes, &kaisov1.NodeAddress{NodeId: member.endpoint, Endpoint: member.endpoint})
	}
	return routes
}

func connectToAll(t *testing.T, agents ...*scripted) *kaiso.Keyspace {
	config := kaiso.Config{Timeout: 20 * time.Second} // Less than keepalive takes to end a connection.
	for _, agent := range agents {
		config.Endpoints = append(config.Endpoints, agent.endpoint)
	}
	return connectWith(t, config)
}

func TestAWriteOutlastsAnElection(t *testing.T) {
	t.Parallel()
	r := startReplicas(t)
	keyspace := connectToAll(t, r.agents[0])
	must(keyspace.Put(t.Context(), b("a"), nil))
	r.leader.Store(nil)
	r.agents[0].kill()
	put := background(func() error { return errorOf(keyspace.Put(t.Context(), b("a"), nil)) })
	eventually(t, "both followers are tried", func() bool { return len(r.agents[1].received()) > 0 && len(r.agents[2].received()) > 0 })
	r.elect(r.agents[2]) // The routes still name the dead one.
	must(0, <-put)
}

func TestCallsLeaveAFrozenLeaderWithTheirWriteIDs(t *testing.T) {
	t.Parallel()
	r := startReplicas(t)
	frozen, next := r.agents[0], r.agents[1]
	keyspace := connectToAll(t, frozen)
	must(keyspace.Put(t.Context(), b("a"), nil))
	frozen.frozen.Store(true)
	put := background(func() error { return errorOf(keyspace.Put(t.Context(), b("a"), nil)) })
	multiGet := background(func() error { return must(keyspace.MultiGet(t.Context(), [][]byte{b("a")}))[0].Err })

	eventually(t, "the followers are asked again and again", func() bool { return next.asked.Load() >= 3 && len(frozen.received()) == 3 })
	if sent := next.received(); len(sent) > 0 {
		t.Errorf("a leader that may only be slow was left: %v", sent)
	}
	r.elect(next, r.others(frozen)...)
	must(0, <-put)
	must(0, <-multiGet)
	for _, call := range next.received() {
		if id := call.GetPut().GetWriteId(); id != nil && (id.Sequence != 2 || id.ResentAfter == nil) {
			t.Errorf("the second write came again as %v", id)
		}
	}
}

func TestShortDeadlinesStillFindTheSuccessorOfAFrozenLeader(t *testing.T) {
	t.Parallel()
	r := startReplicas(t)
	keyspace := connectToAll(t, r.agents[0])
	must(keyspace.Put(t.Context(), b("a"), nil))
	r.agents[0].frozen.Store(true)
	r.elect(r.agents[1], r.agents[1:]...)
	eventually(t, "a write arrives", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, _ = keyspace.Put(ctx, b("a"), nil)
		time.Sleep(150 * time.Millisecond) // The lane sees no call wait.
		return len(r.agents[1].received()) > 0
	})
}

func TestASlowCallEndsAlthoughAStaleAgentNamesAnotherLeader(t *testing.T) {
	t.Parallel()
	r := startReplicas(t)
	leader := r.agents[0]
	r.elect(r.agents[1], r.agents[1:]...)
	r.elect(leader)
	leader.delayMs.Store(900)
	must(connectToAll(t, leader).Get(t.Context(), b("a")))
}

func TestStaleReadsSpreadAndAvoidAFrozenReplica(t *testing.T) {
	t.Parallel()
	r := startReplicas(t)
	keyspace, frozen := connectToAll(t, r.agents[0]), r.agents[1]
	read := func() { must(keyspace.Get(t.Context(), b("a"), kaiso.MaxStaleness(time.Second))) }
	reaches := func(agent *scripted) func() bool {
		before := len(agent.received())
		return func() bool { read(); return len(agent.received()) > before }
	}
	for _, agent := range r.agents {
		eventually(t, "each replica is read", reaches(agent))
	}
	frozen.frozen.Store(true)
	eventually(t, "a read meets the frozen replica", reaches(frozen))
	before := len(frozen.received())
	for range 60 {
		read()
	}
	if met := len(frozen.received()) - before; met > 5 {
		t.Errorf("%d more reads went to the frozen replica", met)
	}
	frozen.frozen.Store(false)
	eventually(t, "it is read again", reaches(frozen))
}

// startMovable returns an agent that serves the calls whose route has the current keyspace ID and epoch.
func startMovable(t *testing.T, current *atomic.Pointer[kaisov1.GetRoutesResponse]) *scripted {
	return startScripted(t, func(call *kaisov1.Call) *kaisov1.Reply {
		keyspace, route := current.Load().GetKeyspace(), call.GetPut().GetRoute()
		if route.GetKeyspaceId() != keyspace.GetId() || route.GetEpoch() != keyspace.GetShards()[0].GetEpoch() {
			return refusal(kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD)
		}
		return succeed(call)
	})
}

func TestAStaleAgentNeitherTrapsTheClientNorTakesItBack(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[kaisov1.GetRoutesResponse]
	stale, fresh := startMovable(t, &current), startMovable(t, &current)
	stale.routes.Store(routesOf(1, 1, stale))
	keyspace := connectToAll(t, stale, fresh)
	publish := func(routes *kaisov1.GetRoutesResponse) {
		current.Store(routes)
		fresh.routes.Store(routes)
	}
	publish(routesOf(1, 2, fresh))
	must(keyspace.Put(t.Context(), b("a"), nil))

	refused, asked := len(stale.received()), stale.asked.Load()
	current.Store(routesOf(1, 3, fresh))
	put := background(func() error { return errorOf(keyspace.Put(t.Context(), b("a"), nil)) })
	eventually(t, "the stale agent has been heard", func() bool { return stale.asked.Load() >= asked+3 })
	publish(current.Load())
	must(0, <-put)
	if len(stale.received()) != refused {
		t.Errorf("the client went back to %v", stale.received()[refused].GetPut().GetRoute())
	}
}

func TestAKeyspaceIsDeletedMadeAgainAndBroughtBack(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[kaisov1.GetRoutesResponse]
	stale, one, two := startMovable(t, &current), startMovable(t, &current), startMovable(t, &current)
	keyspace := connectToAll(t, stale, one, two)
	putAfter := func(routes *kaisov1.GetRoutesResponse) error {
		current.Store(routes)
		one.routes.Store(routes)
		two.routes.Store(routes)
		return errorOf(keyspace.Put(t.Context(), b("a"), nil))
	}
	stale.routes.Store(nil) // It has not heard of the keyspace yet.
	must(0, putAfter(routesOf(1, 1, one)))
	stale.routes.Store(current.Load()) // That is the last that it hears.
	wantError(t, putAfter(nil), kaiso.ErrUnknownKeyspace, notApplied)
	must(0, putAfter(routesOf(2, 1, two)))
	must(0, putAfter(routesOf(1, 1, one)))
}

func TestAHashKeyspaceIsRoutedByGroup(t *testing.T) {
	t.Parallel()
	var keyspaceRoutes atomic.Pointer[kaisov1.KeyspaceRoutes]
	var misrouted atomic.Int32
	answer := func(call *kaisov1.Call) *kaisov1.Reply {
		key, route := call.GetPut().GetKey(), call.GetPut().GetRoute()
		reply := succeed(call)
		if scan := call.GetScan(); scan != nil {
			key, route = scan.Range.Prefix, scan.Route
			reply.Response = &kaisov1.Reply_Scan{Scan: &kaisov1.ScanResponse{}}
		}
		if routes := keyspaceRoutes.Load(); routing.ShardOf(routes, routing.Key(routes, key)).ShardId != route.ShardId {
			misrouted.Add(1)
		}
		return reply
	}
	low, high := startScripted(t, answer), startScripted(t, answer)
	low.routeTo(low, high)
	routes := low.routes.Load().Keyspace
	routes.Partitioning, routes.Groups = kaisov1.Partitioning_PARTITIONING_HASH, &kaisov1.GroupRule{Delimiter: b("/"), Fields: 1}
	keyspaceRoutes.Store(routes)
	keyspace := connect(t, low.endpoint)
	for i := range 20 {
		must(keyspace.Put(t.Context(), fmt.Appendf(nil, "%d/key", i), nil))
		wantKeys(t, keyspace, kaiso.Range{Prefix: fmt.Appendf(nil, "%d/", i)}, kaiso.ScanOptions{Reverse: i%2 == 0}, "")
	}
	if misrouted.Load() > 0 || len(low.received()) == 0 || len(high.received()) == 0 {
		t.Errorf("the shards got %d and %d calls, %d of them wrongly", len(low.received()), len(high.received()), misrouted.Load())
	}
}
