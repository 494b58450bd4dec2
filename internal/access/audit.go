package access

import (
	"context"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"kaiso.dev/kaiso/internal/signin"
)

const maxAuditedBytes = 16 << 10

// audit logs each admin action that was admitted, with who asked for it and how it ended.
func (g *Guard) audit(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !g.IsAction(info.FullMethod) {
		return handler(ctx, request)
	}
	described := describe(request.(proto.Message))
	response, err := handler(ctx, request)
	outcome := status.Convert(err)
	fields := []any{
		"who", CallerOf(ctx).String(), "from", From(ctx), "action", path.Base(info.FullMethod),
		"request", described, "outcome", outcome.Code().String(),
	}
	if err != nil {
		redacted := outcome.Proto()
		redacted.Message = signin.Redact(redacted.Message)
		fields, err = append(fields, "cause", redacted.Message), status.ErrorProto(redacted)
	}
	g.Log.InfoContext(ctx, "admin action", fields...)
	return response, err
}

// describe leaves a request's own bytes fields out: they are users' keys and tokens' hashes.
func describe(request proto.Message) string {
	fields := proto.Clone(request).ProtoReflect()
	fields.Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if field.Kind() == protoreflect.BytesKind {
			fields.Clear(field)
		}
		return true
	})
	text := signin.Redact(protojson.MarshalOptions{}.Format(fields.Interface()))
	return text[:min(len(text), maxAuditedBytes)]
}
