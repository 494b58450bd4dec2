package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	agentsAtOnce = 16
	// pieceBytes is within the controller's limit on a message.
	pieceBytes      = 512 << 10
	recoverEtcdWork = 2 * time.Minute
)

func recoverEtcdCommand(flags *connect.Flags, accepted *bool) *cobra.Command {
	var controller string
	command := &cobra.Command{
		Use: "etcd", Short: "Fill an empty etcd with the records that the agents hold", Args: takes(0),
		Long: `Fill an etcd that has lost its data with the latest records that any agent holds: keyspaces,
shards, nodes, tokens and grants. Policies do not come back. Start an empty etcd and the controller
first, and leave the agents running. With TLS, it needs an admin's certificate.`,
		RunE: func(command *cobra.Command, _ []string) error {
			assignment, err := latestAssignment(command, flags)
			if err != nil {
				return err
			}
			sayRecords(command, assignment)
			if !*accepted {
				return errNotAccepted
			}
			response, err := sendAssignment(command.Context(), flags, controller, assignment)
			if err != nil {
				return err
			}
			if response.Written {
				say(command, "etcd recovered: apply the policies again, then run `kaiso scheme resume`")
			} else {
				say(command, "etcd already holds cluster %s, and was left as it is", assignment.ClusterId)
			}
			return nil
		},
	}
	command.Flags().StringVar(&controller, "controller", "", "`HOST:PORT` of the leading controller, if it is not where the agents last knew it")
	return command
}

// census asks agents for their assignments, and keeps the latest.
type census struct {
	mu       sync.Mutex
	latest   *kaisov1.Assignment
	answered map[string]bool  // By node ID.
	failures map[string]error // By endpoint, with nil for those that answered.
}

// latestAssignment asks the agents of --endpoint, and then every other that the latest assignment names.
func latestAssignment(command *cobra.Command, flags *connect.Flags) (*kaisov1.Assignment, error) {
	c := &census{answered: map[string]bool{}, failures: map[string]error{}}
	silent := func() []*kaisov1.NodePlan {
		return where(c.latest.GetRecords().GetNodes(), func(n *kaisov1.NodePlan) bool { return !n.Removed && !c.answered[n.Address.GetNodeId()] })
	}
	for next := flags.Endpoints(); len(next) > 0; {
		var group errgroup.Group
		group.SetLimit(agentsAtOnce)
		for _, endpoint := range next {
			group.Go(func() error { return c.ask(command.Context(), flags, endpoint) })
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		next = where(each(silent(), func(n *kaisov1.NodePlan) string { return n.Address.GetEndpoint() }), func(endpoint string) bool {
			_, asked := c.failures[endpoint]
			return !asked
		})
	}
	if c.latest == nil {
		causes := each(flags.Endpoints(), func(endpoint string) error { return c.failures[endpoint] })
		return nil, errors.Join(append([]error{errors.New("no agent of --endpoint gave an assignment: name agents that were in the cluster")}, causes...)...)
	}
	for _, node := range silent() {
		warn(command, []string{fmt.Sprintf("node %s does not answer at %s: a change that only it has heard of, such as a revocation, would be undone; "+
			"start it, or add its present address to --endpoint", node.Name, node.Address.GetEndpoint())})
	}
	return c.latest, nil
}

func (c *census) ask(ctx context.Context, flags *connect.Flags, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, flags.Timeout)
	defer cancel()
	var response *kaisov1.GetAssignmentResponse
	err := connect.WithConnection(flags, endpoint, func(connection *grpc.ClientConn) (err error) {
		response, err = kaisov1.NewAssignmentServiceClient(connection).GetAssignment(ctx, &kaisov1.GetAssignmentRequest{})
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failures[endpoint] = nil; err != nil {
		cause, _ := connect.Explain(err)
		c.failures[endpoint] = fmt.Errorf("%s: %s", endpoint, cause)
	}
	switch given := response.GetAssignment(); {
	case given == nil:
	case c.latest != nil && c.latest.ClusterId != given.ClusterId:
		return fmt.Errorf("the agents belong to two clusters, %s and %s (at %s): stop those of the wrong one", c.latest.ClusterId, given.ClusterId, endpoint)
	default:
		if c.answered[response.NodeId] = true; c.latest == nil || given.Version > c.latest.Version {
			c.latest = given
		}
	}
	return nil
}

func sayRecords(command *cobra.Command, assignment *kaisov1.Assignment) {
	records, shards := assignment.GetRecords(), 0
	for _, keyspace := range assignment.Keyspaces {
		shards += len(keyspace.Shards)
	}
	say(command, "the agents hold version %d of cluster %s: nodes: %d, shards: %d, principals: %d", assignment.Version, assignment.ClusterId,
		len(where(records.GetNodes(), func(n *kaisov1.NodePlan) bool { return !n.Removed })), shards, len(records.GetPrincipals()))
	for _, record := range where(records.GetKeyspaces(), func(k *kaisov1.KeyspaceRecord) bool { return !k.Purged }) {
		state := ""
		if record.PurgeAt != nil {
			state = ", deleted"
		}
		say(command, "keyspace/%s (ID %d%s)", record.Keyspace.GetName(), record.Id, state)
	}
	say(command, "If etcd has lost its data, these are lost: policies, their rollouts, the history of schemes and of scrubs, and any change that no agent above had heard of.")
}

func sendAssignment(ctx context.Context, flags *connect.Flags, controller string, assignment *kaisov1.Assignment) (response *kaisov1.RecoverEtcdResponse, err error) {
	send := func(client kaisov1.RepairServiceClient, ctx context.Context, assignment *kaisov1.Assignment, options ...grpc.CallOption) (*kaisov1.RecoverEtcdResponse, error) {
		encoded, err := proto.Marshal(assignment)
		if err != nil {
			return nil, err
		}
		stream, err := client.RecoverEtcd(ctx, options...)
		if err != nil {
			return nil, err
		}
		for piece := range slices.Chunk(encoded, pieceBytes) {
			if stream.Send(&kaisov1.RecoverEtcdRequest{Piece: piece}) != nil {
				break // CloseAndRecv gives the cause.
			}
		}
		return stream.CloseAndRecv()
	}
	if controller == "" {
		if response, err = connect.CallController(ctx, flags, recoverEtcdWork, kaisov1.NewRepairServiceClient, send, assignment); err != nil {
			err = fmt.Errorf("%w; if another controller leads now, name it with --controller", err)
		}
		return response, err
	}
	ctx, cancel := context.WithTimeout(ctx, flags.Timeout+recoverEtcdWork)
	defer cancel()
	if err = connect.WithConnection(flags, controller, func(connection *grpc.ClientConn) (err error) {
		response, err = send(kaisov1.NewRepairServiceClient(connection), ctx, assignment)
		return err
	}); err != nil {
		cause, _ := connect.Explain(err)
		err = fmt.Errorf("the controller at %s: %s", controller, cause)
	}
	return response, err
}
