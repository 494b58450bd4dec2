package conformance_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/certs"
)

// secureCluster is the stage of `kaiso dev --secure`.
type secureCluster struct {
	endpoint string
	certs    certs.Folder
	// strangers holds the certificates of another cluster.
	strangers certs.Folder
}

func startSecureCluster(t *testing.T) *secureCluster {
	dir := t.TempDir()
	config := filepath.Join(dir, "agent.yaml")
	rig.Must(t, os.WriteFile(config, []byte("skipProfiling: true\n"), 0o600))
	dev := exec.Command(rig.Program(t, "kaiso"), "dev", "--secure", "--port", "0", "--dir", filepath.Join(dir, "dev"), "--agent-config", config)
	var log bytes.Buffer
	dev.Stderr, dev.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := bufio.NewReader(must(dev.StdoutPipe()))
	rig.Must(t, dev.Start())
	s := &secureCluster{
		certs:     certs.Folder{Path: filepath.Join(dir, "dev", "certs"), ValidFor: -time.Minute},
		strangers: certs.Folder{Path: filepath.Join(dir, "strangers"), ValidFor: time.Hour},
	}
	if _, err := fmt.Fscanf(output, "ready %s", &s.endpoint); err != nil {
		t.Fatalf("kaiso dev ended with %v: %s", dev.Wait(), &log)
	}
	t.Cleanup(func() {
		rig.Must(t, dev.Process.Signal(syscall.SIGTERM))
		rig.Must(t, dev.Wait())
	})
	must(s.certs.Issue(certs.Admin, "expired"))
	must(s.certs.Issue(certs.Node, "expired-node", "127.0.0.1"))
	must(s.strangers.CreateCAs())
	must(s.strangers.Issue(certs.Admin, "admin"))
	return s
}

func (s *secureCluster) prepare(t *testing.T, _ testCase, v variables) {
	expired := s.certs.Files("expired-node")
	pair := must(tls.LoadX509KeyPair(expired.Cert, expired.Key))
	v["expiredEndpoint"] = serve(t, grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&pair))))
	v["plainEndpoint"] = serve(t, grpc.NewServer())
	v["keyspace"], v["endpoints"] = "default", []string{s.endpoint}
	v["certs"], v["strangers"], v["scratch"] = s.certs.Path, s.strangers.Path, t.TempDir()
	v["adminToken"] = strings.TrimSpace(string(must(os.ReadFile(filepath.Join(s.certs.Path, "admin.token")))))
	v["adminKey"] = string(must(os.ReadFile(s.certs.Files("admin").Key)))
}

func (s *secureCluster) act(t *testing.T, action string, arguments object) object {
	switch action {
	case "copy":
		rig.Must(t, os.WriteFile(arguments["to"].(string), must(os.ReadFile(arguments["from"].(string))), 0o600))
		return object{}
	case "kaiso":
		command := exec.Command(rig.Program(t, "kaiso"), strings.Fields(arguments["run"].(string))...)
		admin := s.certs.Files("admin")
		command.Env = append(os.Environ(), "KAISO_ENDPOINT="+s.endpoint, "KAISO_CA="+admin.CA, "KAISO_CERT="+admin.Cert, "KAISO_KEY_FILE="+admin.Key)
		command.Stderr = t.Output()
		output, err := command.Output()
		rig.Must(t, err)
		return object{"output": strings.TrimSpace(string(output))}
	}
	t.Fatalf("unknown action %q", action)
	return nil
}
