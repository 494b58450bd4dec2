package costmodel

import (
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const gigabyte = 1e9

func requireNear(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= want*share) {
		t.Errorf("%s is %.6g; want %.6g", what, got, want)
	}
}

// basic is the model's basic form: devices of one speed at any concurrency, no processor time, no cache,
// and callers and threads enough to keep the busiest device busy.
func basic(keyspace Keyspace, devices ...Device) *Model {
	machine := Machine{Cores: 1, BackgroundThreads: 1000}
	for i, device := range devices {
		machine.Tiers = append(machine.Tiers, Tier{Device: device, Name: strconv.Itoa(i), Devices: 1, CapacityBytes: 1e15})
	}
	return New(machine, Load{Callers: 1000, RecordBytes: 1040, Keyspaces: []Keyspace{keyspace}})
}

func seeking(seeksPerSecond float64) Device {
	return Device{Reads: Flat(seeksPerSecond), Writes: Flat(seeksPerSecond)}
}

var lastLevelBelow = &Layout{Levels: [Levels]int{6: 1}}

// Table IV of LogStore: memory answers 70% of the reads, and the upper levels 22.7%.
func TestTableIV(t *testing.T) {
	keyspace := Keyspace{ReadsPerSecond: 1}
	keyspace.Levels[5] = Level{Bytes: 50 * gigabyte, ReadsPerSecond: 0.227}
	keyspace.Levels[6] = Level{Bytes: 50 * gigabyte, ReadsPerSecond: 1 - 0.7 - 0.227}
	hdd, ssd, nvme := seeking(60), seeking(1500), seeking(6000)
	for system, row := range map[string]struct {
		devices []Device
		want    float64
	}{
		"LDB-HDD": {[]Device{hdd}, 200}, "LS-NH": {[]Device{nvme, hdd}, 822}, "LDB-SSD": {[]Device{ssd}, 5000}, "LDB-NVMe": {[]Device{nvme}, 20000},
	} {
		if got := basic(keyspace, row.devices...).Predict(lastLevelBelow).Reads; math.Round(got) != row.want {
			t.Errorf("%s: predicted %v reads a second; want %v", system, got, row.want)
		}
	}
}

// The paper's equation 7: a record is read and written M + 1 times in each level that a device holds.
func TestWritesOfTheBasicForm(t *testing.T) {
	const growth, recordBytes, bandwidth = 10, 1040, 150e6
	keyspace := Keyspace{WritesPerSecond: 1}
	for level, bytes := range map[int]float64{4: 1, 5: 10, 6: 100} {
		keyspace.Levels[level].Bytes = bytes * gigabyte
	}
	for level, times := range Amplification(&keyspace.Levels, gigabyte/growth) {
		keyspace.Levels[level].WrittenPerWrite = times * recordBytes * float64(min(level, 1))
	}
	disk := Device{Reads: Flat(bandwidth / PageBytes), Writes: Flat(bandwidth / PageBytes), Contention: 1}
	got := basic(keyspace, seeking(1e9), disk).Predict(&Layout{Levels: [Levels]int{0, 0, 0, 0, 1, 1, 1}})
	requireNear(t, "writes a second", got.Writes, bandwidth/(2*(growth+1)*3*recordBytes), 0.01)
	if got.Bound != "compactions on 1" {
		t.Errorf("bound by %s", got.Bound)
	}
}

func twoTiers(fastBytes, callers float64, keyspaces ...Keyspace) *Model {
	return New(Machine{Cores: 8, BackgroundThreads: 4, Tiers: []Tier{
		{Device: presets["nvme"], Name: "nvme", Devices: 1, CapacityBytes: fastBytes / usableShare},
		{Device: presets["sata"], Name: "sata", Devices: 1, CapacityBytes: 1e15},
	}}, Load{Callers: callers, RecordBytes: 1000, Keyspaces: keyspaces})
}

func readsOf(heat [Slices]float64) Keyspace {
	return Keyspace{ReadsPerSecond: 1000, Levels: [Levels]Level{6: {Bytes: 10 * gigabyte, ReadsPerSecond: 1000, Heat: heat}}}
}

func TestReadsFollowTheConcurrencyCurve(t *testing.T) {
	for callers, want := range map[float64]float64{0.5: 4e3, 1: 8e3, 8: 50e3, 12: 62e3, 500: 96e3} {
		requireNear(t, "one device's reads", twoTiers(0, callers, readsOf(EvenHeat())).Predict(lastLevelBelow).Mixed, want, 0.01)
	}
	m := twoTiers(0, 1, readsOf(EvenHeat()))
	m.Tiers[1].Devices, m.Callers = 4, 4000
	requireNear(t, "four devices' reads", m.Predict(lastLevelBelow).Mixed, 4*96e3, 0.01)
}

