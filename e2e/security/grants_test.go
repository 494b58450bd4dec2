package security

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var key = []byte("key")

// startWithOrders returns a cluster of one agent, and the ID of its keyspace "orders".
func startWithOrders(t *testing.T) (*rig.Cluster, uint64) {
	c := rig.Start(t, rig.Options{Agents: 1, Secure: true, AgentConfig: "log: {level: debug}"})
	return c, createKeyspace(c, "orders")
}

func createKeyspace(c *rig.Cluster, name string) uint64 {
	c.Apply("Keyspace", name, "")
	return c.AwaitShards(name, 1)[0].KeyspaceId
}

func granted(c *rig.Cluster, name string, level kaisov1.AccessLevel, keyspace string) signin.Login {
	login := c.NewToken(name)
	c.Grant(access.TokenKind+name, level, keyspace)
	return login
}

func put(ctx context.Context, keyspace *kaiso.Keyspace) error {
	_, err := keyspace.Put(ctx, key, []byte("value"))
	return err
}

func get(ctx context.Context, keyspace *kaiso.Keyspace) error {
	_, err := keyspace.Get(ctx, key)
	return err
}

func errorOf[T any](_ T, err error) error { return err }

// requireRefused wants an SDK error that came with no retry, changed nothing, and has some words.
func requireRefused(t *testing.T, err, cause error, words ...string) {
	t.Helper()
	if !errors.Is(err, cause) || errors.Is(err, kaiso.ErrMayHaveApplied) || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want %v", err, cause)
	}
	requireWords(t, err.Error(), words...)
}

func requireWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in: %s", word, text)
		}
	}
}

func requireCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

// revokeAll returns once every node has put it in force.
func revokeAll(t *testing.T, c *rig.Cluster, principal string) {
	rig.Eventually(t, "the revocation", func() error {
		response, err := c.Access().Revoke(t.Context(), &kaisov1.RevokeRequest{Principal: principal, Scope: &kaisov1.RevokeRequest_All{All: true}})
		if err == nil && len(response.Warnings) > 0 {
			err = errors.New(response.Warnings[0])
		}
		return err
	})
}

func TestGrantsReachOpenStreamsAndOutliveEtcd(t *testing.T) {
	t.Parallel()
	c, _ := startWithOrders(t)
	ctx := t.Context()
	rig.Issue(t, c.Certs, certs.Client, "alice")
	c.Grant("cert:alice", access.Write, "orders")
	kept, revoked := granted(c, "kept", access.Write, "orders"), granted(c, "revoked", access.Write, "orders")
	alice, doomed := c.Client(c.Login("alice")).Keyspace("orders"), c.Client(revoked).Keyspace("orders")
	rig.Must(t, errors.Join(put(ctx, alice), put(ctx, doomed)))

	c.Grant("cert:alice", access.Read, "orders")
	requireRefused(t, put(ctx, alice), kaiso.ErrPermissionDenied, "cert:alice", "write", `"orders"`)
	revokeAll(t, c, "token:revoked")
	requireRefused(t, put(ctx, doomed), kaiso.ErrUnauthenticated, "revoked")
	// A new token of the name has neither the old secret nor its grants.
	requireRefused(t, get(ctx, c.Client(c.NewToken("revoked")).Keyspace("orders")), kaiso.ErrPermissionDenied, "no grant")
	// The token decides, even beside an admin's certificate.
	both := c.Login("admin")
	both.Token = revoked.Token
	requireRefused(t, get(ctx, c.Client(both).Keyspace("orders")), kaiso.ErrUnauthenticated)

	c.Controllers[0].Kill()
	c.Etcd.Stop()
	for range 2 {
		rig.Must(t, errors.Join(put(ctx, c.Client(kept).Keyspace("orders")), get(ctx, alice)))
		requireRefused(t, put(ctx, alice), kaiso.ErrPermissionDenied)
		requireRefused(t, get(ctx, doomed), kaiso.ErrUnauthenticated)
		c.Agents[0].Kill()
		c.Agents[0].Start()
	}
}

