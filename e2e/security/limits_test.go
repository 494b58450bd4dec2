package security

import (
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestLimitsOfGrantsAndOfTheLog(t *testing.T) {
	t.Parallel()
	c, _ := startWithOrders(t)
	var writes []clientv3.Op
	for i := range 4096 {
		principal := &kaisov1.Principal{Name: fmt.Sprint("cert:", i), Levels: access.Grants{1000: access.Read}}
		for id := uint64(1000); i == 0 && id < 1256; id++ {
			principal.Levels[id] = access.Read
		}
		writes = append(writes, etcdschema.Principals.Key(principal.Name).Put(principal))
	}
	rig.Must(t, errorOf(etcdschema.Commit(t.Context(), c.Etcd.Client, nil, writes...)))
	rig.Eventually(t, "the controller to see them", func() error {
		listed, err := c.Access().ListGrants(t.Context(), &kaisov1.ListGrantsRequest{})
		if len(listed.GetGrants()) == 0 {
			return fmt.Errorf("it lists none (%w)", err)
		}
		return nil
	})
	for principal, words := range map[string]string{"cert:0": "limit of 256", "cert:new": "limit of 4096", "cert:a/b": "not a name"} {
		request := &kaisov1.GrantRequest{Principal: principal, Level: access.Read, Scope: &kaisov1.GrantRequest_Cluster{Cluster: true}}
		requireWords(t, fmt.Sprint(errorOf(c.Access().Grant(t.Context(), request))), words)
	}

	stranger := kaisov1.NewRouteServiceClient(rig.Dial(t, c.Agents[0].Endpoint, c.Login("")))
	rig.Eventually(t, "the log to skip refusals", func() error {
		for range 100 {
			_, _ = stranger.GetRoutes(t.Context(), &kaisov1.GetRoutesRequest{})
		}
		if log := c.Agents[0].Log(); !strings.Contains(log, "unlogged=") {
			return fmt.Errorf("it has all %d", strings.Count(log, "refused a call"))
		}
		return nil
	})
}
