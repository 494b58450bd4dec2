// Package kube runs Kubernetes for tests, as plain processes on loopback: the real control plane, and a
// stand-in for the kubelet. docs/kubernetes.md says what the stand-in leaves untested.
package kube

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kaiso.dev/kaiso/e2e/rig"
)

// Options describe a cluster.
type Options struct {
	// Nodes are named node-1 and so on, and take turns in zone-a, zone-b and zone-c.
	Nodes int
}

// Cluster runs until its test ends. A process has one at a time, since it resolves that one's names.
type Cluster struct {
	// Client and Config are an administrator's.
	Client client.Client
	Config *rest.Config

	t       *testing.T
	dir     string
	subnet  string // The first two numbers of every address.
	kubelet *kubelet
}

// Start returns once the cluster takes pods.
func Start(t *testing.T, options Options) *Cluster {
	t.Helper()
	log.SetLogger(logr.Discard())
	c := &Cluster{t: t, dir: t.TempDir(), subnet: reserveSubnet(t)}
	rig.Must(t, os.Mkdir(filepath.Join(c.dir, "logs"), 0o700))
	t.Cleanup(c.showLogs)
	c.startControlPlane()

	types := apiruntime.NewScheme()
	rig.Must(t, scheme.AddToScheme(types))
	var err error
	c.Client, err = client.New(c.Config, client.Options{Scheme: types})
	rig.Must(t, err)
	c.addStorageClasses()
	for i := range options.Nodes {
		c.AddNode(fmt.Sprintf("node-%d", i+1), fmt.Sprintf("zone-%c", 'a'+i%3))
	}
	c.startKubelet()
	t.Cleanup(c.showObjects)
	return c
}

// Chart is the path of the Helm chart.
func Chart() string { return inCheckout("charts/kaiso") }

// Kubectl runs kubectl as an administrator, and returns all that it printed.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	command := c.tool("kubectl", args...)
	command.Stdin = strings.NewReader(stdin)
	return output(command)
}

// Helm runs helm as an administrator, and returns all that it printed.
func (c *Cluster) Helm(args ...string) (string, error) {
	text, err := output(c.tool("helm", args...))
	if err != nil && strings.Contains(text, "ensure CRDs are installed first") {
		// Helm has just installed them, and nothing else. A busy API server lists them a moment after it serves them.
		return output(c.tool("helm", args...))
	}
	return text, err
}

// tool inherits no environment, so that it can find no cluster but this one.
func (c *Cluster) tool(name string, args ...string) *exec.Cmd {
	args = append([]string{"--kubeconfig", c.kubeconfig()}, args...)
	return newCommand(toolPath(name), args, []string{"HOME=" + c.dir, "KUBECONFIG=" + c.kubeconfig()})
}

func (c *Cluster) kubeconfig() string { return filepath.Join(c.dir, "kubeconfig") }

func (c *Cluster) logPath(name string) string { return filepath.Join(c.dir, "logs", name+".log") }

func (c *Cluster) showObjects() {
	if c.t.Failed() {
		// An error is part of the output.
		objects, _ := c.Kubectl("", "get", "nodes,pods,pvc", "--all-namespaces", "--output=wide", "--request-timeout=30s")
		warnings, _ := c.Kubectl("", "events", "--all-namespaces", "--types=Warning", "--request-timeout=30s")
		c.t.Logf("%s\n%s", objects, tail(warnings, 4000))
	}
}

func (c *Cluster) showLogs() {
	if !c.t.Failed() {
		return
	}
	logs, _ := filepath.Glob(c.logPath("*")) // The pattern is good.
	for _, path := range logs {
		c.t.Logf("%s ends:\n%s", filepath.Base(path), tail(readText(path), 1500))
	}
	kept, err := os.MkdirTemp("", "kaiso-kube-logs-")
	if err == nil && os.CopyFS(kept, os.DirFS(filepath.Join(c.dir, "logs"))) == nil {
		c.t.Logf("the whole logs are in %s", kept)
	}
}

func newCommand(path string, args, env []string) *exec.Cmd {
	command := exec.Command(path, args...)
	command.Env, command.SysProcAttr = env, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func output(command *exec.Cmd) (string, error) {
	text, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", command, err, text)
	}
	return string(text), err
}

// launch starts the command with its output added to a log. The channel closes when it has ended.
func launch(command *exec.Cmd, logPath string) (<-chan struct{}, error) {
	file, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	command.Stdout, command.Stderr = file, file
	if err := command.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = command.Wait() // ProcessState keeps the outcome.
	}()
	return ended, nil
}

func inCheckout(path string) string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "../..", path)
}

func toolPath(name string) string { return inCheckout(".toolchain/kube/bin/" + name) }

// imageProgram finds a program of the tree that stands for every image: KAISO_IMAGE_TREE, or `make image-tree`'s.
func imageProgram(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("KAISO_IMAGE_TREE"), inCheckout("build/image")), "bin", filepath.Base(name))
}

// readText takes a missing file for an empty one.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// writeText replaces a file at once, and only if it differs.
func writeText(path, text string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == text {
		return nil
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+"~", []byte(text), 0o600), os.Rename(path+"~", path))
}

func tail(text string, bytes int) string { return text[max(0, len(text)-bytes):] }