func TestAGrantCannotBeDodged(t *testing.T) {
	t.Parallel()
	c, orders := startWithOrders(t)
	ctx, mine := t.Context(), createKeyspace(c, "mine")
	login, admin := granted(c, "tenant", access.Write, "mine"), c.Keyspace("orders")
	for _, name := range []string{"a", "b", "key"} {
		rig.Must(t, errorOf(admin.Put(ctx, []byte(name), []byte("secret"))))
	}
	direct, client := kaisov1.NewKeyValueServiceClient(rig.Dial(t, c.Agents[0].Endpoint, login)), c.Client(login)
	rig.Must(t, put(ctx, client.Keyspace("mine")))
	rig.Must(t, errorOf(direct.Put(ctx, &kaisov1.PutRequest{Keyspace: "mine", Key: key})))

	ordersShard := c.Shards("orders")[0].ShardId
	for request, code := range map[*kaisov1.GetRequest]codes.Code{
		{Route: &kaisov1.Route{KeyspaceId: orders, ShardId: ordersShard}}:                   codes.PermissionDenied,
		{Keyspace: "mine", Route: &kaisov1.Route{KeyspaceId: orders, ShardId: ordersShard}}: codes.Unavailable,
		{Keyspace: "orders", Route: &kaisov1.Route{KeyspaceId: mine}}:                       codes.Unavailable,
		{Route: &kaisov1.Route{KeyspaceId: mine, ShardId: ordersShard}}:                     codes.Unavailable,
		{Keyspace: "orders", Route: &kaisov1.Route{}}:                                       codes.Unavailable,
	} {
		request.Key = key
		refusal := errorOf(direct.Get(ctx, request))
		if requireCode(t, refusal, code); request.Keyspace != "orders" && strings.Contains(refusal.Error(), "orders") {
			t.Errorf("a tenant learns another's keyspace from its ID: %v", refusal)
		}
	}
	smuggled := &kaisov1.Write{Kind: &kaisov1.Write_Put{Put: &kaisov1.PutRequest{Keyspace: "orders", Key: key}}}
	requireCode(t, errorOf(direct.Batch(ctx, &kaisov1.BatchRequest{Keyspace: "mine", Writes: []*kaisov1.Write{smuggled}})), codes.InvalidArgument)

	page, err := kaisov1.NewKeyValueServiceClient(c.Agents[0].Dial()).Scan(ctx, &kaisov1.ScanRequest{Keyspace: "orders", Limit: 1})
	rig.Must(t, err)
	requireCode(t, errorOf(direct.Scan(ctx, &kaisov1.ScanRequest{Keyspace: "orders", ResumeToken: page.Resume.Token})), codes.PermissionDenied)
	requireCode(t, errorOf(direct.Scan(ctx, &kaisov1.ScanRequest{Keyspace: "mine", ResumeToken: page.Resume.Token})), codes.InvalidArgument)

	unknown := get(ctx, client.Keyspace("unknown"))
	if requireRefused(t, unknown, kaiso.ErrUnknownKeyspace); strings.Contains(unknown.Error(), "orders") {
		t.Errorf("a tenant learns of another's keyspace: %v", unknown)
	}

	rig.Must(t, errorOf(c.Admin().DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: mine, Grace: durationpb.New(0)})))
	c.Apply("Keyspace", "mine", "")
	rig.Must(t, put(ctx, c.Keyspace("mine")))
	requireRefused(t, get(ctx, client.Keyspace("mine")), kaiso.ErrPermissionDenied)
	requireCode(t, errorOf(direct.Get(ctx, &kaisov1.GetRequest{Keyspace: "mine", Key: key})), codes.PermissionDenied)
	c.Grant("token:tenant", access.Read, "mine")
	rig.Must(t, get(ctx, client.Keyspace("mine")))
}

