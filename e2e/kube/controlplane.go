package kube

import (
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/localetcd"
)

// The ports of a subnet's first address.
const (
	apiPort         = "7443"
	reservationPort = "7444"
)

// reserveSubnet finds a 127.N.0.0/16 that no other cluster on this machine has.
func reserveSubnet(t *testing.T) (subnet string) {
	t.Helper()
	var err error
	for n := 100; n < 200; n++ {
		subnet = fmt.Sprintf("127.%d", n)
		var listener net.Listener
		if listener, err = net.Listen("tcp", subnet+".0.1:"+reservationPort); err == nil {
			t.Cleanup(func() { listener.Close() })
			break
		}
	}
	rig.Must(t, err)
	return subnet
}

func (c *Cluster) apiHost() string { return c.subnet + ".0.1" }

func (c *Cluster) apiFiles() certs.Files { return certs.Folder{Path: c.dir}.Files("api") }

func (c *Cluster) startControlPlane() {
	t := c.t
	t.Helper()
	etcd, err := localetcd.Start(c.dir, localetcd.AnyPort)
	rig.Must(t, err)
	t.Cleanup(etcd.Close)

	folder := certs.Folder{Path: c.dir, ValidFor: 24 * time.Hour}
	_, err = folder.CreateCAs()
	rig.Must(t, err)
	_, err = folder.Issue(certs.Controller, "api", c.apiHost())
	rig.Must(t, err)
	token, tokens := rand.Text(), filepath.Join(c.dir, "tokens.csv")
	rig.Must(t, writeText(tokens, token+",admin,admin,system:masters\n"))
	rig.Must(t, c.writeKubeconfig(c.kubeconfig(), token, "default"))
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig())
	rig.Must(t, err)
	c.Config.QPS = -1

	files := c.apiFiles()
	c.keepRunning(newCommand(toolPath("kube-apiserver"), []string{
		"--etcd-servers=http://" + etcd.Endpoint(), "--endpoint-reconciler-type=none",
		"--bind-address=" + c.apiHost(), "--advertise-address=" + c.apiHost(), "--secure-port=" + apiPort,
		"--tls-cert-file=" + files.Cert, "--tls-private-key-file=" + files.Key,
		"--token-auth-file=" + tokens, "--authorization-mode=RBAC", "--enable-priority-and-fairness=false",
		"--service-account-issuer=https://" + c.apiHost(),
		"--service-account-key-file=" + files.Cert, "--service-account-signing-key-file=" + files.Key,
		"--service-cluster-ip-range=" + c.subnet + ".255.0/24",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--disable-admission-plugins=TaintNodesByCondition",
	}, []string{}))
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	rig.Must(t, err)
	rig.Eventually(t, "the API server", func() error { return server.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() })

	// Endpoints may not be on loopback. Nodes send no heartbeats, so that a busy machine loses none.
	c.keepRunning(c.tool("kube-controller-manager", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200",
		"--controllers=*,-endpoints-controller,-endpointslice-controller,-node-lifecycle-controller",
		"--flex-volume-plugin-dir="+filepath.Join(c.dir, "plugins")))
	// A pending pod whose chance the scheduler has missed would otherwise wait 5 minutes, which is longer than a test does.
	c.keepRunning(c.tool("kube-scheduler", "--leader-elect=false", "--secure-port=0", "--pod-max-in-unschedulable-pods-duration=10s"))
}

func (c *Cluster) keepRunning(command *exec.Cmd) {
	c.t.Helper()
	ended, err := launch(command, c.logPath(filepath.Base(command.Path)))
	if err != nil {
		c.t.Fatalf("%v: run `make test-k8s`, which fetches it", err)
	}
	c.t.Cleanup(func() {
		if command.Process.Kill() != nil {
			c.t.Errorf("%s ended by itself", filepath.Base(command.Path))
		}
		<-ended
	})
}

func (c *Cluster) writeKubeconfig(path, token, namespace string) error {
	const name = "test"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: "https://" + c.apiHost() + ":" + apiPort, CertificateAuthority: c.apiFiles().CA},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}
