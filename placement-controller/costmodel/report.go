package costmodel

import (
	"cmp"
	"fmt"
	"math"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The profiler sets this many readers beside the writer whose speed it reports.
const readersBesideWriter = 4

// InUse tells whether a device takes new files.
func InUse(device *kaisov1.DeviceReport) bool {
	return device.State == kaisov1.DeviceState_DEVICE_STATE_UNSPECIFIED || device.State == kaisov1.DeviceState_DEVICE_STATE_ACTIVE
}

// CapacityInUse is that of a tier, less its devices that take no new files.
func CapacityInUse(tier *kaisov1.TierReport) (bytes uint64) {
	if len(tier.Devices) == 0 {
		return tier.CapacityBytes // The report was cut short.
	}
	for _, device := range tier.Devices {
		if InUse(device) {
			bytes += device.CapacityBytes
		}
	}
	return bytes
}

// MachineOf describes a node by its report, or says why it cannot be modelled.
func MachineOf(report *kaisov1.StorageReport) (Machine, error) {
	if len(report.GetTiers()) > MaxTiers {
		return Machine{}, fmt.Errorf("it has more than %d tiers", MaxTiers)
	}
	load := report.GetWorkload()
	m := Machine{
		Cores: int(max(load.GetCores(), 1)), BackgroundThreads: int(max(load.GetBackgroundThreads(), 1)),
		LogReserveBytes: float64(load.GetLogReserveBytes()), Level0ReserveBytes: float64(load.GetLevel0ReserveBytes()),
	}
	for _, reported := range report.GetTiers() {
		tier, profiled := tierOf(reported)
		if !profiled {
			return Machine{}, fmt.Errorf("tier %s has no profile yet", tier.Name)
		}
		for _, scheme := range report.GetProposedScheme().GetTiers() {
			if scheme.Name == tier.Name {
				tier.WriterLimit = int(scheme.WriterLimit)
			}
		}
		m.Tiers = append(m.Tiers, tier)
	}
	// A replica keeps about two threads busy, since its compactions mostly wait for one another.
	if replicas := replicasOf(report); replicas > 0 {
		m.BackgroundThreads = min(m.BackgroundThreads, 2*replicas)
	}
	if m.LastDataTier() < 0 {
		return Machine{}, fmt.Errorf("none of its %d tiers takes data", len(m.Tiers))
	}
	return m, nil
}

// replicasOf counts those of one tier, since each keeps to one device in every tier.
func replicasOf(report *kaisov1.StorageReport) (most int) {
	for _, tier := range report.Tiers {
		var replicas int
		for _, device := range tier.Devices {
			replicas += int(device.Replicas)
		}
		most = max(most, replicas)
	}
	return most
}

// tierOf takes the speed of the slowest device, since the load is spread over all of them alike.
func tierOf(reported *kaisov1.TierReport) (tier Tier, profiled bool) {
	tier = Tier{Name: reported.Name, CacheOnly: reported.Role == "cache", CapacityBytes: float64(CapacityInUse(reported))}
	for _, report := range reported.Devices {
		if !InUse(report) {
			continue
		}
		tier.Devices++
		if device, usable := DeviceOf(report.Profile); usable && (!profiled || device.Reads[0] < tier.Reads[0]) {
			tier.Device, profiled = device, true
		}
	}
	tier.ByteAddressable = reported.Driver == "pmem"
	return tier, profiled || tier.CapacityBytes == 0
}

// DeviceOf reads a profile, and tells whether it has both curves.
func DeviceOf(profile *kaisov1.DeviceProfile) (device Device, usable bool) {
	reads, hasReads := curveOf(profile.GetReads())
	writes, hasWrites := curveOf(profile.GetWrites())
	// With nothing known, the safe guess is that readers and writers compete.
	beside := cmp.Or(sane(profile.GetWriteSpeedBesideReads()), 1.0/(1+readersBesideWriter))
	return Device{
		Reads: reads, Writes: writes,
		StreamRead:  cmp.Or(sane(profile.GetStreamReadBytesPerSecond()), reads[len(reads)-1]*PageBytes),
		StreamWrite: cmp.Or(sane(profile.GetStreamWriteBytesPerSecond()), writes[len(writes)-1]*PageBytes),
		Contention:  min(max(1/beside-1, 0)/readersBesideWriter, 1),
	}, hasReads && hasWrites
}

// curveOf is linear between the points and level after the last. Below the first, the latency stays as it is there.
func curveOf(points []*kaisov1.ProfilePoint) (curve Curve, usable bool) {
	for i := range curve {
		wanted := float64(int(1) << i)
		var callers, rate float64
		for _, point := range points {
			nextCallers, nextRate := float64(point.Concurrency), sane(point.OpsPerSecond)
			if nextCallers >= wanted {
				rate += (nextRate - rate) * (wanted - callers) / (nextCallers - callers)
				break
			}
			callers, rate = nextCallers, nextRate
		}
		if curve[i] = rate; rate <= 0 {
			return curve, false
		}
	}
	return curve, true
}

// sane reads a figure that cannot be true as 0, so that one bad report spoils no average.
func sane(figure float64) float64 {
	if figure > 0 && figure < math.MaxInt64 {
		return figure
	}
	return 0
}
