package telemetry_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/loopback"
)

const prometheusConfig = `
global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [%q]
scrape_configs:
  - job_name: kaiso
    scheme: https
    tls_config: {ca_file: %q}
    static_configs: [{targets: [%s], labels: {namespace: test}}]
`

// prometheus is a real one, which scrapes the cluster.
type prometheus struct {
	cluster
	address string
}

func (c cluster) startPrometheus(t *testing.T) prometheus {
	var targets []string
	for _, process := range c.processes() {
		targets = append(targets, "'"+metricsAddress(process)+"'")
	}
	dir, p := t.TempDir(), prometheus{c, loopback.Reserve(t)}
	config := filepath.Join(dir, "prometheus.yaml")
	rig.Must(t, os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, inCheckout(t, rulesFile), c.Login("").CAFile, strings.Join(targets, ", ")), 0o600))
	server := exec.CommandContext(t.Context(), tool(t, "telemetry/bin/prometheus"),
		"--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", p.address, "--log.level", "warn")
	server.Stderr, server.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	rig.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The end of the test's context kills it.
	return p
}

// series returns the labels of each series in an expression's result.
func (p prometheus) series(expression string) (labels []map[string]string, err error) {
	body, err := p.fetch("http://" + p.address + "/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	err = json.Unmarshal([]byte(body), &answer)
	for _, result := range answer.Data.Result {
		labels = append(labels, result.Metric)
	}
	return labels, err
}

func (p prometheus) holds(expression string) error {
	found, err := p.series(expression)
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s gives no series", expression)
	}
	return err
}

// check runs a query, and sees that each of its selectors matches a series, and that some of those has each of its labels.
func (p prometheus) check(q query) error {
	if _, err := p.series(q.expression); err != nil {
		return err
	}
	selectors, labels := q.names()
	if len(selectors) == 0 {
		return errors.New("it names no metric")
	}
	for _, selector := range selectors {
		matched, err := p.series(selector)
		if len(matched) == 0 {
			return errors.Join(fmt.Errorf("%s matches no series", selector), err)
		}
		labels = slices.DeleteFunc(labels, func(label string) bool { return matched[0][label] != "" })
	}
	if len(labels) > 0 {
		return fmt.Errorf("its series lack the labels %q", labels)
	}
	return nil
}

// testPrometheus kills an agent.
func (c cluster) testPrometheus(t *testing.T) {
	p, keyspace := c.startPrometheus(t), c.Keyspace("default")
	if _, err := keyspace.Put(t.Context(), key(0), nil, kaiso.IfAbsent()); !errors.Is(err, kaiso.ErrConditionFailed) {
		t.Fatal(err)
	}
	// The cost model predicts only under a load.
	underLoad := func(what string, check func() error) {
		t.Helper()
		rig.Eventually(t, what, func() error {
			for i := range 4 {
				_, errPut := keyspace.Put(t.Context(), key(storedKeys+i), []byte(secret))
				_, errGet := keyspace.Get(t.Context(), key(i))
				rig.Must(t, errors.Join(errPut, errGet))
			}
			return check()
		})
	}
	for _, expression := range []string{
		"sum(up) == 5", "sum(kaiso_process_ready) == 5", "sum(kaiso_controller_leading) == 1", "sum(kaiso_cluster_node_up) == 3",
		`sum(kaiso_replica_running{kaiso_state="leader"}) == 1`, `kaiso_cluster_shards{kaiso_state="healthy"} == 1`,
		fmt.Sprintf(`sum(kaiso_server_call_duration_seconds_count{db_operation_name="put"}) >= %d`, storedKeys),
		`sum(kaiso_server_calls_total{error_type="condition_failed"}) > 0`,
		`sum(kaiso_engine_gets_total{kaiso_cache_hit="false"}) > 0`, "sum(kaiso_tier_reads_total) > 0", "sum(kaiso_level_usage_bytes) > 0",
		`sum(kaiso_tier_limit_bytes{kaiso_tier_name="slow"}) == 3 * 2^30`, `kaiso_cluster_node_throughput_per_second{kaiso_state="predicted"} > 0`,
	} {
		underLoad(expression, func() error { return p.holds(expression) })
	}
	for _, q := range queries(t) {
		if p.check(q) != nil {
			underLoad(q.expression, func() error { return p.check(q) })
		}
	}
	for _, wrong := range []string{"sum(kaiso_node_sick + kaiso_nothing)", `kaiso_replica_running{kaiso_state="x"}`, "sum by (x) (up)", "sum(up"} {
		if p.check(query{expression: wrong}) == nil {
			t.Errorf("%s passes the check", wrong)
		}
	}
	c.checkPages(t)

	c.Agents[2].Kill()
	for _, expression := range []string{
		`ALERTS{alertname="KaisoNodeDown", kaiso_node_name="agent-3"}`, `ALERTS{alertname="KaisoShardsDegraded"}`,
	} {
		rig.Eventually(t, expression, func() error { return p.holds(expression) })
	}
}

var family = regexp.MustCompile(`(?m)^# TYPE ((?:kaiso|rpc)_\w+) `)

// checkPages sees that the manual lists each metric, and that none holds a key.
func (c cluster) checkPages(t *testing.T) {
	manual := string(read(t, "docs/telemetry.md"))
	for _, process := range c.processes() {
		page, err := c.fetch("https://" + metricsAddress(process) + "/metrics")
		rig.Must(t, err)
		if strings.Contains(page, secret) {
			t.Errorf("the metrics of %s hold a key or a value", process.Name)
		}
		for _, found := range family.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(manual, "`"+found[1]+"`") {
				t.Errorf("docs/telemetry.md lacks %s", found[1])
			}
		}
	}
}
