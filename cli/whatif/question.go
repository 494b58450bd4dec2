package whatif

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/yamldoc"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const mostPrice = 1e15

// question is the file that `kaiso plan` reads.
type question struct {
	Data struct {
		Size       size.Bytes `yaml:"size"`
		RecordSize size.Bytes `yaml:"recordSize"`
		Replicas   int        `yaml:"replicas"`
	} `yaml:"data"`
	Workload struct {
		ReadPercent     *float64 `yaml:"readPercent"`
		Keys            string   `yaml:"keys"`
		Skew            *float64 `yaml:"skew"`
		HotKeysPercent  *float64 `yaml:"hotKeysPercent"`
		HotCallsPercent *float64 `yaml:"hotCallsPercent"`
	} `yaml:"workload"`
	Target struct {
		OpsPerSecond float64 `yaml:"opsPerSecond"`
	} `yaml:"target"`
	Node struct {
		Cores             int           `yaml:"cores"`
		Callers           int           `yaml:"callers"`
		BackgroundThreads int           `yaml:"backgroundThreads"`
		CPUPerCall        time.Duration `yaml:"cpuPerCall"`
		BlockCache        size.Bytes    `yaml:"blockCache"`
		Price             float64       `yaml:"price"`
		MemoryPricePerGiB float64       `yaml:"memoryPricePerGiB"`
	} `yaml:"node"`
	Tiers []tier `yaml:"tiers"`
}

type tier struct {
	Name       string         `yaml:"name"`
	Role       string         `yaml:"role"`
	Preset     string         `yaml:"preset"`
	Profile    map[string]any `yaml:"profile"`
	Devices    *int           `yaml:"devices"`
	Capacity   size.Bytes     `yaml:"capacity"` // Of each device.
	PricePerTB float64        `yaml:"pricePerTB"`

	device costmodel.Device
}

// readQuestion returns a valid question, with its defaults filled in. The name is for errors.
func readQuestion(name string, r io.Reader) (*question, error) {
	documents, err := yamldoc.Read(name, r)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, fmt.Errorf("%s is empty: `kaiso plan --example` prints a file to start from", name)
	case len(documents) > 1:
		return nil, documents[1].Errorf("", "a second document begins here, but the file must hold one")
	}
	q, check := &question{}, checker{Document: documents[0]}
	q.Data.RecordSize, q.Data.Replicas, q.Workload.Keys = size.KiB, 3, "uniform"
	q.Node.Cores, q.Node.Callers, q.Node.BackgroundThreads, q.Node.CPUPerCall, q.Node.BlockCache = 16, 64, 4, 30*time.Microsecond, 256*size.MiB
	if err := check.Decode(q); err != nil {
		return nil, err
	}
	check.that(q.Data.Size >= size.MiB, "data.size", "give the size of the keys and values, at least 1MiB, like 20TB")
	check.that(q.Data.RecordSize > 0 && q.Data.RecordSize <= min(limits.ValueBytes, q.Data.Size), "data.recordSize",
		"give 1 byte to %s, and no more than data.size", size.Bytes(limits.ValueBytes))
	check.that(slices.Contains([]int{1, 3, 5}, q.Data.Replicas), "data.replicas", "found %d: use 1, 3 or 5", q.Data.Replicas)
	check.workload(q)
	check.within("target.opsPerSecond", q.Target.OpsPerSecond, 0, 1e12)
	check.within("node.cores", float64(q.Node.Cores), 1, 4096)
	check.within("node.callers", float64(q.Node.Callers), 1, 100_000)
	check.within("node.backgroundThreads", float64(q.Node.BackgroundThreads), 1, 256)
	check.that(q.Node.CPUPerCall >= time.Microsecond && q.Node.CPUPerCall <= time.Second, "node.cpuPerCall", "found %s: give 1us to 1s", q.Node.CPUPerCall)
	check.that(q.Node.BlockCache <= 4*size.TiB, "node.blockCache", "found %s: give at most 4TiB", q.Node.BlockCache)
	check.within("node.price", q.Node.Price, 0, mostPrice)
	check.within("node.memoryPricePerGiB", q.Node.MemoryPricePerGiB, 0, mostPrice)
	check.tiers(q.Tiers)
	return q, check.err
}

