// Package costmodel predicts a node's throughput under a layout of its files. It does no I/O.
//
// Its basic form is that of LogStore: each tier gets a share of the reads and of the compactions'
// bytes, and the busiest tier sets the pace. To that it adds each device's concurrency curve, a
// limited number of callers and background threads, the log, the caches, and spills.
package costmodel

import (
	"math/bits"

	"kaiso.dev/kaiso/internal/resource"
)

const (
	// MaxTiers is the most tiers that a modelled node has.
	MaxTiers = 8
	// Levels counts L0 to L6.
	Levels = resource.Levels
	// PageBytes is the size of the calls that a Curve counts.
	PageBytes = 4096

	// Files are written, and read by compactions, in pieces of about this size.
	pieceBytes = 1 << 20
	// Cached copies stop short of what a node holds back of a tier, and tables of its free-space mark too.
	cacheShare  = 63.0 / 64
	usableShare = 0.92
)

// Curve holds the calls a second of all callers together, when there are 1, 2, 4, 8, 16, 32 and 64.
type Curve [7]float64

// Flat is the curve of a device that gains nothing from concurrency.
func Flat(callsPerSecond float64) (c Curve) {
	for i := range c {
		c[i] = callsPerSecond
	}
	return c
}

// at is linear between the points, and level after the last. There is at least one caller.
func (c *Curve) at(callers float64) float64 {
	point := bits.Len64(uint64(callers)) - 1
	if point >= len(c)-1 {
		return c[len(c)-1]
	}
	return c[point] + (c[point+1]-c[point])*(callers/float64(int(1)<<point)-1)
}

// Device is how fast one device is.
type Device struct {
	Reads, Writes Curve
	// Bytes a second of one long transfer. Where a curve moves more, the curve holds.
	StreamRead, StreamWrite float64
	// Contention is 1 if readers and writers share the device's time, and 0 if they never meet.
	Contention float64
	// ByteAddressable means that a write of less than a page takes less time.
	ByteAddressable bool
}

// Tier is one or more like devices. One with no capacity is out of use.
type Tier struct {
	Device
	Name          string
	CacheOnly     bool
	Devices       int
	CapacityBytes float64
	WriterLimit   int // Of each device. 0 means none.
}

// HoldsData tells whether levels and the log may go there.
func (t *Tier) HoldsData() bool { return !t.CacheOnly && t.CapacityBytes > 0 }

// Machine is a node's hardware and settings.
type Machine struct {
	Tiers                    []Tier // Fastest first. At least one holds data.
	Cores, BackgroundThreads int
	// What the log and L0 reach at their fullest.
	LogReserveBytes, Level0ReserveBytes float64
}

// LastDataTier takes whatever fits nowhere else. It is -1 if no tier holds data.
func (m *Machine) LastDataTier() int {
	last := len(m.Tiers) - 1
	for last >= 0 && !m.Tiers[last].HoldsData() {
		last--
	}
	return last
}

// DataTierFrom returns the first tier, from this one on, that holds data, or else the last that does.
func (m *Machine) DataTierFrom(tier int) int {
	for ; tier < len(m.Tiers); tier++ {
		if m.Tiers[tier].HoldsData() {
			return tier
		}
	}
	return m.LastDataTier()
}

// transfer gives the two parts of a call's time, for each of so many callers together in a device.
func transfer(curve *Curve, stream, callers float64) (latency, perByte float64) {
	pages := curve.at(callers)
	perByte = 1 / max(stream, pages*PageBytes)
	return 1/pages - PageBytes*perByte, perByte
}

// streamTime is the time of one byte of a long transfer. Only an interrupted one pays the latency.
func streamTime(curve *Curve, stream, callers, inside float64) float64 {
	latency, perByte := transfer(curve, stream, inside)
	return callers * (perByte + min(callers-1, 1)*latency/pieceBytes)
}
