package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// tablesIn returns the numbers of the table files on a tier.
func tablesIn(t *testing.T, tier string) (numbers []int) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(tier, "agent-1", "*", "*.sst"))
	must(t, err)
	for _, path := range paths {
		if number, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".sst")); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// pinned keeps every level on fast, but for L0.
func pinned(level0 string) string {
	levels := fmt.Sprintf("{level: 0, tier: %s}", level0)
	for level := 1; level <= 6; level++ {
		levels += fmt.Sprintf(", {level: %d, tier: fast}", level)
	}
	return "levels: [" + levels + "], tiers: [{name: fast, cacheSize: 0}]"
}

func TestPolicySendsALevelsNextFilesToAnotherTier(t *testing.T) {
	d := newDev(t).up()
	agent := d.pid("agent-1")
	requireTexts(t, d.apply("TierPolicy", "pins", pinned("fast")).exits(0), "tierpolicy/pins created")
	writes := startPacedLoad(t, d.sdk(), 16, 5*time.Millisecond)
	eventually(t, "tables on the fast tier", func() bool { return len(tablesIn(t, d.fast)) >= 3 })
	if strays := tablesIn(t, d.slow); len(strays) > 0 {
		t.Fatalf("the slow tier already has the tables %v", strays)
	}

	before := d.status().Nodes[0].SchemeVersion
	requireTexts(t, d.apply("TierPolicy", "pins", pinned("slow")).exits(0), "tierpolicy/pins configured")
	eventually(t, "a newer scheme", func() bool { return d.status().Nodes[0].SchemeVersion > before })
	// Or other work on the machine could pass for harm, and have the policy rolled back.
	d.kaiso("scheme", "resume", "--policy", "pins", "--force").exits(0)
	// A higher number than any so far marks a new file. That it is written there, and not moved there, is a storage test.
	newest := slices.Max(append(tablesIn(t, d.fast), tablesIn(t, d.slow)...))
	eventually(t, "a new table on the slow tier", func() bool { return slices.Max(append(tablesIn(t, d.slow), 0)) > newest })
	eventually(t, "status to show L0 on the slow tier alone", func() bool {
		tiers := d.status().Nodes[0].Tiers
		return tiers[0].LevelFiles[0] == 0 && tiers[1].LevelFiles[0] > 0
	})
	writes.stop()
	writes.verify(d.sdk())
	requireTexts(t, d.kaiso("status").exits(0), "L0 on slow, L1-L6 on fast", "policy pins")
	if d.pid("agent-1") != agent {
		t.Error("the agent restarted")
	}
}

func TestProfile(t *testing.T) {
	d := newDev(t)
	d.fast = inMemory(t)
	d.up().kaiso("put", "k", "kept").exits(0)
	d.kaiso("profile", "agent-9").exits(2, `no node has the name or ID "agent-9"`)
	d.kaiso("profile", "agent-1", "--tier", "tape").exits(2, `no tier "tape", only fast, slow`)

	// The two share one measurement, or take turns.
	asJSON, asText := d.kaiso("profile", "agent-1", "--tier", "fast", "--json"), d.kaiso("profile", "--tier", "fast")
	var result struct {
		Devices []struct {
			Tier, Source  string
			Reads, Writes []struct{ Concurrency, OpsPerSecond float64 }
		}
	}
	must(t, json.Unmarshal([]byte(asJSON.exits(0)), &result))
	if len(result.Devices) != 1 {
		t.Fatalf("got %+v", result)
	}
	device := result.Devices[0]
	if device.Tier != "fast" || device.Source != "measured" || len(device.Reads) < 2 || len(device.Writes) < 2 || device.Writes[0].OpsPerSecond <= 0 {
		t.Errorf("got %+v", device)
	}
	requireTexts(t, asText.exits(0), "tier fast", "READERS", "WRITERS", "volatile")
	d.requireValue("k", "kept")
}
