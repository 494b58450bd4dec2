package security

import (
	"log/slog"
	"net/url"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc/codes"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/signin"
)

// This etcd has its own TLS, with the settings that the manual gives for an external one.
func TestAStockEtcdAdmitsNodesAndNoAdmin(t *testing.T) {
	t.Parallel()
	folder, config := rig.NewCerts(t), embed.NewConfig()
	files := rig.Issue(t, folder, certs.Etcd, "etcd")
	config.Dir, config.LogLevel, config.EnableGRPCGateway, config.TickMs, config.ElectionMs = t.TempDir(), "fatal", false, 10, 50
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{{Scheme: "https", Host: rig.Host + ":0"}}, nil
	own := &config.ClientTLSInfo
	own.CertFile, own.KeyFile, own.TrustedCAFile, own.ClientCertAuth = files.Cert, files.Key, files.CA, true
	etcd, err := embed.StartEtcd(config)
	rig.Must(t, err)
	defer etcd.Close()
	endpoint := etcd.Clients[0].Addr().String()

	node, err := certs.OpenServer(rig.Issue(t, folder, certs.Node, "node"), certs.Node, rig.Host, slog.New(slog.DiscardHandler))
	rig.Must(t, err)
	client, err := etcdschema.Connect([]string{endpoint}, etcdschema.Secured(node))
	rig.Must(t, err)
	defer client.Close()
	rig.Eventually(t, "a node to read", func() error { return errorOf(etcdschema.List(t.Context(), client, etcdschema.Root)) })

	admin := rig.Issue(t, folder, certs.Admin, "admin")
	asAdmin := etcdserverpb.NewKVClient(dialAnyRole(t, endpoint, signin.Login{CAFile: admin.CA, CertFile: admin.Cert, KeyFile: admin.Key}))
	requireCode(t, errorOf(asAdmin.Range(t.Context(), &etcdserverpb.RangeRequest{Key: key})), codes.Unavailable)
}
