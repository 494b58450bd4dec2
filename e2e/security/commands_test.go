package security

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
)

// shell runs programs in a folder, with some variables.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell { return shell{s.t, s.dir, append(env, s.env...)} }

func (s shell) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	command := exec.Command(rig.Program(s.t, words[0]), words[1:]...)
	command.Dir, command.Env, command.SysProcAttr = s.dir, append([]string{"PATH=" + os.Getenv("PATH")}, s.env...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (s shell) exits(status int, line string, words ...string) string {
	s.t.Helper()
	command := s.command(line)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		s.t.Fatalf("%s: want status %d, got %s: %s", line, status, command.ProcessState, output)
	}
	requireWords(s.t, string(output), words...)
	return string(output)
}

// start returns the address on a server's first line, and a way to stop it.
func (s shell) start(line string) (address string, pid int, stop func()) {
	command := s.command(line)
	command.Stderr = s.t.Output()
	output, err := command.StdoutPipe()
	rig.Must(s.t, err)
	rig.Must(s.t, command.Start())
	stop = func() { _, _ = command.Process.Signal(syscall.SIGTERM), command.Wait() }
	s.t.Cleanup(stop)
	first, err := bufio.NewReader(output).ReadString('\n')
	rig.Must(s.t, err)
	return strings.Fields(first)[1], command.Process.Pid, stop
}

func TestSecureDevClusterAndCommands(t *testing.T) {
	t.Parallel()
	base := shell{t: t, dir: t.TempDir()}
	write(t, base.dir+"/agent.yaml", "skipProfiling: true")
	const dev = "kaiso dev --secure --dir cluster --port 0 --agent-config agent.yaml"
	address, pid, stop := base.start(dev)
	type process struct {
		Name string
		PID  int
	}
	var manifest struct {
		TLS       struct{ CA, Cert, Key, TokenFile string }
		Processes []process
	}
	rig.Must(t, json.Unmarshal([]byte(read(t, base.dir+"/cluster/dev.json")), &manifest))
	// A port that another test does not know would escape it.
	known := map[string]int{"etcd": 1, "agent-1": 1, "controller": 2} // The second is the dashboard's.
	for _, p := range append(manifest.Processes, process{"etcd", pid}) {
		if ports := listeningSockets(t, p.PID); ports != known[p.Name] {
			t.Errorf("%s listens on %d ports, want %d", p.Name, ports, known[p.Name])
		}
	}
	plain := base.with("KAISO_ENDPOINT=" + address)
	stranger, adminToken := plain.with("KAISO_CA="+manifest.TLS.CA), strings.TrimSpace(read(t, manifest.TLS.TokenFile))
	admin := stranger.with("KAISO_CERT="+manifest.TLS.Cert, "KAISO_KEY_FILE="+manifest.TLS.Key)
	admin.exits(0, "kaiso put k v")
	stranger.exits(0, "kaiso status --token-file "+manifest.TLS.TokenFile, "agent-1")

	token := strings.TrimSpace(admin.exits(0, "kaiso token create shop"))
	shop := stranger.with("KAISO_TOKEN=" + token)
	admin.exits(2, "kaiso token create shop", "token:shop exists")
	admin.exits(0, "kaiso access list", "token:shop", "none")
	admin.exits(0, "kaiso access grant token:shop read", "token:shop has read access to keyspace/default")
	admin.exits(0, "kaiso access list --json", `"keyspace": "default"`, `"level": "read"`)
	shop.exits(0, "kaiso get k --low-priority", "v")
	shop.exits(0, "kaiso status", "default")
	shop.exits(2, "kaiso put k w", "token:shop lacks write access")
	shop.exits(2, "kaiso access grant token:shop write", "lacks admin access")
	admin.exits(2, "kaiso access grant shop read", "token:NAME")
	admin.exits(2, "kaiso access grant token:shop all", "read, write or admin")
	admin.exits(2, "kaiso access grant token:absent read", "kaiso token create")
	admin.exits(2, "kaiso access grant token:shop read --keyspace absent", "no keyspace")
	admin.exits(2, "kaiso access revoke token:shop --cluster", "nothing was revoked")
	admin.exits(0, "kaiso access revoke token:shop")
	shop.exits(2, "kaiso get k", "has no grant")
	admin.exits(0, "kaiso token revoke shop")
	base.exits(0, "kaiso certs client bob --dir cluster/certs", "bob.crt", "bob.key")
	admin.exits(0, "kaiso access grant cert:bob write --cluster")
	const bob = " --cert cluster/certs/bob.crt --key-file cluster/certs/bob.key"
	stranger.exits(0, "kaiso-loadgen load --records 100"+bob)

	base.exits(0, "kaiso certs ca --dir other")
	base.exits(2, "kaiso certs ca --dir other", "--overwrite")
	base.exits(2, "kaiso certs node n --dir other", "--host")
	base.exits(0, "kaiso certs admin eve --dir other")
	issueExpired(t, base.dir+"/cluster/certs", certs.Admin, "late")
	var said string
	for _, command := range []string{"kaiso get k", "kaiso status"} {
		said += shop.exits(2, command, "revoked") +
			stranger.exits(2, command, "no credentials") +
			plain.exits(2, command+" --timeout 2s", "has TLS") +
			plain.with("KAISO_TOKEN="+token).exits(2, command, "without TLS") +
			stranger.exits(2, command+" --token-file "+token, "in place of") +
			admin.exits(2, command+" --ca other/ca.crt", "the server at "+address, "unknown CA") +
			admin.exits(2, command+" --server-name db.example", "wrong name", "db.example") +
			admin.exits(2, command+" --key-file other/eve.key", "does not match") +
			admin.exits(2, command+" --cert other/eve.crt --key-file other/eve.key", "caller's certificate", "unknown CA") +
			admin.exits(2, command+" --cert cluster/certs/late.crt --key-file cluster/certs/late.key", "caller's certificate", "expired at")
	}
	said += shop.exits(0, "kaiso get --help") + admin.exits(2, "kaiso token revoke "+token, "in place of its name")

	stop()
	address, _, _ = base.start(dev)
	stranger.with("KAISO_TOKEN="+adminToken).exits(0, "kaiso get k --endpoint "+address, "v")
	for _, log := range []string{"controller", "agent-1", "etcd"} {
		said += read(t, base.dir+"/cluster/"+log+".log")
	}
	requireNone(t, said, token, adminToken)
}

