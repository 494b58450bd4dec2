package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const megabyte = 1 << 20

// tuned is one node, its cluster, and a controller that gives it each scheme as soon as that is due.
type tuned struct {
	Cluster
	node   Node
	advice Advice
	causes []Cause
}

// newTuned has a fast tier of 256 MiB, and a local rule that puts all but L6 there.
func newTuned(fast, slow string) *tuned {
	storage := &kaisov1.StorageReport{ProposedScheme: &kaisov1.Scheme{
		LogTier: "fast", Reason: "L6 does not fit", Tiers: []*kaisov1.TierScheme{{Name: "fast", CacheBytes: 32 * megabyte, WriterLimit: 3}, {Name: "slow"}},
	}}
	for _, tier := range strings.Fields("fast fast fast fast fast fast slow") {
		storage.ProposedScheme.Levels = append(storage.ProposedScheme.Levels, &kaisov1.LevelScheme{Tier: tier})
	}
	for name, capacity := range []uint64{256 * megabyte, 1 << 40} {
		device := &kaisov1.DeviceReport{CapacityBytes: capacity, Profile: presetProfile([]string{fast, slow}[name])}
		storage.Tiers = append(storage.Tiers, &kaisov1.TierReport{Name: []string{"fast", "slow"}[name], Role: "data", CapacityBytes: capacity, Devices: []*kaisov1.DeviceReport{device}})
	}
	n := &tuned{node: Node{
		NodeRecord: &kaisov1.NodeRecord{NodeId: "a", Name: "a", Zone: "east", Labels: map[string]string{"disk": "mixed"}}, Live: true,
		Report: &kaisov1.NodeReport{Storage: storage}, Replicas: map[uint64]*kaisov1.ShardReport{},
	}}
	n.Cluster = Cluster{Now: time.Unix(1e9, 0), Nodes: map[string]Node{"a": n.node}, Policies: map[string]*kaisov1.TierPolicy{}, Keyspaces: map[uint64]*kaisov1.KeyspaceRecord{}}
	for i, name := range []string{"one", "two"} {
		id := uint64(i + 1)
		n.Keyspaces[id] = &kaisov1.KeyspaceRecord{Id: id, Keyspace: &kaisov1.Keyspace{Name: name, Replicas: 1, Labels: map[string]string{"team": "shop"}}}
		n.node.Replicas[id] = &kaisov1.ShardReport{Shard: &kaisov1.ShardDescriptor{KeyspaceId: id}}
	}
	return n
}

func presetProfile(name string) *kaisov1.DeviceProfile {
	if device, known := costmodel.Preset(name); known {
		return device.Profile()
	}
	return nil
}

// keyspaceLoad has 1 GiB in L6 and 128 MiB in L5. Nine in ten reads fall on a fifth of L6.
func keyspaceLoad(id uint64, reads, writes float64) *kaisov1.KeyspaceWorkload {
	written := writes * 1000
	return &kaisov1.KeyspaceWorkload{KeyspaceId: id, ReadsPerSecond: reads, WritesPerSecond: writes, Levels: []*kaisov1.LevelWorkload{
		{Bytes: 8 * megabyte, WrittenBytesPerSecond: written}, {}, {}, {}, {},
		{Bytes: 128 * megabyte, WrittenBytesPerSecond: 5 * written, ReadsPerSecond: reads / 100},
		{Bytes: 1024 * megabyte, WrittenBytesPerSecond: 5 * written, ReadsPerSecond: reads, ReadShares: []float32{.45, .9, .92, .94, .95, .96, .97, .98, .99}},
	}}
}

func (n *tuned) report(change func(*kaisov1.StorageReport)) {
	n.node.Report = proto.CloneOf(n.node.Report)
	change(n.node.Report.Storage)
	n.Nodes["a"] = n.node
}

