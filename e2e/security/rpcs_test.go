// Package security tests TLS and access control on real processes.
package security

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	_ "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Each list holds the beginnings of full method names.
var (
	openToAll      = []string{"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"}
	openToAnyGrant = []string{"/grpc.reflection.", "/kaiso.v1.AdminService/GetStatus", "/kaiso.v1.KeyValueService/Pack"}
	openToReaders  = []string{"/kaiso.v1.RouteService/GetRoutes", "/kaiso.v1.KeyValueService/Get", "/kaiso.v1.KeyValueService/MultiGet", "/kaiso.v1.KeyValueService/Scan", "/kaiso.v1.BackupService/"}
	peerService    = "/kaiso.v1.PeerService/"
)

// allMethods lists every RPC whose descriptor is linked in: Kaiso's, etcd's and gRPC's own.
func allMethods() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods[fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())] = service.Methods().Get(j)
			}
		}
		return true
	})
	return methods
}

// aim fills in the fields of a request that name a keyspace, or that are checked before that.
func aim(request protoreflect.Message, keyspaceID uint64) proto.Message {
	for name, value := range map[protoreflect.Name]any{
		"keyspace": "orders", "keyspace_id": keyspaceID, "principal": "cert:accomplice", "level": access.Read.Number(),
	} {
		if field := request.Descriptor().Fields().ByName(name); field != nil && (name != "level" || field.Enum() != nil) {
			request.Set(field, protoreflect.ValueOf(value))
		}
	}
	return request.Interface()
}

// invoke sends one request, to a method of any kind, and waits for the first response.
func invoke(ctx context.Context, connection *grpc.ClientConn, method string, request, response proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(request), stream.CloseSend() // RecvMsg gives the status.
	return stream.RecvMsg(response)
}

func TestEveryRPCIsRefused(t *testing.T) {
	t.Parallel()
	c, id := startWithOrders(t)
	c.Apply("Keyspace", "other", "")
	methods, agent, controller, etcd := allMethods(), c.Agents[0].Endpoint, c.Controllers[0].Endpoint, c.Etcd.Endpoint
	for _, server := range []string{agent, controller} {
		requireListed(t, rig.Dial(t, server, c.Login("admin")), methods)
	}
	rig.Issue(t, c.Certs, certs.Client, "idle")
	// Whoever holds the clients' CA may write any role into a certificate.
	forged := certs.Folder{Path: t.TempDir(), ValidFor: c.Certs.ValidFor}
	for _, extension := range []string{".crt", ".key"} {
		write(t, forged.Path+"/ca"+extension, read(t, c.Certs.Path+"/client-ca"+extension))
	}
	withFiles := func(files certs.Files) signin.Login {
		return signin.Login{CAFile: c.Login("").CAFile, CertFile: files.Cert, KeyFile: files.Key}
	}
	for _, caller := range []struct {
		name    string
		login   signin.Login
		refusal codes.Code
		// allowed applies to the agent and the controller. Only the cluster's own parts may use etcd.
		allowed  []string
		usesEtcd bool
	}{
		{name: "no credentials", login: c.Login(""), refusal: codes.Unauthenticated},
		{name: "an unknown token", login: signin.Login{CAFile: c.Login("").CAFile, Token: signin.NewToken()}, refusal: codes.Unauthenticated},
		{name: "another cluster's admin", login: withFiles(rig.Issue(t, rig.NewCerts(t), certs.Admin, "admin")), refusal: codes.Unauthenticated},
		{name: "a node of the clients' CA", login: withFiles(rig.Issue(t, forged, certs.Node, "node")), refusal: codes.Unauthenticated},
		{name: "a certificate with no grant", login: c.Login("idle")},
		{name: "a token with no grant", login: c.NewToken("idle")},
		{name: "etcd's certificate", login: c.Login("etcd")},
		{name: "a controller", login: c.Login("controller-1"), usesEtcd: true},
		{name: "a node", login: c.Login("agent-1"), allowed: []string{peerService}, usesEtcd: true},
		{name: "a reader", login: granted(c, "reader", access.Read, "orders"), allowed: slices.Concat(openToAnyGrant, openToReaders)},
		{name: "a writer of all", login: granted(c, "writer", access.Write, ""),
			allowed: slices.Concat(openToAnyGrant, openToReaders, []string{"/kaiso.v1.KeyValueService/"})},
		{name: "another keyspace's admin", login: granted(c, "tenant", access.Admin, "other"),
			allowed: slices.Concat(openToAnyGrant, []string{kaisov1.AccessService_ListGrants_FullMethodName})},
	} {
		for _, server := range []string{agent, controller, etcd} {
			connection, allowed := dialAnyRole(t, server, caller.login), slices.Concat(openToAll, caller.allowed)
			want := cmp.Or(caller.refusal, codes.PermissionDenied)
			switch {
			case server == etcd && caller.usesEtcd:
				continue
			case server == etcd && caller.login.Token != "":
				allowed, want = openToAll, codes.Unauthenticated
			case server == etcd:
				allowed = openToAll
			}
			for name, method := range methods {
				if slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
					continue
				}
				err := invoke(t.Context(), connection, name, aim(dynamicpb.NewMessage(method.Input()), id), dynamicpb.NewMessage(method.Output()))
				if status.Code(err) != want {
					t.Errorf("%s calls %s at %s: got %v, want %v", caller.name, name, server, err, want)
				}
			}
		}
	}

	// An admin may do all, except speak as a node.
	for _, server := range []string{agent, etcd} {
		connection := dialAnyRole(t, server, c.Login("admin"))
		for name, method := range methods {
			if server == agent && !strings.HasPrefix(name, peerService) || slices.Contains(openToAll, name) {
				continue
			}
			err := invoke(t.Context(), connection, name, dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output()))
			if status.Code(err) != codes.PermissionDenied {
				t.Errorf("an admin calls %s at %s: got %v", name, server, err)
			}
		}
	}
	for _, server := range []string{agent, controller, etcd} {
		requireNoHTTP(t, server, c.Login("").CAFile)
		health := methods[openToAll[0]]
		rig.Must(t, invoke(t.Context(), dialAnyRole(t, server, c.Login("")), openToAll[0], dynamicpb.NewMessage(health.Input()), dynamicpb.NewMessage(health.Output())))
		if err := invoke(t.Context(), rig.Dial(t, server, signin.Login{}), openToAll[0], dynamicpb.NewMessage(health.Input()), nil); status.Code(err) != codes.Unavailable {
			t.Errorf("%s without TLS: got %v", server, err)
		}
	}
}

