package telemetry_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

const (
	checkout = "../.."
	// secret is in every key and value, and must show in no metric, span or log line.
	secret = "s3cr3t"
	// storedKeys take eight memtables, so the first of them are in tables.
	storedKeys = 64
)

// profile spares the cluster a measurement. Its writes peak at four, which gives a device a writer limit.
func profile(speed int) map[string]any {
	point := func(concurrency, ops int) map[string]int {
		return map[string]int{"concurrency": concurrency, "opsPerSecond": ops * speed}
	}
	return map[string]any{
		"readBytes": 4096, "reads": []any{point(1, 1000), point(4, 4000), point(16, 8000)},
		"writeBytes": 4096, "writes": []any{point(1, 1000), point(4, 3000), point(16, 1000)},
	}
}

func key(i int) []byte { return fmt.Appendf(nil, "%s-%02d", secret, i) }

// cluster has TLS, three agents, two controllers and some data. It exports over OTLP, and serves Prometheus.
type cluster struct {
	*rig.Cluster
	received *receiver
}

func TestTelemetry(t *testing.T) {
	c := cluster{received: startReceiver(t)}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
			rig.Must(t, os.Unsetenv(name))
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.received.httpURL)
	t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "2000")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "200")
	c.Cluster = rig.New(t, rig.Options{
		Agents: 3, Controllers: 2, Secure: true, ControllerFlags: []string{"--metrics-listen", "127.0.0.1:0"},
		AgentConfig: "{metrics: {listen: '127.0.0.1:0'}, log: {level: debug}}",
	})
	for _, agent := range c.Agents {
		for i, tier := range agent.Config["tiers"].([]any) {
			tier.(map[string]any)["profile"] = profile([]int{100, 10}[i])
		}
	}
	c.Start()
	c.Apply("Keyspace", "default", "replicas: 3")
	c.Apply("TierPolicy", "gentle", "")
	c.AwaitShards("default", 3)
	keyspace := c.Keyspace("default")
	for i := range storedKeys {
		_, err := keyspace.Put(t.Context(), key(i), bytes.Repeat([]byte(secret), 32<<10/len(secret)))
		rig.Must(t, err)
	}

	t.Run("traces", c.testTraces)
	t.Run("probes", c.testProbes)
	t.Run("OTLP metrics", c.testExportedMetrics)
	c.testPrometheus(t)
	for _, process := range c.processes() {
		if strings.Contains(process.Log(), secret) {
			t.Errorf("the log of %s holds a key or a value", process.Name)
		}
	}
	if c.received.holds(secret) {
		t.Error("an export holds a key or a value")
	}
}

func (c cluster) processes() (all []*rig.Process) {
	for _, agent := range c.Agents {
		all = append(all, agent.Process)
	}
	for _, controller := range c.Controllers {
		all = append(all, controller.Process)
	}
	return all
}

var servingMetrics = regexp.MustCompile(`msg="serving metrics" address=(\S+)`)

func metricsAddress(process *rig.Process) string {
	return servingMetrics.FindStringSubmatch(process.Log())[1]
}

// fetch trusts the cluster's CA, and gives no credentials.
func (c cluster) fetch(url string) (string, error) {
	ca, err := os.ReadFile(c.Login("").CAFile)
	if err != nil {
		return "", err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := http.Client{Timeout: rig.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s gives %s: %s", url, response.Status, body)
	}
	return string(body), err
}

func (c cluster) testProbes(t *testing.T) {
	for _, process := range c.processes() {
		for _, path := range []string{"/healthz", "/readyz"} {
			rig.Eventually(t, process.Name+path, func() error {
				_, err := c.fetch("https://" + metricsAddress(process) + path)
				return err
			})
		}
		if _, err := c.fetch("http://" + metricsAddress(process) + "/metrics"); err == nil {
			t.Errorf("%s has TLS, but serves metrics without", process.Name)
		}
	}
}

func (c cluster) testExportedMetrics(t *testing.T) {
	for _, wanted := range [][2]string{
		{"kaiso-agent", "kaiso.server.call.duration"}, {"kaiso-agent", "kaiso.tier.usage"},
		{"kaiso-controller", "kaiso.cluster.node.up"}, {"kaiso-controller", "rpc.server.call.duration"},
	} {
		rig.Eventually(t, "a metric over OTLP", func() error { return c.received.metric(wanted[0], wanted[1]) })
	}
}

func TestControllerKeepsPlainMetricsOnLoopback(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), rig.Program(t, "kaiso-controller"),
		"--etcd", rig.Host+":0", "--listen", rig.Host+":0", "--metrics-listen", "0.0.0.0:0").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "--metrics-listen 0.0.0.0:0 is not on loopback") {
		t.Errorf("got %v: %s", err, output)
	}
}