func issueExpired(t *testing.T, dir string, role certs.Role, name string) {
	rig.Issue(t, certs.Folder{Path: dir, ValidFor: -time.Minute}, role, name)
}

func listeningSockets(t *testing.T, pid int) (count int) {
	const listen = "0A"
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	rig.Must(t, err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have just been closed.
		open[target] = true
	}
	tables, err := filepath.Glob(fmt.Sprintf("/proc/%d/net/tcp*", pid))
	rig.Must(t, err)
	for _, table := range tables {
		for line := range strings.Lines(read(t, table)) {
			if fields := strings.Fields(line); fields[3] == listen && open["socket:["+fields[9]+"]"] {
				delete(open, "socket:["+fields[9]+"]")
				count++
			}
		}
	}
	return count
}

func TestALoneAgentAndRefusalsToStart(t *testing.T) {
	t.Parallel()
	folder := rig.NewCerts(t)
	s := shell{t: t, dir: folder.Path}
	for name, role := range map[string]certs.Role{"node": certs.Node, "root": certs.Admin, "app": certs.Client} {
		rig.Issue(t, folder, role, name)
	}
	issueExpired(t, folder.Path, certs.Node, "late")
	agent := func(settings, name string) string {
		if name != "" {
			settings += fmt.Sprintf("\ntls: {ca: ca.crt, clientCA: client-ca.crt, cert: %s.crt, key: %[1]s.key}", name)
		}
		write(t, folder.Path+"/agent.yaml", fmt.Sprintf(
			"%s\nskipProfiling: true\ntiers: [{name: disk, allowVolatile: true, devices: [{path: %q, capacity: 1GiB}]}]", settings, t.TempDir()))
		return "kaiso-agent --config agent.yaml"
	}
	const listen, controller = "listen: 127.0.0.1:0", "kaiso-controller --etcd 127.0.0.1:1 --listen 127.0.0.1:0 --ca ca.crt --client-ca client-ca.crt"
	s.exits(2, agent(listen, "late"), "late.crt", "expired at")
	s.exits(2, agent(listen, "app"), "app.crt", "wrong role")
	s.exits(2, agent(listen+"\nadvertise: localhost:1", "node"), "wrong name", "localhost")
	s.exits(2, agent(listen+"\netcd: {endpoints: ['http://127.0.0.1:1']}", "node"), "has no TLS")
	s.exits(2, agent(listen+"\ntls: {ca: ca.crt}", ""), "clientCA is missing")
	s.exits(2, agent("listen: 0.0.0.0:0\nadvertise: 127.0.0.1:1", ""), "loopback", "allowInsecureNetwork")
	s.exits(2, "kaiso-controller --etcd 127.0.0.1:1 --listen 0.0.0.0:0", "loopback", "--allow-insecure-network")
	s.exits(2, controller, "key-file")
	s.exits(2, controller+" --cert node.crt --key-file node.key", "wrong role")
	s.exits(2, controller+" --cert node.crt --key-file app.key", "does not match")

	keyspace := func(address string, config kaiso.Config) *kaiso.Keyspace {
		config.Endpoints, config.Timeout = []string{address}, rig.Patience
		client, err := kaiso.New(config)
		rig.Must(t, err)
		t.Cleanup(func() { client.Close() })
		return client.Keyspace("")
	}
	as := func(name string) kaiso.Config {
		return kaiso.Config{CAFile: folder.Files(name).CA, CertFile: folder.Files(name).Cert, KeyFile: folder.Files(name).Key}
	}
	secure, _, _ := s.start(agent(listen, "node"))
	rig.Must(t, put(t.Context(), keyspace(secure, as("root"))))
	requireRefused(t, put(t.Context(), keyspace(secure, as("app"))), kaiso.ErrPermissionDenied)
	requireRefused(t, put(t.Context(), keyspace(secure, kaiso.Config{CAFile: as("app").CAFile, Token: signin.NewToken()})), kaiso.ErrUnauthenticated)
	requireRefused(t, put(t.Context(), keyspace(secure, kaiso.Config{TLS: true})), kaiso.ErrCertificate, "unknown CA")
	plain, _, _ := s.start(agent(listen, ""))
	requireRefused(t, put(t.Context(), keyspace(plain, as("root"))), kaiso.ErrCertificate, "does not speak TLS")
}
