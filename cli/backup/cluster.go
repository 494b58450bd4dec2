package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// askTimeout keeps one silent agent from using up the time of the others.
	askTimeout = 5 * time.Second
	retryEvery = 250 * time.Millisecond
	// mostRestarts bounds how often the read of one shard may break off.
	mostRestarts = 10
)

// cluster is the agents, for the calls that the SDK does not make. It is safe for concurrent use.
type cluster struct {
	flags *connect.Flags

	mu sync.Mutex
	// endpoints has the one that last answered first.
	endpoints []string
	reached   bool
}

// agentError is the failure of a call to one agent.
type agentError struct {
	error
	// final says that no agent will answer otherwise, and unanswered that this one said nothing.
	final, unanswered bool
	// brokeOff says that a part of the answer had come.
	brokeOff bool
}

func failureAt(endpoint string, err error) agentError {
	message, badCertificate := signin.Explain(status.Convert(err))
	code := status.Code(err)
	final := badCertificate || code == codes.InvalidArgument || code == codes.PermissionDenied || code == codes.Unauthenticated || code == codes.NotFound
	return agentError{error: fmt.Errorf("the agent at %s: %s", endpoint, message), final: final, unanswered: code == codes.Unavailable && apierror.FromStatus(err) == nil}
}

// call lends a connection of its own, so that no read waits behind another.
func (c *cluster) call(ctx context.Context, endpoint string, use func(context.Context, *grpc.ClientConn) error) error {
	connection, err := c.flags.Dial(endpoint)
	if err != nil {
		return err
	}
	defer connection.Close()
	if c.flags.LowPriority {
		ctx = metadata.AppendToOutgoingContext(ctx, "kaiso-priority", "low")
	}
	return use(ctx, connection)
}

// retry tries again while agents fail, for the time of --timeout since one last sent anything.
func (c *cluster) retry(ctx context.Context, try func(attempt int) error) error {
	deadline, restarts := time.Now().Add(c.flags.Timeout), 0
	for attempt := 0; ; attempt++ {
		err := try(attempt)
		failure, ofAgent := errors.AsType[agentError](err)
		if failure.brokeOff {
			deadline, restarts = time.Now().Add(c.flags.Timeout), restarts+1
		}
		// A silent agent uses up all of the time, and the other replicas deserve a turn.
		if !ofAgent || failure.final || restarts > mostRestarts || time.Now().After(deadline) && attempt >= 2 {
			return err
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// ask puts a short question to each agent in turn, until one answers. Of the failures, it returns the one that says most.
func (c *cluster) ask(ctx context.Context, question func(context.Context, *grpc.ClientConn) error) error {
	c.mu.Lock()
	endpoints, reached := slices.Clone(c.endpoints), c.reached
	c.mu.Unlock()
	worst := agentError{error: errors.New("--endpoint is empty"), unanswered: true}
	for _, endpoint := range endpoints {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		err := c.call(asking, endpoint, question)
		cancel()
		if err == nil {
			c.learn(endpoint, nil)
			return nil
		}
		if _, ofCall := status.FromError(err); !ofCall {
			return err
		}
		if failure := failureAt(endpoint, err); worst.unanswered && !worst.final || failure.final {
			worst = failure
		}
	}
	// If none has ever answered, the addresses are most likely wrong.
	if worst.unanswered && !worst.final && !reached {
		return fmt.Errorf("%w: start an agent with `kaiso dev`, or name one with --endpoint", worst.error)
	}
	return worst
}

// learn puts an endpoint first, unless it is empty, and adds the nodes' own.
func (c *cluster) learn(first string, nodes []*kaisov1.NodeAddress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.Index(c.endpoints, first); at >= 0 {
		c.endpoints[0], c.endpoints[at], c.reached = first, c.endpoints[0], true
	}
	for _, node := range nodes {
		if !slices.Contains(c.endpoints, node.Endpoint) {
			c.endpoints = append(c.endpoints, node.Endpoint)
		}
	}
}

func (c *cluster) describe(ctx context.Context) (keyspace *kaisov1.GetDocumentResponse, err error) {
	err = c.retry(ctx, func(int) error {
		return c.ask(ctx, func(ctx context.Context, agent *grpc.ClientConn) (err error) {
			keyspace, err = kaisov1.NewBackupServiceClient(agent).GetDocument(ctx, &kaisov1.GetDocumentRequest{Keyspace: c.flags.Keyspace})
			return err
		})
	})
	return keyspace, err
}

// routes returns those of the keyspace with an ID. After a failed attempt it asks another agent, since one may be cut off.
func (c *cluster) routes(ctx context.Context, id uint64, attempt int) (routes *kaisov1.GetRoutesResponse, err error) {
	if attempt > 0 {
		c.mu.Lock()
		c.endpoints = append(c.endpoints[1:], c.endpoints[0])
		c.mu.Unlock()
	}
	err = c.ask(ctx, func(ctx context.Context, agent *grpc.ClientConn) (err error) {
		routes, err = kaisov1.NewRouteServiceClient(agent).GetRoutes(ctx, &kaisov1.GetRoutesRequest{Keyspace: c.flags.Keyspace})
		if err == nil && routes.Keyspace.GetId() != id {
			return status.Errorf(codes.NotFound, "the keyspace %q was replaced meanwhile: run the command again", c.flags.Keyspace)
		}
		return err
	})
	c.learn("", routes.GetNodes())
	return routes, err
}

// replicaOf takes the replicas of a routing key's shard in turn, with the leader last.
func replicaOf(routes *kaisov1.GetRoutesResponse, start []byte, attempt int) (endpoint string, _ error) {
	shard := routing.ShardOf(routes.Keyspace, start)
	if ids := shard.GetReplicaNodeIds(); len(ids) > 0 {
		id := ids[(slices.Index(ids, shard.LeaderNodeId)+1+attempt)%len(ids)]
		if at := slices.IndexFunc(routes.Nodes, func(node *kaisov1.NodeAddress) bool { return node.NodeId == id }); at >= 0 {
			return routes.Nodes[at].Endpoint, nil
		}
	}
	return "", agentError{error: errors.New("no agent is known to hold it: see `kaiso status`")}
}

// readShard visits the pages of a shard at one moment.
func (c *cluster) readShard(ctx context.Context, endpoint string, request *kaisov1.ReadShardRequest, visit func(*kaisov1.ReadShardResponse) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(c.flags.Timeout, cancel)
	defer silence.Stop()
	return c.call(ctx, endpoint, func(ctx context.Context, agent *grpc.ClientConn) error {
		stream, err := kaisov1.NewBackupServiceClient(agent).ReadShard(ctx, request)
		pages := 0
		for ; err == nil; pages++ {
			var page *kaisov1.ReadShardResponse
			if page, err = stream.Recv(); err != nil {
				break
			}
			silence.Stop()
			if err := visit(page); err != nil {
				return err
			}
			silence.Reset(c.flags.Timeout)
		}
		if errors.Is(err, io.EOF) && pages > 0 {
			return nil
		}
		if !silence.Stop() {
			err = fmt.Errorf("it sent nothing for %v", c.flags.Timeout)
		}
		failure := failureAt(endpoint, err)
		failure.brokeOff = pages > 0
		return failure
	})
}
