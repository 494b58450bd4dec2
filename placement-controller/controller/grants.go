package controller

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// These keep every agent's copy within one record of its own.
const maxPrincipals, maxGrantsEach = 4096, 256

// maxTenantGrants is the most that a keyspace's own admin may give there, so that it cannot use up the principals.
const maxTenantGrants = 256

func (c *controller) CreateToken(ctx context.Context, request *kaisov1.CreateTokenRequest) (*kaisov1.CreateTokenResponse, error) {
	if len(request.TokenSha256) != sha256.Size {
		return nil, status.Errorf(codes.InvalidArgument, "token_sha256 has %d bytes: give the %d of a SHA-256 hash", len(request.TokenSha256), sha256.Size)
	}
	warnings, err := c.editPrincipal(ctx, access.TokenKind+request.Name, func(e principalEdit) error {
		for _, other := range etcdschema.Principals.In(e.records) {
			if sameToken := bytes.Equal(other.TokenSha256, request.TokenSha256); sameToken != (other.Name == e.Name) {
				return status.Errorf(codes.AlreadyExists, "%s exists: make a new token under another name, or revoke that one first", other.Name)
			}
		}
		e.TokenSha256 = request.TokenSha256
		return nil
	})
	return &kaisov1.CreateTokenResponse{Warnings: warnings}, err
}

func (c *controller) Grant(ctx context.Context, request *kaisov1.GrantRequest) (*kaisov1.GrantResponse, error) {
	if request.Level < access.Read || request.Level > access.Admin || request.GetKeyspace() == "" && !request.GetCluster() {
		return nil, status.Error(codes.InvalidArgument, "a grant needs a level of read, write or admin, and a keyspace or the cluster")
	}
	warnings, err := c.editPrincipal(ctx, request.Principal, func(e principalEdit) error {
		id := access.Cluster
		if !request.GetCluster() {
			id = e.cluster.Keyspace(request.GetKeyspace()).GetId()
		}
		switch {
		case !e.callersGrants.Allow(id, access.Admin):
			return apierror.ToStatus(access.CallerOf(ctx).Denied(access.Admin, request.GetKeyspace()))
		case id == access.Cluster && !request.GetCluster():
			return status.Errorf(codes.NotFound, "no keyspace has the name %.64q: create it first, with `kaiso apply`", request.GetKeyspace())
		case strings.HasPrefix(e.Name, access.TokenKind) && e.TokenSha256 == nil:
			return status.Errorf(codes.NotFound, "there is no %s: make it with `kaiso token create`", e.Name)
		case e.Levels[id] == access.None && !e.callersGrants.Allow(access.Cluster, access.Admin) && e.grantsOn(id) >= maxTenantGrants:
			return status.Errorf(codes.FailedPrecondition, "the keyspace has the limit of %d grants: revoke some, or ask an admin of the cluster", maxTenantGrants)
		}
		if e.Levels[id] = request.Level; len(e.Levels) > maxGrantsEach {
			return status.Errorf(codes.FailedPrecondition, "%s has the limit of %d grants: revoke some, or give it one on the cluster", e.Name, maxGrantsEach)
		}
		return nil
	})
	return &kaisov1.GrantResponse{Warnings: warnings}, err
}

func (c *controller) Revoke(ctx context.Context, request *kaisov1.RevokeRequest) (response *kaisov1.RevokeResponse, err error) {
	if request.GetKeyspace() == "" && !request.GetCluster() && !request.GetAll() {
		return nil, status.Error(codes.InvalidArgument, "say what to revoke: the grant on a keyspace, that on the cluster, or all")
	}
	response = &kaisov1.RevokeResponse{}
	response.Warnings, err = c.editPrincipal(ctx, request.Principal, func(e principalEdit) error {
		var ids []uint64
		for id, record := range e.cluster.Keyspaces {
			if record.Keyspace.GetName() == request.GetKeyspace() && !record.Purged && e.callersGrants.Allow(id, access.Admin) {
				ids = append(ids, id)
			}
		}
		if len(ids) == 0 && !e.callersGrants.Allow(access.Cluster, access.Admin) {
			return apierror.ToStatus(access.CallerOf(ctx).Denied(access.Admin, request.GetKeyspace()))
		}
		before := proto.Size(e.Principal)
		maps.DeleteFunc(e.Levels, func(id uint64, _ kaisov1.AccessLevel) bool {
			return request.GetAll() || request.GetCluster() && id == access.Cluster || slices.Contains(ids, id)
		})
		if request.GetAll() {
			e.TokenSha256 = nil
		}
		response.Existed = proto.Size(e.Principal) < before
		return nil
	})
	return response, err
}

