package api

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Needs is for the server's access.Guard. An RPC that is not listed is for the cluster's admins.
var Needs = map[string]access.Need{
	"/" + kaisov1.PeerService_ServiceDesc.ServiceName + "/": access.Node,

	kaisov1.RouteService_GetRoutes_FullMethodName:      access.SomeGrant,
	kaisov1.KeyValueService_Pack_FullMethodName:        access.SomeGrant,
	kaisov1.KeyValueService_Get_FullMethodName:         access.SomeGrant,
	kaisov1.KeyValueService_MultiGet_FullMethodName:    access.SomeGrant,
	kaisov1.KeyValueService_Scan_FullMethodName:        access.SomeGrant,
	kaisov1.KeyValueService_Put_FullMethodName:         access.SomeGrant,
	kaisov1.KeyValueService_Delete_FullMethodName:      access.SomeGrant,
	kaisov1.KeyValueService_Increment_FullMethodName:   access.SomeGrant,
	kaisov1.KeyValueService_Touch_FullMethodName:       access.SomeGrant,
	kaisov1.KeyValueService_Batch_FullMethodName:       access.SomeGrant,
	kaisov1.KeyValueService_DeleteRange_FullMethodName: access.SomeGrant,
	kaisov1.KeyValueService_Ingest_FullMethodName:      access.SomeGrant,

	kaisov1.BackupService_GetDocument_FullMethodName: access.SomeGrant,
	kaisov1.BackupService_ReadShard_FullMethodName:   access.SomeGrant,
}

// IsAction is for the guard too: what only the cluster's admins may call is logged, but for polls.
func IsAction(method string) bool {
	_, forClients := Needs[method]
	return !forClients && strings.HasPrefix(method, "/kaiso.") && method != kaisov1.DeviceService_ListDevices_FullMethodName
}

type routedRequest interface {
	proto.Message
	GetKeyspace() string
	GetRoute() *kaisov1.Route
}

// authorize checks one call of a pack. A kind that requestIn does not list is for the cluster's admins.
func (s *service) authorize(caller *access.Caller, call *kaisov1.Call) *kaisov1.Error {
	if caller == nil || call.Request == nil {
		return nil
	}
	request, _ := requestIn(call)
	if request == nil {
		if grants, _ := caller.Grants(); grants.Allow(access.Cluster, access.Admin) {
			return nil
		}
		return caller.Denied(access.Admin, "")
	}
	return s.authorizeRouted(caller, request)
}

func (s *service) authorizeUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	var refusal *kaisov1.Error
	caller := access.CallerOf(ctx)
	switch request := request.(type) {
	case routedRequest:
		refusal = s.authorizeRouted(caller, request)
	case *kaisov1.GetRoutesRequest:
		if request.Keyspace != "" {
			_, refusal = s.findAllowed(caller, access.Read, request.Keyspace, nil)
		}
	}
	if refusal != nil {
		return nil, apierror.ToStatus(refusal)
	}
	return handler(ctx, request)
}

// authorizeRouted gives a request without a route one that names just the keyspace that was checked,
// since by the time that the request is served, its name may be another's.
func (s *service) authorizeRouted(caller *access.Caller, request routedRequest) *kaisov1.Error {
	level := access.Write
	switch request.(type) {
	case *kaisov1.GetRequest, *kaisov1.MultiGetRequest, *kaisov1.ScanRequest:
		level = access.Read
	}
	id, refusal := s.findAllowed(caller, level, request.GetKeyspace(), request.GetRoute())
	if id != access.Cluster && request.GetRoute() == nil {
		fields, route := request.ProtoReflect(), &kaisov1.Route{KeyspaceId: id}
		fields.Set(fields.Descriptor().Fields().ByName("route"), protoreflect.ValueOfMessage(route.ProtoReflect()))
	}
	return refusal
}

// findAllowed returns the ID of the keyspace that the caller may use, or access.Cluster if it may use any.
func (s *service) findAllowed(caller *access.Caller, level kaisov1.AccessLevel, name string, route *kaisov1.Route) (uint64, *kaisov1.Error) {
	grants, refusal := caller.Grants()
	if refusal != nil || grants.Allow(route.GetKeyspaceId(), level) {
		return route.GetKeyspaceId(), refusal
	}
	keyspace, refusal := s.shards.Keyspace(name, route)
	grants, _ = caller.Grants() // A swap changes them before the names, so these are no older than the keyspace.
	switch {
	case refusal.GetCode() == kaisov1.ErrorCode_ERROR_CODE_UNKNOWN_KEYSPACE:
		// The usual message lists the other tenants' keyspaces.
		return 0, apierror.New(refusal.Code, "no keyspace is named %.64q: use a known one, or ask an admin to create it", cmp.Or(name, routing.DefaultKeyspace))
	case refusal != nil:
		return 0, refusal
	case grants.Allow(keyspace.Routes.Id, level):
		return keyspace.Routes.Id, nil
	case name == "" && route != nil:
		// Or counting through the IDs would list every tenant's names.
		return 0, apierror.New(kaisov1.ErrorCode_ERROR_CODE_PERMISSION_DENIED, "%s lacks %s access to the keyspace with the ID %d", caller, access.Word(level), route.KeyspaceId)
	}
	return 0, caller.Denied(level, keyspace.Routes.Name)
}
