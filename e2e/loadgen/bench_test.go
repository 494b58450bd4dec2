package loadgen_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestQuickSuites(t *testing.T) {
	t.Parallel()
	for arguments, want := range map[string][]string{
		"core":                        {"all-fits", "one-tier", "service", "synced-load"},
		"tiers":                       {"hotspot", "hotspot-tuned", "never-worse", "on-average", "warm-restart", "ycsb-a"},
		"devices":                     {"nvme-sata-a", "nvme-sata-c", "pmem-writers", "three-tiers"},
		"cluster":                     {"etcd-get", "etcd-put", "kvrocks-get", "kvrocks-lone", "kvrocks-put"},
		"tiers --only ycsb-a,hotspot": {"hotspot", "ycsb-a"},
	} {
		t.Run(arguments, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "results.json")
			table, rounds := loadgen(t, 0, append(strings.Fields("bench "+arguments),
				"--quick", "--verbose", "--json", file, "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))...)
			requireText(t, table, want...)
			requireText(t, rounds, "round 2 of 2")
			if arguments != "cluster" { // Servers do not tell their schemes.
				requireText(t, rounds, "scheme: log on")
			}

			var report struct {
				Rows []struct {
					Name, Unit                      string
					Value, Min, Max, Ours, Baseline float64
				}
			}
			text, _ := os.ReadFile(file)
			if err := json.Unmarshal(text, &report); err != nil {
				t.Fatal(err)
			}
			var names []string
			for _, row := range report.Rows {
				names = append(names, row.Name)
				if row.Min <= 0 || row.Max < row.Min || row.Unit != "ops/s" || !(math.Abs(row.Value-row.Ours/row.Baseline) < 1e-9) {
					t.Errorf("a row does not add up: %+v", row)
				}
			}
			if slices.Sort(names); !slices.Equal(names, want) {
				t.Errorf("got the rows %v, want %v", names, want)
			}
		})
	}
}

func TestBenchRefusesBadInputAndKeepsEarlierResults(t *testing.T) {
	t.Parallel()
	memory, file := memoryFolder(t), filepath.Join(t.TempDir(), "results.json")
	if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, arguments := range map[string][]string{
		"cluster, control, core":      {"cores"},
		"choose from synced-load":     {"core", "--only", "hotspot"},
		"is in memory, not on a disk": {"core", "--slow-dir", memory},
		"name another folder":         {"core", "--fast-dir", filepath.Join(memory, "absent")},
		"is needed":                   {"core", "--records", "4000000000"},
		"out of range":                {"core", "--records", "5"},
		"--json: ":                    {"core", "--json", filepath.Join(memory, "absent", "results.json")},
	} {
		_, problems := loadgen(t, 2, append([]string{"bench", "--quick", "--json", file, "--fast-dir", memory}, arguments...)...)
		requireText(t, problems, want)
	}
	if text, _ := os.ReadFile(file); string(text) != "earlier" {
		t.Errorf("the earlier results became %q", text)
	}
}

func TestAMissingPeerIsNamed(t *testing.T) {
	elsewhere := filepath.Join(t.TempDir(), "bin")
	text, err := os.ReadFile(program("kaiso-loadgen"))
	if err := errors.Join(err, os.Mkdir(elsewhere, 0o700), os.WriteFile(filepath.Join(elsewhere, "kaiso-loadgen"), text, 0o700),
		os.WriteFile(filepath.Join(elsewhere, "kaiso"), nil, 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KAISO_BIN", elsewhere)
	_, problems := loadgen(t, 2, "bench", "cluster", "--only", "kvrocks-get")
	requireText(t, problems, "kvrocks is missing", "make peers")
}

func TestQuickDemo(t *testing.T) {
	t.Parallel()
	output, _ := loadgen(t, 0, "demo", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, output, "tmpfs stands in for persistent memory", "every byte is the same", "$ kill -9 ",
		"none was lost, and none applied twice", "stock RocksDB", "What to try next")
	for _, tier := range []string{"fast", "disk"} {
		if !regexp.MustCompile(`(?m)^ +` + tier + ` .*iB`).MatchString(output) {
			t.Errorf("the status of tier %s is not in:\n%s", tier, output)
		}
	}
}

func TestDemoWorksWithoutAFolderInMemory(t *testing.T) {
	t.Parallel()
	output, _ := loadgen(t, 0, "demo", "--quick", "--fast-dir", filepath.Join(t.TempDir(), "absent"), "--slow-dir", diskFolder(t))
	requireText(t, output, "no room for a fast tier in memory", "every byte is the same", "expect no gain", "What to try next")
}

func TestAnInterruptLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for cue, arguments := range map[string]string{
		"serve gRPC on":    "demo",
		"load: agent":      "bench core --only service --quick --verbose",
		"warm-up 1: etcd ": "bench cluster --quick --verbose",
		"load: stock":      "bench tiers --quick --verbose",
	} {
		t.Run(arguments, func(t *testing.T) {
			t.Parallel()
			command := exec.CommandContext(t.Context(), program("kaiso-loadgen"),
				append(strings.Fields(arguments), "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))...)
			output, err := command.StdoutPipe()
			if err != nil {
				t.Fatal(err)
			}
			command.Stderr = command.Stdout
			if err := command.Start(); err != nil {
				t.Fatal(err)
			}
			var transcript strings.Builder
			// Only once, though the cue may come again: a second interrupt does not wait for the cleaning up.
			interrupt := sync.OnceFunc(func() { _ = command.Process.Signal(os.Interrupt) })
			for lines := bufio.NewScanner(io.TeeReader(output, &transcript)); lines.Scan(); {
				if strings.Contains(lines.Text(), cue) {
					interrupt()
				}
			}
			if err := command.Wait(); command.ProcessState.ExitCode() != 2 {
				t.Errorf("it ended with %v, want status 2", err)
			}
			requireText(t, transcript.String(), "interrupted")
		})
	}
}
