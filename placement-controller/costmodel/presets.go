package costmodel

import kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"

// presets are the storage library's device models, for programs that do not link it. A test keeps the two equal.
var presets = map[string]Device{
	"pmem": {
		Reads:      Curve{500e3, 850e3, 1250e3, 1500e3, 1600e3, 1660e3, 1600e3},
		Writes:     Curve{250e3, 400e3, 500e3, 336e3, 226e3, 194e3, 188e3},
		StreamRead: 500e3 * PageBytes, StreamWrite: 250e3 * PageBytes, ByteAddressable: true,
	},
	"nvme": {
		Reads:      Curve{19.5e3, 38e3, 72e3, 130e3, 210e3, 300e3, 370e3},
		Writes:     Curve{45e3, 80e3, 130e3, 190e3, 235e3, 210e3, 210e3},
		StreamRead: 3500e6, StreamWrite: 963e6,
	},
	"sata": {
		Reads:      Curve{8e3, 15.5e3, 29e3, 50e3, 74e3, 90e3, 96e3},
		Writes:     Curve{17e3, 30e3, 48e3, 66e3, 80e3, 87e3, 90e3},
		StreamRead: 550e6, StreamWrite: 370e6, Contention: 1,
	},
	"hdd": {Reads: Flat(60), Writes: Flat(60), StreamRead: 150e6, StreamWrite: 150e6, Contention: 1},
}

// PresetNames lists the presets, fastest first.
const PresetNames = "pmem, nvme, sata or hdd"

// Preset returns a typical device of a kind, and whether there is such a kind.
func Preset(name string) (Device, bool) {
	device, known := presets[name]
	return device, known
}

// Profile returns what a profiler would measure of the device.
func (d Device) Profile() *kaisov1.DeviceProfile {
	points := func(curve Curve) (points []*kaisov1.ProfilePoint) {
		for i, rate := range curve {
			points = append(points, &kaisov1.ProfilePoint{Concurrency: 1 << i, OpsPerSecond: rate})
		}
		return points
	}
	return &kaisov1.DeviceProfile{
		Source: "supplied", Reads: points(d.Reads), Writes: points(d.Writes), ReadBytes: PageBytes, WriteBytes: PageBytes,
		StreamReadBytesPerSecond: d.StreamRead, StreamWriteBytesPerSecond: d.StreamWrite,
		WriteSpeedBesideReads: 1 / (1 + d.Contention*readersBesideWriter),
	}
}