func (n *tuned) load(keyspaces ...*kaisov1.KeyspaceWorkload) {
	load := &kaisov1.WorkloadReport{Keyspaces: keyspaces, Callers: 8, Cores: 8, BackgroundThreads: 4, LogReserveBytes: 16 * megabyte, Level0ReserveBytes: 32 * megabyte}
	for _, keyspace := range keyspaces {
		load.ReadsPerSecond += keyspace.ReadsPerSecond
		load.WritesPerSecond += keyspace.WritesPerSecond
	}
	load.LogBytesPerSecond = load.WritesPerSecond * 1000
	n.report(func(s *kaisov1.StorageReport) { s.Workload = load })
}

// run plans once a second, and returns the causes of the schemes that it gave.
func (n *tuned) run(seconds int) []Cause {
	before := len(n.causes)
	for range seconds {
		n.Now, n.node.Report = n.Now.Add(time.Second), &kaisov1.NodeReport{Storage: proto.CloneOf(n.node.Report.Storage)}
		if n.advice = NewRules(n.Cluster).Advise(n.node, n.advice); n.advice.Due != NotDue {
			n.causes = append(n.causes, n.advice.Due)
			n.node.Scheme = proto.CloneOf(n.advice.Scheme)
			n.node.Scheme.Version = uint64(len(n.causes)) + n.node.versionInForce()
		}
	}
	return n.causes[before:]
}

func (n *tuned) expect(t *testing.T, when string, seconds int, levels string, causes ...Cause) {
	t.Helper()
	if got := n.run(seconds); !slices.Equal(got, causes) || !regexp.MustCompile(levels).MatchString(initials(n.node.Scheme.Levels)) {
		t.Fatalf("%s: the levels are %s after the causes %v; want %s after %v\n%q", when, initials(n.node.Scheme.Levels), got, levels, causes, n.advice.Reasons)
	}
}

func initials(levels []*kaisov1.LevelScheme) (text string) {
	for _, level := range levels {
		text += level.Tier[:1]
	}
	return text
}

// admit applies policies, each given as "NAME: SPEC".
func (n *tuned) admit(t *testing.T, policies ...string) (warnings []string, err error) {
	t.Helper()
	var text string
	for _, policy := range policies {
		name, spec, _ := strings.Cut(policy, ":")
		text += fmt.Sprintf("{apiVersion: kaiso.dev/v1alpha1, kind: TierPolicy, metadata: {name: %s}, spec: {%s}}\n---\n", name, spec)
	}
	resources, err := resource.Read("f", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	changes, _, err := Admit(n.Cluster, resources)
	for _, policy := range changes.Policies {
		n.Policies[policy.Name] = policy
	}
	return PolicyWarnings(n.Cluster, resources), err
}

func (n *tuned) mustAdmit(t *testing.T, policies ...string) []string {
	t.Helper()
	warnings, err := n.admit(t, policies...)
	if err != nil {
		t.Fatal(err)
	}
	return warnings
}

func TestWithoutAProfileOrALoadTheLocalRuleHolds(t *testing.T) {
	unmeasured, idle := newTuned("nvme", ""), newTuned("nvme", "sata")
	unmeasured.load(keyspaceLoad(1, 10_000, 0))
	for _, n := range []*tuned{unmeasured, idle} {
		n.expect(t, "at first", 60, "ffffffs", FirstScheme)
		if _, predicts := n.advice.Predict(n.node.Scheme); predicts || !SamePlacement(n.node.Scheme, n.node.Report.Storage.ProposedScheme) {
			t.Errorf("got %v, and a prediction: %v", n.node.Scheme, predicts)
		}
		n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Reason = "other words" })
		n.expect(t, "with another reason", 2, "ffffffs")
		n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Levels[5].Tier = "slow" })
		n.expect(t, "with another proposal", 2, "fffffss", LocalRule)
		n.report(func(s *kaisov1.StorageReport) { s.Scheme = &kaisov1.Scheme{Version: 9} })
		n.expect(t, "ahead of a restored etcd", 2, "fffffss", FirstScheme)
		if n.node.Live = false; NewRules(n.Cluster).Advise(n.node, n.advice).Scheme != nil {
			t.Error("a node that is down has a scheme")
		}
	}
}