func TestACacheTakesTheHotFiles(t *testing.T) {
	m := twoTiers(2*gigabyte, 1, readsOf([Slices]float64{0.6, 0.3, 0.05, 0.05}))
	rate := func(fastShare float64) float64 { return 1 / (fastShare/19.5e3 + (1-fastShare)/8e3) }
	cached := Layout{Levels: lastLevelBelow.Levels, CacheBytes: [MaxTiers]float64{2 * gigabyte}, HitTarget: 1}
	requireNear(t, "with a cache", m.Predict(&cached).Mixed, rate(0.9), 0.001)
	bytes, seconds := m.Migration(&Layout{}, &cached)
	requireNear(t, "the bytes to move", bytes, 2*gigabyte, 0.001)
	requireNear(t, "the time to move them", seconds, 2*gigabyte/3500e6+2*gigabyte/370e6, 0.001)

	cached.HitTarget = 0.6
	requireNear(t, "with a hit target", m.Predict(&cached).Mixed, rate(0.6), 0.001)
	cached.HitTarget, cached.Keyspaces = 1, []Allotment{Unbounded()}
	cached.Keyspaces[0].MaxBytes[0] = gigabyte / 2
	requireNear(t, "with a greatest share", m.Predict(&cached).Mixed, rate(0.3), 0.001)
}

func TestASpillLeavesTheHotFilesOnlyUnderReadsAlone(t *testing.T) {
	keyspace := readsOf([Slices]float64{0.45, 0.45, 0.05, 0.05})
	keyspace.Levels[5].Bytes = gigabyte
	fastShare := func(layout *Layout) float64 {
		m := twoTiers(2*gigabyte, 1, keyspace)
		return m.traffic(m.Place(layout), false).fetched[0] / keyspace.ReadsPerSecond
	}
	requireNear(t, "the fast share, after L5 has had its room", fastShare(&Layout{}), 0.45, 0.001)
	const spare = 2 * (cacheShare/usableShare - 1)
	cached := &Layout{CacheBytes: [MaxTiers]float64{gigabyte}, HitTarget: 1}
	requireNear(t, "with copies of the next hottest", fastShare(cached), 0.45*(1+spare), 0.001)
	keyspace.WritesPerSecond = 100
	requireNear(t, "under writes", fastShare(&Layout{}), 2.0/11, 0.001)
}

func TestOnlyTheEdgeOfAHotRangeIsCut(t *testing.T) {
	const cold = 0.1 / 8.5
	hotspot := [Slices]float64{0.6, 0.3 + cold/2, cold, cold, cold, cold, cold, cold, cold, cold}
	requireNear(t, "the reads of a hot range of 15%", readsOfHottest(&hotspot, 0.15), (0.9+0.6+hotspot[1]/2)/2, 0.001)
	var zipfian [Slices]float64
	zipfian[0] = 1 - math.Log(Slices)/math.Log(1e6)
	for i := 1; i < Slices; i++ {
		zipfian[i] = math.Log(float64(i+1)/float64(i)) / math.Log(1e6)
	}
	for name, row := range map[string]struct {
		heat  [Slices]float64
		bands int
	}{"hotspot": {hotspot, Slices + 1}, "zipfian": {zipfian, Slices}, "even": {EvenHeat(), Slices}, "cliff": {[Slices]float64{0.7, 0.3}, Slices + 1}} {
		var count int
		var sum band
		for b := range bands(&row.heat) {
			requireNear(t, name+": the bytes ahead of a band", b.ahead, sum.bytes, 1e-9)
			count, sum.bytes, sum.reads = count+1, sum.bytes+b.bytes, sum.reads+b.reads
		}
		requireNear(t, name+": the bytes of all bands", sum.bytes, 1, 1e-9)
		requireNear(t, name+": their reads", sum.reads, 1, 1e-9)
		if count != row.bands {
			t.Errorf("%s has %d bands; want %d", name, count, row.bands)
		}
	}
}

func TestABacklogTakesRoomOnlyWhileCompactionsFallBehind(t *testing.T) {
	predict := func(level0Bytes, callers float64) Throughput {
		keyspace := Keyspace{WritesPerSecond: 1000, Levels: [Levels]Level{
			0: {Bytes: level0Bytes, WrittenPerWrite: 1e3}, 5: {Bytes: gigabyte, WrittenPerWrite: 1e4}, 6: {Bytes: 10 * gigabyte, WrittenPerWrite: 1e4},
		}}
		m := twoTiers(2*gigabyte, callers, keyspace)
		m.Level0ReserveBytes = gigabyte / 4
		return New(m.Machine, m.Load).Predict(lastLevelBelow)
	}
	if without, with := predict(0, 64), predict(3*gigabyte, 64); with.Mixed > 0.8*without.Mixed {
		t.Errorf("a flood makes %+v with a backlog, and %+v without", with, without)
	}
	if without, with := predict(0, 64), predict(0.8*gigabyte, 64); with != without {
		t.Errorf("a flood makes %+v with a backlog that fits beside L5, and %+v without", with, without)
	}
	last := 0.0
	for callers := 0.1; callers < 64; callers *= 1.1 {
		rate := predict(3*gigabyte, callers).Mixed
		if rate < 0.98*last {
			t.Errorf("%.1f callers make %.0f writes a second, and fewer make %.0f", callers, rate, last)
		}
		last = max(last, rate)
	}
	if without, with := predict(0, 0.1), predict(3*gigabyte, 0.1); with != without {
		t.Errorf("a trickle makes %+v with a backlog that it would clear, and %+v without", with, without)
	}
}

