package host

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/quota"
	"kaiso.dev/kaiso/node-agent/replica"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// maxNamesInError bounds the keyspaces that an error lists.
const maxNamesInError = 20

// Keyspace is a keyspace as this node knew it at one moment. It is read-only.
type Keyspace struct {
	Routes       *kaisov1.KeyspaceRoutes
	DefaultTTLMs int64
	Meter        *quota.Meter      // Nil without a quota.
	LastSwap     *kaisov1.LastSwap // Nil if it has always had its name.

	paused bool
	host   *Host
	table  *table
}

// Routes answers RouteService.
func (h *Host) Routes(keyspace string) (*kaisov1.GetRoutesResponse, *kaisov1.Error) {
	t := h.table.Load()
	response := &kaisov1.GetRoutesResponse{
		ClusterId: t.assignment.GetClusterId(), ControllerEndpoints: t.assignment.GetControllerEndpoints(), Nodes: []*kaisov1.NodeAddress{h.self},
	}
	// A stored assignment may have the addresses from before a restart.
	for _, node := range t.assignment.GetNodes() {
		if node.NodeId != t.self {
			endpoint := cmp.Or(h.network.Endpoint(node.NodeId), node.Endpoint)
			response.Nodes = append(response.Nodes, &kaisov1.NodeAddress{NodeId: node.NodeId, Endpoint: endpoint, Zone: node.Zone})
		}
	}
	if keyspace == "" {
		return response, nil
	}
	k, refusal := t.named(keyspace)
	if refusal != nil {
		return nil, refusal
	}
	response.Keyspace = withShards(k.Routes, slices.Clone(k.Routes.Shards))
	for i, route := range response.Keyspace.Shards {
		if r := t.slots[route.ShardId].replica; r != nil && !t.slots[route.ShardId].givenUp() && r.Leader() != route.LeaderNodeId {
			route = proto.CloneOf(route)
			route.LeaderNodeId, response.Keyspace.Shards[i] = cmp.Or(r.Leader(), route.LeaderNodeId), route
		}
	}
	return response, nil
}

// Keyspace finds a request's keyspace: by its route if it has one, or else by name.
func (h *Host) Keyspace(name string, route *kaisov1.Route) (*Keyspace, *kaisov1.Error) {
	k, refusal := h.table.Load().routed(name, route)
	if refusal == nil && k.paused {
		return nil, unavailable("keyspace %q is being swapped, which takes a moment while etcd and the controller run", k.Routes.Name)
	}
	return k, refusal
}

func (t *table) routed(name string, route *kaisov1.Route) (*Keyspace, *kaisov1.Error) {
	if route == nil {
		return t.named(cmp.Or(name, routing.DefaultKeyspace))
	}
	k := t.byID[route.KeyspaceId]
	if k == nil || (name != "" && name != k.Routes.GetName()) {
		return nil, wrongShard("the route's keyspace ID %d is out of date on this node: get the routes again", route.KeyspaceId)
	}
	return k, nil
}

func (t *table) named(name string) (*Keyspace, *kaisov1.Error) {
	if k := t.byName[name]; k != nil {
		return k, nil
	}
	if t.assignment == nil {
		return nil, unavailable("this agent has had no assignment yet: check that etcd and the controller run")
	}
	names := slices.Sorted(maps.Keys(t.byName))
	if len(names) > maxNamesInError {
		names = append(names[:maxNamesInError], "...")
	}
	return nil, apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNKNOWN_KEYSPACE,
		"no keyspace is named %.64q (known: %s): use a known one, or create it in a cluster with `kaiso apply -f FILE`",
		name, cmp.Or(strings.Join(names, ", "), "none"))
}

// ShardOf is like Shard, for the shard that holds a routing key. It counts the call.
func (k *Keyspace) ShardOf(key []byte, believed *kaisov1.Route) (*replica.Replica, *kaisov1.Error) {
	r, refusal := k.Shard(routing.ShardOf(k.Routes, key), believed)
	if refusal == nil {
		r.Count(key)
	}
	return r, refusal
}

// Shard returns this node's replica of one of the keyspace's shards, if the client's route, which may be
// nil, names that shard or none. Its epoch does not matter: the replica checks its range and its leadership itself.
func (k *Keyspace) Shard(route *kaisov1.ShardRoute, believed *kaisov1.Route) (*replica.Replica, *kaisov1.Error) {
	if route == nil {
		return nil, unavailable("keyspace %q has no shard for the key yet: see `kaiso status`", k.Routes.GetName())
	}
	switch s := k.table.slots[route.ShardId]; {
	case believed.GetShardId() != 0 && believed.ShardId != route.ShardId:
		return nil, wrongShard("the route names shard %d, but the key is in shard %d: get the routes again", believed.ShardId, route.ShardId)
	case !slices.Contains(route.ReplicaNodeIds, k.table.self):
		endpoint := k.host.network.Endpoint(route.LeaderNodeId)
		refusal := wrongShard("shard %d of keyspace %q is not on this node: call %s",
			route.ShardId, k.Routes.Name, cmp.Or(endpoint, "the agent that GetRoutes names"))
		refusal.LeaderEndpoint = endpoint
		return nil, refusal
	case s.replica == nil || s.givenUp():
		return nil, unavailable("this replica of shard %d of keyspace %q cannot serve: %v", route.ShardId, k.Routes.Name, s.whyNotServing())
	default:
		return s.replica, nil
	}
}

func (s slot) whyNotServing() error {
	if s.replica != nil {
		return errGivenUp
	}
	return cmp.Or(s.problem, errStarting)
}

func wrongShard(format string, args ...any) *kaisov1.Error {
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD, format, args...)
}

func unavailable(format string, args ...any) *kaisov1.Error {
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, format, args...)
}

// Document is the keyspace as it was applied. The caller must not change it.
func (k *Keyspace) Document() *kaisov1.Keyspace {
	for _, record := range k.table.assignment.GetRecords().GetKeyspaces() {
		if record.Id == k.Routes.Id {
			return record.Keyspace
		}
	}
	return &kaisov1.Keyspace{Name: k.Routes.Name} // That of an agent that serves alone.
}