// dialAnyRole is like rig.Dial, but also takes etcd for a server, which no client does.
func dialAnyRole(t *testing.T, server string, login signin.Login) *grpc.ClientConn {
	keyring, err := certs.OpenClient(certs.Files{CA: login.CAFile, Cert: login.CertFile, Key: login.KeyFile})
	rig.Must(t, err)
	options, err := login.DialOptions()
	rig.Must(t, err)
	connection, err := grpc.NewClient("passthrough:///"+server, append(options, grpc.WithNoProxy(), grpc.WithTransportCredentials(keyring.Dialing("")))...)
	rig.Must(t, err)
	t.Cleanup(func() { connection.Close() })
	return connection
}

// requireListed makes sure that a server has no service that the test does not know.
func requireListed(t *testing.T, server *grpc.ClientConn, methods map[string]protoreflect.MethodDescriptor) {
	request := &grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}
	response := &grpc_reflection_v1.ServerReflectionResponse{}
	rig.Must(t, invoke(t.Context(), server, grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName, request, response))
	known := map[string]bool{}
	for _, method := range methods {
		known[string(method.Parent().FullName())] = true
	}
	for _, service := range append(response.GetListServicesResponse().GetService(), &grpc_reflection_v1.ServiceResponse{Name: "etcdserverpb.KV"}) {
		if !known[service.Name] {
			t.Errorf("the test lacks the descriptor of %s", service.Name)
		}
	}
}

// requireNoHTTP tries the routes that etcd serves when left to itself. The product has none of its own.
func requireNoHTTP(t *testing.T, server, caFile string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(t, caFile)))
	for _, way := range []struct {
		scheme string
		http2  bool
	}{{"http", false}, {"https", false}, {"https", true}} {
		client := &http.Client{Timeout: rig.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: way.http2}}
		for _, route := range strings.Fields("/ /health /livez /readyz /metrics /version /debug/vars /debug/pprof/ /v3/kv/range /members /raft/probing") {
			if response, err := client.Get(way.scheme + "://" + server + route); err == nil {
				if response.Body.Close(); response.StatusCode < http.StatusBadRequest {
					t.Errorf("%s answers %s with %s", server, route, response.Status)
				}
			}
		}
		client.CloseIdleConnections()
	}
}

func TestEveryKindOfCallInAPackIsChecked(t *testing.T) {
	t.Parallel()
	c, id := startWithOrders(t)
	c.Apply("Keyspace", "other", "")
	reader, tenant := granted(c, "reader", access.Read, "orders"), granted(c, "tenant", access.Admin, "other")
	kinds := (&kaisov1.Call{}).ProtoReflect().Descriptor().Oneofs().ByName("request").Fields()
	for login, allowed := range map[signin.Login][]protoreflect.Name{reader: {"get", "multi_get", "scan"}, tenant: nil} {
		connection := rig.Dial(t, c.Agents[0].Endpoint, login)
		for i := range kinds.Len() {
			// The keyspace is named, or left to the route, or both.
			for _, by := range []string{"name", "route", "name and route"} {
				call, response := &kaisov1.Call{}, &kaisov1.PackResponse{}
				request := call.ProtoReflect().Mutable(kinds.Get(i)).Message()
				if by != "route" {
					aim(request, id)
				}
				if by != "name" {
					aim(request.Mutable(request.Descriptor().Fields().ByName("route")).Message(), id)
				}
				rig.Must(t, invoke(t.Context(), connection, kaisov1.KeyValueService_Pack_FullMethodName, &kaisov1.PackRequest{Calls: []*kaisov1.Call{call}}, response))
				refusal := response.Replies[0].GetError()
				denied := refusal.GetCode() == kaisov1.ErrorCode_ERROR_CODE_PERMISSION_DENIED && refusal.Outcome == kaisov1.Outcome_OUTCOME_NOT_APPLIED
				if denied == slices.Contains(allowed, kinds.Get(i).Name()) {
					t.Errorf("%s by %s, where %v are allowed: got %v", kinds.Get(i).Name(), by, allowed, refusal)
				}
			}
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

// write replaces a file in one step.
func write(t *testing.T, path, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	rig.Must(t, os.Rename(path+".new", path))
}