func TestAKeyspacesAdminAndTheLog(t *testing.T) {
	t.Parallel()
	c, orders := startWithOrders(t)
	ctx, mine := t.Context(), createKeyspace(c, "mine")
	login, rival := granted(c, "tenant", access.Admin, "mine"), granted(c, "rival", access.Read, "orders")
	connection := rig.Dial(t, c.Controllers[0].Endpoint, login)
	admin, grants := kaisov1.NewAdminServiceClient(connection), kaisov1.NewAccessServiceClient(connection)

	grant := &kaisov1.GrantRequest{Principal: "cert:bob", Level: access.Write, Scope: &kaisov1.GrantRequest_Keyspace{Keyspace: "mine"}}
	rig.Must(t, errorOf(grants.Grant(ctx, grant)))
	listed, err := grants.ListGrants(ctx, &kaisov1.ListGrantsRequest{})
	rig.Must(t, err)
	seen, err := admin.GetStatus(ctx, &kaisov1.GetStatusRequest{})
	rig.Must(t, err)
	shown := fmt.Sprint(listed, seen)
	if requireWords(t, shown, "cert:bob", "mine", "agent-1"); regexp.MustCompile("rival|orders|" + c.Agents[0].Fast).MatchString(shown) {
		t.Errorf("a tenant sees too much: %s", shown)
	}
	rig.Must(t, errorOf(admin.DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: mine})))
	for _, err := range []error{
		errorOf(grants.Grant(ctx, &kaisov1.GrantRequest{Principal: "token:tenant", Level: access.Read, Scope: &kaisov1.GrantRequest_Cluster{Cluster: true}})),
		errorOf(grants.Grant(ctx, &kaisov1.GrantRequest{Principal: "token:tenant", Level: access.Read, Scope: &kaisov1.GrantRequest_Keyspace{Keyspace: "absent"}})),
		errorOf(grants.Revoke(ctx, &kaisov1.RevokeRequest{Principal: "token:rival", Scope: &kaisov1.RevokeRequest_All{All: true}})),
		errorOf(grants.Revoke(ctx, &kaisov1.RevokeRequest{Principal: "token:rival", Scope: &kaisov1.RevokeRequest_Cluster{Cluster: true}})),
		errorOf(admin.DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: orders})),
		errorOf(admin.UndeleteKeyspace(ctx, &kaisov1.UndeleteKeyspaceRequest{KeyspaceId: mine, Name: "payments"})),
		errorOf(admin.DrainNode(ctx, &kaisov1.DrainNodeRequest{NodeId: c.Agents[0].ID})),
	} {
		requireCode(t, err, codes.PermissionDenied)
	}
	rig.Must(t, errorOf(admin.UndeleteKeyspace(ctx, &kaisov1.UndeleteKeyspaceRequest{KeyspaceId: mine})))
	requireCode(t, errorOf(c.Access().CreateToken(ctx, &kaisov1.CreateTokenRequest{Name: "rival", TokenSha256: make([]byte, 32)})), codes.AlreadyExists)

	// Secrets that are wrong, or in the wrong place, must stay out of errors and logs too.
	unknown := c.Login("")
	unknown.Token = signin.NewToken()
	said := fmt.Sprint(
		get(ctx, c.Client(unknown).Keyspace("mine")),
		errorOf(kaisov1.NewAdminServiceClient(rig.Dial(t, c.Controllers[0].Endpoint, unknown)).RemoveNode(ctx, &kaisov1.RemoveNodeRequest{})),
		errorOf(c.Access().Revoke(ctx, &kaisov1.RevokeRequest{Principal: "token:" + string(rival.Token), Scope: &kaisov1.RevokeRequest_All{All: true}})),
		errorOf(c.Admin().DrainNode(ctx, &kaisov1.DrainNodeRequest{NodeId: string(rival.Token)})),
		fmt.Sprintf("%+v %#v", c.Client(rival), kaiso.Config{Token: rival.Token}),
	)
	write(t, c.Certs.Files("agent-1").Cert, read(t, c.Certs.Files("agent-1").Key))
	awaitLine(t, c.Agents[0].Process, "the old ones stay in force.*holds no certificate")

	for _, line := range []string{
		`who=kaiso-admin:admin from=127\S+ action=CreateToken request=.*rival.* outcome=OK`,
		`who=kaiso-admin:admin .* action=Apply request=.*orders.* outcome=OK`,
		`who=token:tenant .* action=Grant request=.*cert:bob.* outcome=OK`,
		`who=token:tenant .* action=DeleteKeyspace .* outcome=PermissionDenied`,
		`"refused a call" who=token:tenant .*/DrainNode`,
		`"refused a call" who=anonymous .*/RemoveNode`,
	} {
		awaitLine(t, c.Controllers[0].Process, line)
	}
	_, err = kaisov1.NewDeviceServiceClient(c.Agents[0].Dial()).DrainDevice(ctx, &kaisov1.DrainDeviceRequest{Device: "absent"})
	requireCode(t, err, codes.NotFound)
	awaitLine(t, c.Agents[0].Process, `who=kaiso-admin:admin .* action=DrainDevice request=.*absent.* outcome=NotFound`)
	said += c.Controllers[0].Log() + c.Agents[0].Log()
	stored := readTree(t, filepath.Dir(filepath.Dir(c.Agents[0].Fast)), "token:rival")
	for _, token := range []signin.Token{login.Token, rival.Token, unknown.Token} {
		hash := signin.Hash(token)
		requireNone(t, said, string(token), hex.EncodeToString(hash[:]), base64.StdEncoding.EncodeToString(hash[:]))
		requireNone(t, stored, string(token))
	}
	for _, name := range []string{"admin", "agent-1", "controller-1"} {
		requireNone(t, said, strings.Split(read(t, c.Certs.Files(name).Key), "\n")[2])
	}
}