func (c *controller) ListGrants(ctx context.Context, _ *kaisov1.ListGrantsRequest) (*kaisov1.ListGrantsResponse, error) {
	return asLeader(ctx, c, func(ctx context.Context, t *term) (*kaisov1.ListGrantsResponse, error) {
		callers, _ := access.CallerOf(ctx).Grants() // One that was revoked just now sees nothing.
		snapshot, _ := t.mirror.Snapshot()
		response, cluster := &kaisov1.ListGrantsResponse{}, t.clusterIn(snapshot)
		for _, principal := range etcdschema.SortedPrincipals(snapshot) {
			levels := standing(principal, cluster)
			if len(levels) == 0 && principal.TokenSha256 != nil {
				levels[access.Cluster] = access.None
			}
			for _, id := range slices.Sorted(maps.Keys(levels)) {
				if record := cluster.Keyspaces[id]; callers.Allow(id, access.Admin) {
					response.Grants = append(response.Grants, &kaisov1.ListedGrant{
						Principal: principal.Name, Level: levels[id],
						Keyspace: record.GetKeyspace().GetName(), KeyspaceId: id, Deleted: record.GetPurgeAt() != nil,
					})
				}
			}
		}
		return response, nil
	})
}

// standing copies a principal's levels, less those on purged keyspaces.
func standing(principal *kaisov1.Principal, cluster plan.Cluster) access.Grants {
	levels := access.Grants{}
	for id, level := range principal.GetLevels() {
		if !cluster.Keyspaces[id].GetPurged() {
			levels[id] = level
		}
	}
	return levels
}

// principalEdit is a record to change, which is blank if it is new, and all that the change may depend on.
type principalEdit struct {
	*kaisov1.Principal
	records       etcdschema.Snapshot
	cluster       plan.Cluster
	callersGrants access.Grants
}

func (e principalEdit) grantsOn(keyspaceID uint64) (count int) {
	for _, principal := range etcdschema.Principals.In(e.records) {
		if principal.Levels[keyspaceID] != access.None {
			count++
		}
	}
	return count
}

// lapsed finds a principal that has nothing left but grants on purged keyspaces.
func lapsed(s etcdschema.Snapshot, cluster plan.Cluster) (name string, found bool) {
	for _, principal := range etcdschema.SortedPrincipals(s) {
		if principal.TokenSha256 == nil && len(standing(principal, cluster)) == 0 {
			return principal.Name, true
		}
	}
	return "", false
}

// editPrincipal stores an edit, and warns of where it is not in force.
func (c *controller) editPrincipal(ctx context.Context, name string, edit func(principalEdit) error) (warnings []string, err error) {
	if err := access.CheckPrincipal(name); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	_, err = asLeader(ctx, c, func(ctx context.Context, t *term) (*struct{}, error) {
		if err := t.decide(ctx, t.edited(access.CallerOf(ctx), name, edit)); err != nil {
			return nil, err
		}
		var last plan.Cluster
		last, warnings = t.awaitAssignment(ctx)
		for _, node := range last.SortedNodes() {
			if !node.Live {
				warnings = append(warnings, fmt.Sprintf("node %s is down; if it is only cut off from etcd, it serves by its old grants until it is back", node.Name))
			}
		}
		if c.Keyring == nil {
			warnings = append(warnings, "the cluster has no TLS, so grants are stored but not enforced")
		}
		return nil, nil
	})
	return warnings, err
}

func (t *term) edited(caller *access.Caller, name string, edit func(principalEdit) error) decision {
	return func(s etcdschema.Snapshot) ([]clientv3.Op, error) {
		key, cluster := etcdschema.Principals.Key(name), t.clusterIn(s)
		stored := key.In(s)
		next := &kaisov1.Principal{Name: name, TokenSha256: stored.GetTokenSha256(), Levels: standing(stored, cluster)}
		callers, _ := caller.Grants() // One that was revoked while it waited has none.
		switch err := edit(principalEdit{next, s, cluster, callers}); {
		case err != nil:
			return nil, err
		case cluster.Record == nil:
			return nil, status.Error(codes.Unavailable, "the cluster is not created yet")
		}
		writes := []clientv3.Op{key.Put(next)}
		switch empty := len(next.Levels) == 0 && next.TokenSha256 == nil; {
		case proto.Equal(next, stored) || empty && stored == nil:
			return nil, nil
		case empty:
			writes[0] = key.Delete()
		case stored == nil && len(etcdschema.Principals.In(s)) >= maxPrincipals:
			spare, found := lapsed(s, cluster)
			if !found {
				return nil, status.Errorf(codes.FailedPrecondition, "the cluster has the limit of %d tokens and certificate names: revoke some", maxPrincipals)
			}
			writes = append(writes, etcdschema.Principals.Key(spare).Delete())
		}
		return append(writesOf(plan.Touch(cluster).Sealed(cluster)), writes...), nil
	}
}