// checker keeps the first fault.
type checker struct {
	yamldoc.Document
	err error
}

func (c *checker) that(holds bool, path, format string, arguments ...any) {
	if !holds && c.err == nil {
		c.err = c.Errorf(path, format, arguments...)
	}
}

func (c *checker) within(path string, value, least, most float64) {
	c.that(value >= least && value <= most, path, "found %g: give %g to %g", value, least, most)
}

func (c *checker) workload(q *question) {
	w := &q.Workload
	c.that(w.ReadPercent != nil, "workload.readPercent", "is missing: give the share of calls that read, from 0 to 100")
	c.that(slices.Contains([]string{"uniform", "zipfian", "hotspot"}, w.Keys), "workload.keys", "found %.64q: use uniform, zipfian or hotspot", w.Keys)
	c.that(w.Skew == nil || w.Keys == "zipfian", "workload.skew", "needs keys: zipfian")
	c.that(w.HotKeysPercent == nil && w.HotCallsPercent == nil || w.Keys == "hotspot", "workload.keys", "must be hotspot with hotKeysPercent or hotCallsPercent")
	w.Skew, w.HotKeysPercent, w.HotCallsPercent = cmp.Or(w.Skew, new(0.99)), cmp.Or(w.HotKeysPercent, new(15.0)), cmp.Or(w.HotCallsPercent, new(90.0))
	c.within("workload.readPercent", *cmp.Or(w.ReadPercent, new(0.0)), 0, 100)
	c.within("workload.skew", *w.Skew, 0, 2)
	c.within("workload.hotKeysPercent", *w.HotKeysPercent, 0.001, 99)
	c.within("workload.hotCallsPercent", *w.HotCallsPercent, *w.HotKeysPercent, 100)
}

func (c *checker) tiers(tiers []tier) {
	c.that(len(tiers) > 0 && len(tiers) <= costmodel.MaxTiers, "tiers", "list 1 to %d tiers, fastest first", costmodel.MaxTiers)
	for i := range tiers {
		t, path := &tiers[i], fmt.Sprintf("tiers[%d]", i)
		t.Name, t.Devices = cmp.Or(t.Name, t.Preset), cmp.Or(t.Devices, new(1))
		c.that((t.Preset == "") != (t.Profile == nil), path, "give either a preset (%s) or a profile", costmodel.PresetNames)
		c.that(len(t.Name) > 0 && len(t.Name) <= 64, path+".name", "give a name of 1 to 64 bytes")
		c.that(!slices.ContainsFunc(tiers[:i], func(other tier) bool { return other.Name == t.Name }), path+".name", "%.64q is used twice: give each tier its own name", t.Name)
		c.that(t.Role == "" || t.Role == "data" || t.Role == "cache", path+".role", "found %.64q: use data or cache", t.Role)
		c.that(t.Role != "cache" || i < len(tiers)-1, path+".role", "the last tier must hold data")
		c.that(t.Capacity >= size.MiB, path+".capacity", "give the size of each device, at least 1MiB, like 4TB")
		c.within(path+".devices", float64(*t.Devices), 1, 1024)
		c.within(path+".pricePerTB", t.PricePerTB, 0, mostPrice)
		c.device(t, path)
	}
}

func (c *checker) device(t *tier, path string) {
	var usable bool
	if t.Profile == nil {
		t.device, usable = costmodel.Preset(t.Preset)
		c.that(usable, path+".preset", "found %.64q: use %s", t.Preset, costmodel.PresetNames)
		return
	}
	profile := &kaisov1.DeviceProfile{}
	encoded, err := json.Marshal(t.Profile)
	if err == nil {
		err = protojson.Unmarshal(encoded, profile)
	}
	c.that(err == nil, path+".profile", "is not a profile as in an agent's config: %v", err)
	t.device, usable = costmodel.DeviceOf(profile)
	c.that(usable, path+".profile", "give reads and writes, each a list of concurrency and opsPerSecond, in rising order of concurrency")
}
