package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	pollEvery    = 50 * time.Millisecond
	probeTimeout = 5 * time.Second
	// A start that takes longer than explainAfter says what it waits for.
	explainAfter = 3 * time.Second
	readyTimeout = 2 * time.Minute
)

var errOtherCluster = errors.New("its tiers hold another cluster's data: use the --dir that they were made with, or name empty folders")

type agent struct{ name, address string }

func (c *cluster) awaitServing(ctx context.Context, controller string, agents []agent) error {
	addresses := []string{controller}
	for _, a := range agents {
		addresses = append(addresses, a.address)
	}
	options, err := c.security.admin.DialOptions()
	if err != nil {
		return err
	}
	connections := map[string]*grpc.ClientConn{}
	for _, address := range addresses {
		connection, err := grpc.NewClient(address, options...)
		if err != nil {
			return err
		}
		defer connection.Close()
		connections[address] = connection
	}
	var explained string
	for began := time.Now(); ; time.Sleep(pollEvery) {
		err := c.probe(ctx, connections, controller, agents)
		switch {
		case err == nil && c.security.on():
			return c.security.keepToken(ctx, connections[controller])
		case err == nil || ctx.Err() != nil || errors.Is(err, errOtherCluster):
			return err
		case time.Since(began) > readyTimeout:
			return fmt.Errorf("not ready after %s: %w; the logs are in %s", readyTimeout, err, c.dir)
		case time.Since(began) > explainAfter && err.Error() != explained:
			explained = err.Error()
			c.log.Print("waiting: ", explained)
		}
	}
}

// probe asks the agents themselves too, since etcd may still show a killed run as alive.
func (c *cluster) probe(ctx context.Context, connections map[string]*grpc.ClientConn, controller string, agents []agent) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	status, err := kaisov1.NewAdminServiceClient(connections[controller]).GetStatus(ctx, &kaisov1.GetStatusRequest{})
	if refusal := apierror.FromStatus(err); refusal.GetCode() == kaisov1.ErrorCode_ERROR_CODE_UNAUTHENTICATED {
		return errors.New(refusal.Message)
	} else if err != nil {
		return errors.New("the controller is not elected yet, which takes some seconds after a kill")
	}
	for _, a := range agents {
		routes, err := kaisov1.NewRouteServiceClient(connections[a.address]).GetRoutes(ctx, &kaisov1.GetRoutesRequest{})
		if err == nil {
			err = checkJoined(status, routes, controller, a.address, agents)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
	}
	// The controller makes the keyspace before any scheme, so if there is none now, somebody has deleted it.
	at := slices.IndexFunc(status.Keyspaces, func(k *kaisov1.KeyspaceRecord) bool {
		return k.Keyspace.GetName() == routing.DefaultKeyspace && k.PurgeAt == nil
	})
	if at < 0 {
		return nil
	}
	if err := checkServed(status, status.Keyspaces[at], len(agents)); err != nil {
		return fmt.Errorf("keyspace default is not served: %w", err)
	}
	return read(ctx, agents, c.security.admin)
}

// checkServed wants a leader for each shard, and all of the replicas that there are agents for.
func checkServed(status *kaisov1.GetStatusResponse, keyspace *kaisov1.KeyspaceRecord, agents int) error {
	err := errors.New(cmp.Or(strings.Join(status.Problems, "; "), "it has no shards yet"))
	for _, shard := range status.Shards {
		if shard.KeyspaceId != keyspace.Id {
			continue
		}
		working := slices.DeleteFunc(slices.Clone(shard.Members), func(m *kaisov1.MemberStatus) bool { return m.Learner || m.Lagging || m.Problem != "" })
		switch wanted := min(int(keyspace.Keyspace.Replicas), agents, len(shard.ReplicaNodeIds)); {
		case shard.LeaderNodeId == "":
			return fmt.Errorf("shard %d: %s", shard.ShardId, shard.Problem)
		case len(working) < wanted:
			return fmt.Errorf("shard %d has %d of its %d replicas", shard.ShardId, len(working), wanted)
		}
		err = nil
	}
	return err
}

// read goes through each agent, as a client that is given only its address would.
func read(ctx context.Context, agents []agent, login signin.Login) error {
	for _, a := range agents {
		client, err := kaiso.New(kaiso.Config{Endpoints: []string{a.address}, CAFile: login.CAFile, CertFile: login.CertFile, KeyFile: login.KeyFile})
		if err != nil {
			return err
		}
		_, err = client.Keyspace(routing.DefaultKeyspace).Get(ctx, []byte("kaiso dev"))
		client.Close()
		if err != nil && !errors.Is(err, kaiso.ErrNotFound) {
			return fmt.Errorf("read through %s: %w", a.name, err)
		}
	}
	return nil
}

func checkJoined(status *kaisov1.GetStatusResponse, routes *kaisov1.GetRoutesResponse, controller, address string, agents []agent) error {
	if routes.ClusterId != "" && status.ClusterId != "" && routes.ClusterId != status.ClusterId {
		return errOtherCluster
	}
	if !slices.ContainsFunc(status.Nodes, func(n *kaisov1.NodeStatus) bool {
		scheme := n.Storage.GetScheme().GetVersion()
		return n.Node.GetEndpoint() == address && n.State == kaisov1.NodeState_NODE_STATE_UP && (scheme > 0 || len(n.Problems) > 0)
	}) {
		return errors.New("it has not registered and taken a scheme yet")
	}
	lacks := func(peer agent) bool {
		return !slices.ContainsFunc(routes.Nodes, func(n *kaisov1.NodeAddress) bool { return n.Endpoint == peer.address })
	}
	if !slices.Contains(routes.ControllerEndpoints, controller) || slices.ContainsFunc(agents, lacks) {
		return errors.New("it does not know the cluster's addresses yet")
	}
	return nil
}