func TestAChangeOfLoadChangesTheScheme(t *testing.T) {
	n := newTuned("nvme", "sata")
	n.load(keyspaceLoad(1, 0, 10_000))
	n.expect(t, "under writes", 60, "ffffffs", FirstScheme)
	n.load(keyspaceLoad(1, 50_000, 0))
	n.expect(t, "just after the reads begin", 9, "ffffffs")
	if !n.advice.Waits() {
		t.Errorf("the advice is %q", n.advice.Reasons)
	}
	before, _ := n.advice.Predict(n.node.Scheme)
	n.expect(t, "under reads", 20, ".....ss", GainRepays)
	if after := n.advice.Predicted; after.Mixed < 1.3*before.Mixed || n.node.Scheme.LogTier != "fast" {
		t.Errorf("predicted %v before, and %v after", before, after)
	}
	n.load(keyspaceLoad(1, 0, 0))
	n.expect(t, "in a pause", 600, ".....ss")
	n.advice = Advice{}
	n.expect(t, "in a pause, with a new controller", 60, ".....ss")
}

func TestUnderReadsAloneACacheIsPreferredToASpill(t *testing.T) {
	n := newTuned("nvme", "hdd")
	load := keyspaceLoad(1, 50_000, 0)
	load.Levels[5], load.Levels[6].ReadShares = &kaisov1.LevelWorkload{}, []float32{.99, 1, 1, 1, 1, 1, 1, 1, 1}
	n.load(load)
	n.expect(t, "at first", 60, "s$", FirstScheme)
	if scheme := n.node.Scheme; scheme.CacheHitTarget != 1 || scheme.Tiers[0].CacheBytes != 256*megabyte {
		t.Errorf("the cache does not take all the hot files: %v", scheme)
	}
}

func TestALargeMigrationWaitsUntilItIsRepaid(t *testing.T) {
	const scale = 1024
	n := newTuned("nvme", "sata")
	n.report(func(s *kaisov1.StorageReport) { s.Tiers[0].Devices[0].CapacityBytes *= scale })
	n.expect(t, "at first", 1, "ffffffs", FirstScheme)
	load := keyspaceLoad(1, 50_000, 0)
	load.Levels[5].Bytes, load.Levels[6].Bytes = load.Levels[5].Bytes*scale, load.Levels[6].Bytes*scale
	n.load(load)
	n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Tiers[0].CacheBytes *= scale })
	n.expect(t, "while 128 GiB would take longer to move than has been lost", 400, "ffffffs")
	n.expect(t, "later", 600, ".....ss", GainRepays)
}

func TestDataThatOutgrowsTheFastTierFollowsTheLocalRuleAtOnce(t *testing.T) {
	n := newTuned("nvme", "sata")
	n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Levels[6].Tier = "fast" })
	n.expect(t, "while empty", 1, "fffffff", FirstScheme)
	n.load(keyspaceLoad(1, 0, 10_000))
	n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Levels[6].Tier = "slow" })
	n.expect(t, "once filled", 1, "ffffffs", LocalRule)
}

// On a real disk, much of a busy node's processor time goes into its slow reads.
func TestBusyProcessorsHideNoGain(t *testing.T) {
	n := newTuned("pmem", "sata")
	n.load(keyspaceLoad(1, 50_000, 0))
	load := n.node.Report.Storage.Workload
	load.Cores, load.BusyCores, load.Readers = 2, 2, 7.5
	n.expect(t, "under reads", 1, ".....ss", FirstScheme)
}

func TestWhereTheModelSeesNoDifferenceTheLocalRuleLeads(t *testing.T) {
	n := newTuned("nvme", "nvme")
	n.load(keyspaceLoad(1, 10_000, 0))
	n.node.Report.Storage.Workload.Callers = 1
	n.expect(t, "with one caller on like devices", 1, "ffffffs", FirstScheme)
	n.report(func(s *kaisov1.StorageReport) { s.ProposedScheme.Levels[5].Tier = "slow" })
	n.expect(t, "just after the rule changes", 5, "ffffffs")
	n.expect(t, "later", 20, "fffffss", GainRepays)
}

