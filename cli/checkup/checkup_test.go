package checkup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/placement-controller/overview"
)

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachFaultOfAConfigIsNamed(t *testing.T) {
	memory, err := os.MkdirTemp("/dev/shm", "kaiso-checkup-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(memory) })
	config := writeConfig(t, fmt.Sprintf(`
aFieldOfALaterAgent: 1
Tiers:
  - {name: pmem, driver: pmem, devices: [{path: %[1]s, capacity: 1024}]}
  - {name: allowed, allowVolatile: True, devices: [{path: %[1]s, capacity: 1PiB}]}
  - {name: disk, devices: [{path: unmounted, capacity: 1GiB}, {path: gone, capacity: 1GiB, failed: true}]}
`, memory))
	devices, err := Devices(config, nil)
	if err != nil || len(devices) != 3 {
		t.Fatalf("%v, %v", devices, err)
	}
	notes := Examine(devices)
	for text, severity := range map[string]overview.Severity{
		"(tier pmem) is on tmpfs":                              overview.OK,
		"(tier pmem) lies in memory, so the agent refuses":     overview.Critical,
		"(tier allowed) lies in memory, and a power cut":       overview.Info,
		"are on one file system":                               overview.Warning,
		"the capacities on it come to 1PiB":                    overview.Warning,
		filepath.Dir(config) + "/unmounted (tier disk) cannot": overview.Critical,
	} {
		if !slices.ContainsFunc(notes, func(n overview.Note) bool {
			return strings.Contains(n.Text, text) && n.Severity == severity && (n.Advice != "") == (severity != overview.OK)
		}) {
			t.Errorf("no %s note has %q: %v", severity, text, notes)
		}
	}
	if left, err := os.ReadDir(memory); len(left) > 0 || err != nil {
		t.Errorf("it left %v (%v)", left, err)
	}
}

func TestDevicesAreJudgedByWhatTheyTurnOutToBe(t *testing.T) {
	for want, found := range map[string]trial{
		"falls back to msync":    {Device: Device{Pmem: true}, fileSystem: "ext4"},
		"is persistent memory":   {fileSystem: "xfs", dax: true},
		"refuses direct I/O":     {fileSystem: "btrfs"},
		"syncs and locks":        {fileSystem: "nfs", direct: true},
		"container's own files":  {fileSystem: "overlay", direct: true},
		"is on ext4, with 0B fr": {fileSystem: "ext4", direct: true},
	} {
		if notes := found.notes(); !strings.Contains(notes[len(notes)-1].Text, want) {
			t.Errorf("want %q last: %v", want, notes)
		}
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":            "needs a list `tiers`",
		"tiers: fast": "needs a list `tiers`",
		"tiers: [{name: a, devices: [{path: p, capacity: much}]}]": `tier "a" needs a path, and a capacity`,
		"tiers: [": "agent.yaml",
	} {
		if _, err := Devices(writeConfig(t, text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