func TestFilesThatCompactionsSoonReplaceAreNotCached(t *testing.T) {
	keyspace := readsOf(EvenHeat())
	keyspace.WritesPerSecond, keyspace.Levels[6].WrittenPerWrite = 100_000, 10_000
	cached := Layout{Levels: lastLevelBelow.Levels, CacheBytes: [MaxTiers]float64{gigabyte}, HitTarget: 1}
	if bytes := twoTiers(gigabyte, 8, keyspace).Place(&cached).CacheBytes[0]; bytes != 0 {
		t.Errorf("%v bytes are cached", bytes)
	}
}

func TestAWriterLimitKeepsPmemAtItsPeak(t *testing.T) {
	keyspace := Keyspace{WritesPerSecond: 1, Levels: [Levels]Level{{Bytes: 1, WrittenPerWrite: 1e6}}}
	m := basic(keyspace, presets["pmem"])
	m.BackgroundThreads = 16
	crowded := m.Predict(&Layout{}).Writes
	m.Tiers[0].WriterLimit = 4
	if limited := m.Predict(&Layout{}).Writes; limited < 1.5*crowded {
		t.Errorf("16 writers make %.0f writes a second, and 4 make %.0f", crowded, limited)
	}
}

func TestHistory(t *testing.T) {
	report := func(writes, written float64) *kaisov1.WorkloadReport {
		return &kaisov1.WorkloadReport{
			WritesPerSecond: writes, LogBytesPerSecond: 100 * writes, Callers: 4, Level0ReserveBytes: 1e6,
			Levels: []*kaisov1.LevelWorkload{{Bytes: 1e6, WrittenBytesPerSecond: written}},
		}
	}
	h := History{}.With(report(1, 0), time.Second)
	if h.Load.Keyspaces != nil {
		t.Error("one call a second counts as a load")
	}
	for second := range 600 {
		h = h.With(report(1000, float64(second%10/9)*3e6), time.Second)
	}
	requireNear(t, "the bytes of bursts, for each write", h.Load.Keyspaces[0].Levels[0].WrittenPerWrite, 300, 0.05)
	for _, quiet := range []float64{0, math.NaN(), math.Inf(1), -1} {
		h = h.With(report(quiet, quiet), time.Minute)
		requireNear(t, "the writes after a pause", h.Load.Keyspaces[0].WritesPerSecond, 1000, 0.001)
	}
}

func TestDebtCountsBeforeItIsPaid(t *testing.T) {
	var h History
	for second := range uint64(100) {
		h = h.With(&kaisov1.WorkloadReport{
			WritesPerSecond: 1000, LogBytesPerSecond: 1e5, Callers: 4, Level0ReserveBytes: 1e5,
			Levels: []*kaisov1.LevelWorkload{{Bytes: second * 1e5, WrittenBytesPerSecond: 1e5}, {Bytes: 1e9}},
		}, time.Second)
	}
	requireNear(t, "the bytes that each write owes the level below L0", h.Load.Keyspaces[0].Levels[1].WrittenPerWrite, 100, 0.15)
}

func TestPresetsAreThoseOfTheStorageLibrary(t *testing.T) {
	source, err := os.ReadFile("../../node-agent/storage/src/model/presets.cc")
	if err != nil {
		t.Fatal(err)
	}
	found := regexp.MustCompile(`(?s)\.name = "(\w+)",\s*\.reads = (.*?)\.writes = (.*?)\.least_bytes = (\w+),\s*\.one_channel = (\w+)`).FindAllStringSubmatch(string(source), -1)
	if len(found) != len(presets) {
		t.Fatalf("the library has %d presets; want %d", len(found), len(presets))
	}
	speeds := func(text string) (curve Curve, stream float64) {
		var numbers []float64
		for _, number := range regexp.MustCompile(`\d[\d.e]*`).FindAllString(text, -1) {
			value, _ := strconv.ParseFloat(number, 64)
			numbers = append(numbers, value)
		}
		if strings.HasPrefix(text, "{Level") {
			return Flat(numbers[0]), numbers[1]
		}
		// Memory streams as fast as it moves pages.
		return Curve(numbers), append(slices.Clone(numbers), numbers[0]*PageBytes)[len(curve)]
	}
	for _, preset := range found {
		want := Device{ByteAddressable: preset[4] != "kPageBytes", Contention: map[string]float64{"true": 1}[preset[5]]}
		want.Reads, want.StreamRead = speeds(preset[2])
		want.Writes, want.StreamWrite = speeds(preset[3])
		if got, _ := Preset(preset[1]); got != want {
			t.Errorf("%s is %v; the library has %v", preset[1], got, want)
		}
	}
}