func TestAKeyspacesAdminCannotUseUpThePrincipals(t *testing.T) {
	t.Parallel()
	c, _ := startWithOrders(t)
	tenant := kaisov1.NewAccessServiceClient(rig.Dial(t, c.Controllers[0].Endpoint, granted(c, "tenant", access.Admin, "orders")))
	grant := func(by kaisov1.AccessServiceClient, n int) error {
		return errorOf(by.Grant(t.Context(), &kaisov1.GrantRequest{
			Principal: fmt.Sprint("cert:", n), Level: access.Read, Scope: &kaisov1.GrantRequest_Keyspace{Keyspace: "orders"},
		}))
	}
	var grants errgroup.Group
	grants.SetLimit(32)
	for n := range 255 {
		grants.Go(func() error { return grant(tenant, n) })
	}
	rig.Must(t, grants.Wait())
	requireCode(t, grant(tenant, 255), codes.FailedPrecondition)
	rig.Must(t, grant(c.Access(), 255))
}

func requireNone(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("a secret follows %q", text[max(0, at-200):at])
		}
	}
}

// readTree joins the files under a folder that mention some text, of which there must be several.
func readTree(t *testing.T, root, mention string) (joined string) {
	found := 0
	rig.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(mention)) { // A file may have just gone.
				joined, found = joined+string(text), found+1
			}
		}
		return nil
	}))
	if found < 2 {
		t.Errorf("%d files mention %s: want etcd's and the agent's", found, mention)
	}
	return joined
}

func awaitLine(t *testing.T, process *rig.Process, pattern string) {
	t.Helper()
	rig.Eventually(t, process.Name+" to log "+pattern, func() error {
		if !regexp.MustCompile(pattern).MatchString(process.Log()) {
			return errors.New("it has not")
		}
		return nil
	})
}
