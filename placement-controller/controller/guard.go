package controller

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// needs lists the RPCs that are not just for the cluster's admins. A keyspace's admin has none that
// spends the cluster's resources, as Apply does with a quota, or SplitShard with shards.
var needs = map[string]access.Need{
	kaisov1.AdminService_GetStatus_FullMethodName:        access.SomeGrant,
	kaisov1.AdminService_DeleteKeyspace_FullMethodName:   access.SomeAdmin,
	kaisov1.AdminService_UndeleteKeyspace_FullMethodName: access.SomeAdmin,
	kaisov1.AdminService_SwapKeyspaces_FullMethodName:    access.SomeAdmin,
	kaisov1.AccessService_Grant_FullMethodName:           access.SomeAdmin,
	kaisov1.AccessService_Revoke_FullMethodName:          access.SomeAdmin,
	kaisov1.AccessService_ListGrants_FullMethodName:      access.SomeAdmin,
}

// knownGrants is a term's table, until its records next change.
type knownGrants struct {
	table    *access.Table
	outdated <-chan struct{}
}

func (c *controller) grantTable() *access.Table { return c.leading.Load().grantTable() }

// grantTable is nil of no term.
func (t *term) grantTable() *access.Table {
	if t == nil {
		return nil
	}
	if known := t.grants.Load(); known != nil {
		select {
		case <-known.outdated:
		default:
			return known.table
		}
	}
	snapshot, changed := t.mirror.Snapshot()
	table := access.NewTable(etcdschema.SortedPrincipals(snapshot))
	t.grants.Store(&knownGrants{table, changed})
	return table
}

// authorize keeps the Admin API's calls to the caller's keyspaces. AccessService does that for itself.
func authorize(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	caller := access.CallerOf(ctx)
	grants, refusal := caller.Grants()
	if refusal != nil {
		return nil, apierror.ToStatus(refusal)
	}
	if request, has := request.(interface{ GetKeyspaceId() uint64 }); has && !grants.Allow(request.GetKeyspaceId(), access.Admin) {
		return nil, status.Errorf(codes.PermissionDenied, "%s lacks admin access to the keyspace with the ID %d", caller, request.GetKeyspaceId())
	}
	// Whoever may choose a name could take the one that another tenant's clients call.
	if request, is := request.(*kaisov1.UndeleteKeyspaceRequest); is && request.Name != "" && !grants.Allow(access.Cluster, access.Admin) {
		return nil, apierror.ToStatus(caller.Denied(access.Admin, ""))
	}
	response, err := handler(ctx, request)
	if whole, is := response.(*kaisov1.GetStatusResponse); is && err == nil && !grants.Allow(access.Cluster, access.Read) {
		response = tenantStatus(whole, grants)
	}
	return response, err
}

// tenantStatus copies what may be seen, so that a new field is hidden until it is added here.
func tenantStatus(whole *kaisov1.GetStatusResponse, grants access.Grants) *kaisov1.GetStatusResponse {
	part := &kaisov1.GetStatusResponse{
		ClusterId: whole.ClusterId, FeatureLevel: whole.FeatureLevel,
		Keyspaces: slices.DeleteFunc(slices.Clone(whole.Keyspaces), func(k *kaisov1.KeyspaceRecord) bool { return !grants.Allow(k.Id, access.Read) }),
		Shards:    slices.DeleteFunc(slices.Clone(whole.Shards), func(s *kaisov1.ShardStatus) bool { return !grants.Allow(s.KeyspaceId, access.Read) }),
	}
	for _, status := range whole.Nodes {
		node := status.GetNode()
		part.Nodes = append(part.Nodes, &kaisov1.NodeStatus{
			Node:  &kaisov1.NodeRecord{NodeId: node.GetNodeId(), Name: node.GetName(), Endpoint: node.GetEndpoint(), Zone: node.GetZone()},
			State: status.State,
		})
	}
	return part
}

// isAction leaves out polls, and gRPC's own services.
func isAction(method string) bool {
	return strings.HasPrefix(method, "/kaiso.") && method != kaisov1.AdminService_GetStatus_FullMethodName
}
