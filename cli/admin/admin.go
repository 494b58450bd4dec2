// Package admin holds the commands that talk to the controller.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// routesTimeout keeps one silent agent from using up the time of the others.
	routesTimeout = 2 * time.Second
	retryEvery    = 200 * time.Millisecond
	pollEvery     = 500 * time.Millisecond
)

// Commands returns the commands.
func Commands(flags *connect.Flags) []*cobra.Command {
	return []*cobra.Command{
		applyCommand(flags), statusCommand(flags), profileCommand(flags),
		nodeCommand(flags), keyspaceCommand(flags), policyCommand(flags), shardCommand(flags), featureLevelCommand(flags),
	}
}

// group holds subcommands. It refuses a word that names none, where cobra would show help and succeed.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// takes is cobra.ExactArgs, with the usage for its error.
func takes(n int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) != n {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

func getStatus(command *cobra.Command, flags *connect.Flags) (clusterView, error) {
	response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.GetStatus, &kaisov1.GetStatusRequest{})
	if err != nil {
		return clusterView{}, err
	}
	return viewOfCluster(response), nil
}

// say prints a line of the command's result.
func say(command *cobra.Command, format string, arguments ...any) {
	fmt.Fprintln(command.OutOrStdout(), terminal.Escape(fmt.Sprintf(format, arguments...)))
}

func warn(command *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", terminal.Escape(warning))
	}
}

// await polls until nothing is pending, and shows each new text of what is. A limit of 0 is none.
func await(command *cobra.Command, limit time.Duration, poll func() (pending string, err error)) error {
	var shown string
	for began := time.Now(); ; time.Sleep(pollEvery) {
		pending, err := poll()
		switch {
		case err != nil || pending == "":
			return err
		case limit > 0 && time.Since(began) > limit:
			return fmt.Errorf("not done after %s, though what was ordered goes on: %s", limit, pending)
		case pending != shown:
			shown = pending
			fmt.Fprintln(command.ErrOrStderr(), terminal.Escape(pending))
		}
	}
}

// method is a call of the Admin API, as a method expression.
type method[Request, Response any] func(kaisov1.AdminServiceClient, context.Context, *Request, ...grpc.CallOption) (Response, error)

// call finds the controller through the agents and calls it. It tries again, for the time
// of --timeout, while nobody answers. The call itself may take longer by `work`.
func call[Request, Response any](ctx context.Context, flags *connect.Flags, work time.Duration,
	invoke method[Request, Response], request *Request,
) (none Response, _ error) {
	deadline := time.Now().Add(flags.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(work))
	defer cancel()
	for {
		controllers, err := findControllers(ctx, flags.Endpoints())
		for _, controller := range controllers {
			var response Response
			err = withConnection(controller, func(connection *grpc.ClientConn) (err error) {
				response, err = invoke(kaisov1.NewAdminServiceClient(connection), ctx, request)
				return err
			})
			if err == nil {
				return response, nil
			}
			reply := status.Convert(err)
			if reply.Code() != codes.Unavailable && reply.Code() != codes.DeadlineExceeded {
				return none, errors.New(reply.Message())
			}
			err = fmt.Errorf("the controller at %s is not available (%s): check kaiso-controller and etcd; agents serve keys without them",
				controller, reply.Message())
		}
		if ctx.Err() != nil || errors.Is(err, errNoEndpoint) || errors.Is(err, errNoController) || time.Until(deadline) < 2*retryEvery {
			return none, err
		}
		time.Sleep(retryEvery)
	}
}

var (
	errNoEndpoint   = errors.New("--endpoint is empty: give the HOST:PORT of an agent")
	errNoController = errors.New("knows no controller: set etcd.endpoints in its config and run kaiso-controller, or use `kaiso dev`")
)

// findControllers asks every agent, since one that is cut off from etcd names a former controller.
func findControllers(ctx context.Context, agents []string) (controllers []string, err error) {
	type answer struct {
		controllers []string
		err         error
	}
	ctx, cancel := context.WithTimeout(ctx, routesTimeout)
	defer cancel()
	answers := make(chan answer, len(agents))
	for _, agent := range agents {
		go func() {
			named, err := askAgent(ctx, agent)
			answers <- answer{named, err}
		}()
	}
	err = errNoEndpoint
	for range agents {
		next := <-answers
		controllers, err = append(controllers, next.controllers...), next.err
	}
	slices.Sort(controllers)
	return slices.Compact(controllers), err
}

func askAgent(ctx context.Context, agent string) ([]string, error) {
	var routes *kaisov1.GetRoutesResponse
	err := withConnection(agent, func(connection *grpc.ClientConn) (err error) {
		routes, err = kaisov1.NewRouteServiceClient(connection).GetRoutes(ctx, &kaisov1.GetRoutesRequest{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("no agent answers at %s (%s): start one with `kaiso dev`, or name one with --endpoint",
			agent, status.Convert(err).Message())
	}
	if len(routes.ControllerEndpoints) == 0 {
		return nil, fmt.Errorf("the agent at %s %w", agent, errNoController)
	}
	return routes.ControllerEndpoints, nil
}

func withConnection(address string, use func(*grpc.ClientConn) error) error {
	connection, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes)))
	if err != nil {
		return err
	}
	defer connection.Close()
	return use(connection)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
