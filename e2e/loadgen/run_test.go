package loadgen_test

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func startCluster(t *testing.T) (endpoint string) {
	t.Helper()
	command := exec.Command(program("kaiso"), "dev", "--dir", t.TempDir(), "--port", "0")
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if endpoint, ok := strings.CutPrefix(lines.Text(), "ready "); ok {
			return endpoint
		}
	}
	t.Fatal("kaiso dev ended before it was ready")
	return ""
}

func loadAndRun(t *testing.T, store ...string) {
	t.Helper()
	store = append(store, "--records", "300")
	_, problems := loadgen(t, 1, append([]string{"run"}, store...)...)
	requireText(t, problems, "is missing", "kaiso-loadgen load")

	output, _ := loadgen(t, 0, append([]string{"load"}, store...)...)
	requireText(t, output, "300 operations", "P99.9")
	for _, mix := range []string{"a", "b", "c", "d", "e", "f", "meta", "nutanix", "d --keys hotspot", "e --keys latest"} {
		output, _ := loadgen(t, 0, append(strings.Fields("run --operations 400 --seed 7 --json --workload "+mix), store...)...)
		var result struct {
			Operations int
			Latencies  []struct{ P99Micros float64 }
		}
		if err := json.Unmarshal([]byte(output), &result); err != nil || result.Operations != 400 || result.Latencies[0].P99Micros <= 0 {
			t.Errorf("workload %s gave %s: %v", mix, output, err)
		}
	}
}

func TestLoadAndRunInProcess(t *testing.T) {
	t.Parallel()
	loadAndRun(t, "--tier", "only="+t.TempDir()+":1GiB")
}

func TestLoadAndRunOverGRPC(t *testing.T) {
	t.Parallel()
	endpoint := startCluster(t)
	loadAndRun(t, "--endpoint", endpoint)

	const key = "k000000050000000"
	for want, damage := range map[string][]string{"another key's value": {"put", key, "not what the load wrote"}, "is missing": {"delete", key}} {
		if output, err := exec.Command(program("kaiso"), append(damage, "--endpoint", endpoint)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		_, problems := loadgen(t, 1, strings.Fields("run --workload c --keys uniform --records 300 --operations 20000 --endpoint "+endpoint)...)
		requireText(t, problems, want, key)
	}

	apply := exec.Command(program("kaiso"), "apply", "-f", "-", "--endpoint", endpoint)
	apply.Stdin = strings.NewReader("{apiVersion: kaiso.dev/v1alpha1, kind: Keyspace, metadata: {name: hashed}, spec: {partitioning: hash}}")
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	hashed := " --keyspace hashed --records 100 --endpoint " + endpoint
	loadgen(t, 0, strings.Fields("load"+hashed)...)
	_, problems := loadgen(t, 2, strings.Fields("run --workload e"+hashed)...)
	requireText(t, problems, "partitioned by hash")
}

func TestRunRefusesBadInput(t *testing.T) {
	t.Parallel()
	tier := "only=" + t.TempDir() + ":1GiB"
	for want, arguments := range map[string][]string{
		"choose a, b":          {"--tier", tier, "--workload", "g"},
		"choose uniform":       {"--tier", tier, "--keys", "zipf"},
		"records are out of":   {"--tier", tier, "--records", "0"},
		"16 bytes to 8MiB":     {"--tier", tier, "--value-size", "9MiB"},
		"must be 1 to 4096":    {"--tier", tier, "--threads", "0"},
		"must be positive":     {"--tier", tier, "--duration", "0s"},
		"none of the others":   {"--tier", tier, "--keyspace", "other"},
		"NAME=PATH:SIZE":       {"--tier", "only"},
		"a folder that exists": {"--tier", "only=" + t.TempDir() + "/absent:1GiB"},
	} {
		_, problems := loadgen(t, 2, append([]string{"run"}, arguments...)...)
		requireText(t, problems, want)
	}
}
