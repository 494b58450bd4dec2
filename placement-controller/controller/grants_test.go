package controller

import (
	"fmt"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestGrantsOnAPurgedKeyspaceUseUpNoPrincipals(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Start(t)
	c := start(t, etcd, 0)
	c.awaitStatus(t, etcd, "")
	var writes []clientv3.Op
	for i := range maxPrincipals {
		name := fmt.Sprint("cert:", i)
		writes = append(writes, etcdschema.Principals.Key(name).Put(&kaisov1.Principal{Name: name, Levels: access.Grants{7: access.Read}}))
		if len(writes) == 64 {
			etcd.Write(writes...)
			writes = nil
		}
	}
	grant := func(name string) error {
		_, err := c.access.Grant(t.Context(), &kaisov1.GrantRequest{Principal: name, Level: access.Read, Scope: &kaisov1.GrantRequest_Cluster{Cluster: true}})
		return err
	}
	// A grant returns once the controller has seen its write, and so all earlier ones.
	etcd.Await("a first grant", func(etcdschema.Snapshot) bool { return grant("cert:0") == nil })
	if err := grant("cert:new"); status.Code(err) != codes.FailedPrecondition {
		t.Fatalf("a principal past the limit: %v", err)
	}
	etcd.Write(etcdschema.Keyspaces.ID(7).Put(&kaisov1.KeyspaceRecord{Id: 7, Purged: true}))
	last := etcd.Await("room for a principal", func(s etcdschema.Snapshot) bool {
		return grant("cert:new") == nil && etcdschema.Principals.Key("cert:new").In(s) != nil
	})
	if count := len(etcdschema.Principals.In(last)); count != maxPrincipals || etcdschema.Principals.Key("cert:0").In(last) == nil {
		t.Errorf("%d principals are left, or one that had a grant is gone", count)
	}
}
