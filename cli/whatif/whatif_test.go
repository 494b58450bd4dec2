package whatif

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
)

func run(input string, arguments ...string) (string, error) {
	var out bytes.Buffer
	cmd := Command()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append([]string{}, arguments...))
	cmd.SetIn(strings.NewReader(input))
	cmd.SetOut(&out)
	err := cmd.Execute()
	return out.String(), err
}

func ask(t *testing.T, input string) (a answer) {
	t.Helper()
	out, err := run(input, "-f", "-", "--json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &a)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func changed(t *testing.T, old, replacement string) string {
	t.Helper()
	if !strings.Contains(example, old) {
		t.Fatalf("the example has no %q", old)
	}
	return strings.Replace(example, old, replacement, 1)
}

func TestExample(t *testing.T) {
	printed, _ := run("", "--example")
	a := ask(t, printed)
	small := a.SmallestFast
	if a.Predicted.OpsPerSecond < a.Target || small.OpsPerSecond < a.Target || small.CapacityBytes >= a.Tiers[0].CapacityBytes || small.Cost >= a.Cost {
		t.Errorf("got %+v, and as the smallest %+v", a, small)
	}
	if want := float64(a.Nodes) * (3000 + 4*float64(a.MemoryBytes)/(1<<30) + 4*150 + 16*70); math.Abs(a.Cost-want) > 0.01 {
		t.Errorf("the cost is %v; want %v", a.Cost, want)
	}
	for capacity, more := range map[uint64]bool{small.CapacityBytes: false, small.CapacityBytes * 9 / 10: true} {
		if nodes := ask(t, changed(t, "capacity: 4TB", fmt.Sprint("capacity: ", capacity))).Nodes; nodes > a.Nodes != more {
			t.Errorf("a fast tier of %d bytes needs %d nodes, against %d", capacity, nodes, a.Nodes)
		}
	}
	table, _ := run(printed, "-f", "-")
	t.Log(table)
	for _, want := range []string{a.Scheme, small.Scheme, "reads/s alone", "of memory each"} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is not in the table", want)
		}
	}
}

// One disk of 60 seeks a second, and nothing in memory, leaves sums that can be done by hand.
func TestNodesFollowFromSpaceAndFromSpeed(t *testing.T) {
	const disks = "{data: {size: 1TB, replicas: 3}, workload: {readPercent: 100}, node: {blockCache: 0}, target: {opsPerSecond: %d}, tiers: [%s]}"
	for _, disk := range []string{
		"{preset: hdd, capacity: 1TB}",
		"{name: own, capacity: 1TB, profile: {reads: [{concurrency: 1, opsPerSecond: 60}], writes: [{concurrency: 1, opsPerSecond: 60}]}}",
	} {
		for target, nodes := range map[int]int{0: 4, 590: 10, 610: 11} {
			if a := ask(t, fmt.Sprintf(disks, target, disk)); a.Nodes != nodes || a.Predicted.OpsPerSecond != float64(60*nodes) {
				t.Errorf("a target of %d: got %+v; want %d nodes", target, a, nodes)
			}
		}
	}
}

func TestWhatHelpsNeedsFewerNodes(t *testing.T) {
	const shape = "{data: {size: 20TB}, workload: {%s}, target: {opsPerSecond: 1e5}, tiers: [{preset: nvme, capacity: 1TB, role: %s}, {preset: hdd, capacity: 16TB, devices: 8}]}"
	nodes := func(workload, role string) int { return ask(t, fmt.Sprintf(shape, workload, role)).Nodes }
	even := nodes("readPercent: 90", "data")
	if hot, skewed := nodes("readPercent: 90, keys: hotspot, hotCallsPercent: 99", "data"), nodes("readPercent: 90, keys: zipfian", "data"); hot >= even || skewed >= even {
		t.Errorf("even keys need %d nodes, a hot range %d and zipfian keys %d", even, hot, skewed)
	}
	if data, cache := nodes("readPercent: 0", "data"), nodes("readPercent: 0", "cache"); data >= cache {
		t.Errorf("writes need %d nodes with a fast tier for data, and %d with one for copies", data, cache)
	}
}

func TestRefusals(t *testing.T) {
	for want, input := range map[string]string{
		"is empty":                       "# nothing",
		"a second document":              example + "---\n" + example,
		`did you mean "cores"?`:          changed(t, "cores:", "core:"),
		":3: data.size:":                 changed(t, "20TB", "20"),
		"use 1, 3 or 5":                  changed(t, "replicas: 3", "replicas: 0"),
		"readPercent: is missing":        changed(t, "readPercent: 95", ""),
		"give 0 to 100":                  changed(t, "readPercent: 95", "readPercent: 101"),
		"node.price":                     changed(t, "price: 3000", "price: .nan"),
		"must be hotspot":                changed(t, "keys: hotspot", "keys: zipfian"),
		"use pmem, nvme, sata or hdd":    changed(t, "preset: nvme", "preset: tape"),
		"give reads and writes":          changed(t, "preset: nvme", "profile: {reads: []}"),
		"is not a profile":               changed(t, "preset: nvme", "profile: {speed: 1}"),
		"is used twice":                  changed(t, "name: slow", "name: fast"),
		"the last tier must hold data":   changed(t, "name: slow", "role: cache"),
		"tiers[1].devices: found 0":      changed(t, "devices: 2", "devices: 0"),
		"would not hold the data":        changed(t, "20TB", "1EB"),
		"even 10000 nodes would make on": changed(t, "1200000", "1e12"),
	} {
		if _, err := run(input, "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
	if _, err := run(""); err == nil || !strings.Contains(err.Error(), "--example") {
		t.Errorf("with no file: %v", err)
	}
}