func TestAChangeOfDevicesChangesTheScheme(t *testing.T) {
	n := newTuned("nvme", "sata")
	n.load(keyspaceLoad(1, 1000, 10_000))
	n.expect(t, "at first", 1, "ffffffs", FirstScheme)
	for _, state := range []kaisov1.DeviceState{kaisov1.DeviceState_DEVICE_STATE_DRAINING, kaisov1.DeviceState_DEVICE_STATE_SLOW, kaisov1.DeviceState_DEVICE_STATE_FAILED} {
		n.report(func(s *kaisov1.StorageReport) { s.Tiers[0].Devices[0].State = state })
		n.expect(t, state.String(), 1, "sssssss", DevicesChanged)
		n.report(func(s *kaisov1.StorageReport) { s.Tiers[0].Devices[0].State = kaisov1.DeviceState_DEVICE_STATE_ACTIVE })
		n.expect(t, "once it is back", 1, "ffffffs", DevicesChanged)
	}
	n.report(func(s *kaisov1.StorageReport) { s.Tiers[0].Devices[0].Profile = presetProfile("hdd") })
	if causes := n.run(30); !slices.Equal(causes, []Cause{GainRepays}) || n.node.Scheme.LogTier != "slow" {
		t.Errorf("with a far slower profile: %v after the causes %v", n.node.Scheme, causes)
	}
}

// Every figure of every report is off by a factor of up to 1.5 either way, at mixes on both sides of
// where the best scheme changes.
func TestNoisyFiguresDoNotMakeItFlap(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(os.Getenv("KAISO_SEED"), 10, 64)
	if err != nil {
		seed = 1
	}
	t.Logf("KAISO_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	noise := func() float64 { return math.Pow(1.5, 2*random.Float64()-1) }
	ends := map[string]bool{}
	for writes := 250.0; writes <= 64_000; writes *= math.Sqrt2 {
		n := newTuned("nvme", "sata")
		for range 1200 {
			load := keyspaceLoad(1, 20_000*noise(), writes*noise())
			for _, level := range load.Levels {
				level.WrittenBytesPerSecond *= noise()
				level.ReadsPerSecond *= noise()
			}
			load.Levels[0].Bytes = uint64(float64(load.Levels[0].Bytes) * noise())
			n.load(load)
			n.node.Report.Storage.Workload.Callers *= noise()
			n.run(1)
		}
		if ends[initials(n.node.Scheme.Levels)] = true; len(n.causes) > 3 {
			t.Errorf("at %.0f writes a second, 20 minutes brought the causes %v", writes, n.causes)
		}
	}
	if len(ends) < 2 {
		t.Errorf("every mix ended with %v, so none lay near a border", ends)
	}
}

func TestALoadThatSwingsIsSoonLeftAlone(t *testing.T) {
	n := newTuned("nvme", "sata")
	swings := func(count int) (changes int) {
		for range count {
			n.load(keyspaceLoad(1, 0, 20_000))
			changes += len(n.run(30))
			n.load(keyspaceLoad(1, 50_000, 0))
			changes += len(n.run(30))
		}
		return changes
	}
	if early, late := swings(5), swings(30); early < 3 || late > 0 {
		t.Errorf("the first 5 swings brought %d schemes, and the next 30 brought %d", early, late)
	}
}

func BenchmarkAdvise(b *testing.B) {
	for _, count := range []uint64{1, 4, 32} {
		b.Run(fmt.Sprint(count, " keyspaces"), func(b *testing.B) {
			n := newTuned("nvme", "sata")
			var keyspaces []*kaisov1.KeyspaceWorkload
			for id := range count {
				load := keyspaceLoad(id+1, 10_000/float64(id+1), 1000/float64(count))
				for _, level := range load.Levels {
					level.Bytes /= count
				}
				keyspaces = append(keyspaces, load)
			}
			n.load(keyspaces...)
			n.run(1)
			for rules := NewRules(n.Cluster); b.Loop(); {
				rules.Advise(n.node, Advice{})
			}
		})
	}
}
