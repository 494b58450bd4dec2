package rig

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/loopback"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	retryEvery      = 50 * time.Millisecond
	maxMessageBytes = 40 << 20
)

// Controller is a kaiso-controller.
type Controller struct {
	*Process
	Endpoint string

	connection *grpc.ClientConn
}

func (c *Cluster) addController() {
	endpoint := loopback.Reserve(c.t)
	name := fmt.Sprintf("controller-%d", len(c.Controllers)+1)
	flags := append([]string{"--etcd", c.Etcd.Endpoint, "--listen", endpoint}, c.options.ControllerFlags...)
	if c.options.Secure {
		files := c.issue(certs.Controller, name)
		flags = append(flags, "--ca", files.CA, "--client-ca", files.ClientCA, "--cert", files.Cert, "--key-file", files.Key)
	}
	process := c.newProcess(name, func() *exec.Cmd { return exec.Command(Program(c.t, "kaiso-controller"), flags...) })
	c.Controllers = append(c.Controllers, &Controller{process, endpoint, Dial(c.t, endpoint, c.Login(adminName))})
}

// Dial returns a connection to an agent or a controller.
func Dial(t *testing.T, endpoint string, login signin.Login) *grpc.ClientConn {
	t.Helper()
	options, err := login.DialOptions()
	Must(t, err)
	connection, err := grpc.NewClient("passthrough:///"+endpoint, append(options, grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: retryEvery, Multiplier: 1, MaxDelay: retryEvery}, MinConnectTimeout: Patience,
		}))...)
	Must(t, err)
	t.Cleanup(func() { connection.Close() })
	return connection
}

// Admin returns a client whose calls go to the elected controller, and wait for there to be one.
func (c *Cluster) Admin() kaisov1.AdminServiceClient {
	return kaisov1.NewAdminServiceClient(elected{c.Controllers[0].connection, c.Controllers})
}

// Access is like Admin, for tokens and grants.
func (c *Cluster) Access() kaisov1.AccessServiceClient {
	return kaisov1.NewAccessServiceClient(elected{c.Controllers[0].connection, c.Controllers})
}

// elected tries a unary call on each controller in turn.
type elected struct {
	grpc.ClientConnInterface
	controllers []*Controller
}

func (e elected) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	err := status.Error(codes.Unavailable, "every controller is paused")
	for ; ctx.Err() == nil; time.Sleep(retryEvery) {
		for _, controller := range e.controllers {
			if controller.paused {
				continue
			}
			if err = controller.connection.Invoke(ctx, method, request, response, options...); status.Code(err) != codes.Unavailable {
				return err
			}
		}
	}
	return err
}

// Apply applies one resource, as in Apply("Keyspace", "orders", "replicas: 3").
func (c *Cluster) Apply(kind, name, spec string) *kaisov1.ApplyResponse {
	c.t.Helper()
	document := fmt.Sprintf("apiVersion: kaiso.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
	resources, err := resource.Read(name, strings.NewReader(document))
	Must(c.t, err)
	response, err := c.Admin().Apply(c.t.Context(), &kaisov1.ApplyRequest{Resources: resources})
	Must(c.t, err)
	return response
}
