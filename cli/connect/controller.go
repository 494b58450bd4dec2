package connect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// routesTimeout keeps one silent agent from using up the time of the others.
	routesTimeout = 2 * time.Second
	retryEvery    = 200 * time.Millisecond
)

// RPC is a call of a service, as a method expression.
type RPC[Client, Request, Response any] func(Client, context.Context, *Request, ...grpc.CallOption) (Response, error)

// CallController finds the controller through the agents and calls it. It tries again, for the time
// of --timeout, while nobody answers. The call itself may take longer by `work`.
func CallController[Client, Request, Response any](ctx context.Context, flags *Flags, work time.Duration,
	newClient func(grpc.ClientConnInterface) Client, invoke RPC[Client, Request, Response], request *Request,
) (none Response, _ error) {
	deadline := time.Now().Add(flags.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(work))
	defer cancel()
	tried := false
	for last := error(nil); ; time.Sleep(retryEvery) {
		controllers, err := findControllers(ctx, flags)
		if last != nil && len(controllers) == 0 && time.Since(deadline) >= work {
			return none, last // The deadline has cut this attempt short, which is not the agents' fault.
		}
		for _, controller := range controllers {
			var response Response
			err = WithConnection(flags, controller, func(connection *grpc.ClientConn) (err error) {
				response, err = invoke(newClient(connection), ctx, request)
				return err
			})
			if err == nil {
				return response, nil
			}
			cause, final := Explain(err)
			if code := status.Code(err); !tried && (code == codes.InvalidArgument || code == codes.FailedPrecondition || code == codes.PermissionDenied) {
				return none, RefusedError{errors.New(cause)}
			}
			if final {
				return none, errors.New(cause)
			}
			tried = true
			err = fmt.Errorf("the controller at %s is not available (%s): check kaiso-controller and etcd; agents serve keys without them",
				controller, cause)
		}
		if _, final := errors.AsType[finalError](err); final || ctx.Err() != nil || time.Until(deadline) < 2*retryEvery {
			return none, err
		}
		last = err
	}
}

// Explain says why a call failed, and whether another try would fail too.
func Explain(err error) (cause string, final bool) {
	reply := status.Convert(err)
	cause, final = signin.Explain(reply)
	return cause, final || reply.Code() != codes.Unavailable && reply.Code() != codes.DeadlineExceeded
}

// RefusedError is the controller's refusal of a call's first attempt, so the call changed nothing.
type RefusedError struct{ error }

// finalError is one that waiting would not mend.
type finalError struct{ error }

// findControllers asks every agent, since one that is cut off from etcd names a former controller.
func findControllers(ctx context.Context, flags *Flags) (controllers []string, err error) {
	type answer struct {
		controllers []string
		err         error
	}
	ctx, cancel := context.WithTimeout(ctx, routesTimeout)
	defer cancel()
	agents := flags.Endpoints()
	answers := make(chan answer, len(agents))
	for _, agent := range agents {
		go func() {
			named, err := askAgent(ctx, flags, agent)
			answers <- answer{named, err}
		}()
	}
	err = finalError{errors.New("--endpoint is empty: give the HOST:PORT of an agent")}
	for i := range agents {
		next := <-answers
		controllers = append(controllers, next.controllers...)
		// A refusal says more than another agent's silence.
		if _, final := errors.AsType[finalError](err); i == 0 || !final {
			err = next.err
		}
	}
	slices.Sort(controllers)
	return slices.Compact(controllers), err
}

// GetRoutes asks one agent.
func GetRoutes(ctx context.Context, flags *Flags, agent string) (routes *kaisov1.GetRoutesResponse, err error) {
	err = WithConnection(flags, agent, func(connection *grpc.ClientConn) (err error) {
		routes, err = kaisov1.NewRouteServiceClient(connection).GetRoutes(ctx, &kaisov1.GetRoutesRequest{})
		return err
	})
	return routes, err
}

func askAgent(ctx context.Context, flags *Flags, agent string) ([]string, error) {
	routes, err := GetRoutes(ctx, flags, agent)
	if err != nil {
		cause, final := Explain(err)
		if final && status.Code(err) != codes.Unimplemented {
			return nil, finalError{errors.New(cause)}
		}
		return nil, fmt.Errorf("no agent answers at %s (%s): start one with `kaiso dev`, or name one with --endpoint", agent, cause)
	}
	if len(routes.ControllerEndpoints) == 0 {
		return nil, finalError{fmt.Errorf(
			"the agent at %s knows no controller: set etcd.endpoints in its config and run kaiso-controller, or use `kaiso dev`", agent)}
	}
	return routes.ControllerEndpoints, nil
}

// WithConnection dials an agent or a controller, for the time of one use.
func WithConnection(flags *Flags, address string, use func(*grpc.ClientConn) error) error {
	connection, err := flags.Dial(address)
	if err != nil {
		return err
	}
	defer connection.Close()
	return use(connection)
}
