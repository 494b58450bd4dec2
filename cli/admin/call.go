package admin

import (
	"context"
	"time"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// method is a call of the Admin API.
type method[Request, Response any] = connect.RPC[kaisov1.AdminServiceClient, Request, Response]

func call[Request, Response any](ctx context.Context, flags *connect.Flags, work time.Duration,
	invoke method[Request, Response], request *Request,
) (Response, error) {
	return connect.CallController(ctx, flags, work, kaisov1.NewAdminServiceClient, invoke, request)
}

func callAccess[Request, Response any](ctx context.Context, flags *connect.Flags,
	invoke connect.RPC[kaisov1.AccessServiceClient, Request, Response], request *Request,
) (Response, error) {
	return connect.CallController(ctx, flags, 0, kaisov1.NewAccessServiceClient, invoke, request)
}
