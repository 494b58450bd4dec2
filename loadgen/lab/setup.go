package lab

import (
	"fmt"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/peers"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

// The usual size.
const (
	UsualRecords      = 1_000_000
	ValueBytes        = 1024
	clientThreads     = 8
	serviceCallers    = 64
	backgroundThreads = 4
	memtableSize      = 16 * size.MiB
	tableFileSize     = 8 * size.MiB
	baseLevelSize     = 32 * size.MiB
	blockCacheSize    = 16 * size.MiB
)

// LeastRecords keeps the engine's sizes, which shrink with the data, workable.
const LeastRecords = 20_000

// Roomy is the Share of a tier that can hold all the data, with its logs and compactions.
const Roomy = 4

// Tier is a device of a rig.
type Tier struct {
	Name  string
	Share float64 // Its capacity, as a multiple of the data's size.
	// Slow puts it on the disk. A model never lies there, where real delays would add to its own.
	Slow  bool
	Model store.Model // The zero value is the real device.
}

// Fast is the real rig's fast tier.
func Fast(share float64) Tier { return Tier{Name: "fast", Share: share} }

// Disk is the real rig's slow tier.
func Disk() Tier { return Tier{Name: "disk", Share: Roomy, Slow: true} }

// Model is a modelled device.
func Model(preset string, slowdown, share float64) Tier {
	return Tier{Name: preset, Share: share, Model: store.Model{Preset: preset, Slowdown: slowdown}}
}

// device is equal for tiers that share a profile.
func (t Tier) device() Tier {
	t.Share = 0
	return t
}

// Setup describes one side of a comparison.
type Setup struct {
	Name     string
	Tiers    []Tier         // Fastest first.
	Baseline store.Baseline // Empty for Kaiso.
	Engine   store.Engine
	// Nodes, unless 0, runs the side as so many servers that each hold all the data, and calls
	// them through their Go client. They are the agents of `kaiso dev`, unless Peer is set.
	Nodes int
	Peer  peers.Kind
	// Secure gives the agents TLS and access control, and calls them with a token.
	Secure bool
	// Observed has the agents and their client export metrics, and traces of one call in a hundred.
	Observed bool
	// MemoryBudget, unless 0, is an agent's, which then derives the size of its block cache from it.
	MemoryBudget size.Bytes
	// Times, unless 0, multiplies the records, and the tiers with them. The engine's sizes stay.
	Times uint64
	// Cached holds a hundredth of the records, and 10,000 at most, which fit the block cache.
	Cached            bool
	Instances         int // 0 means 1.
	BackgroundThreads int // 0 means the usual number.
}

// Room estimates the most that a side stores in the fast folder and in the slow one.
func (s *Setup) Room(records uint64) (fast, slow uint64) {
	const amplification = 2 // Old versions, logs, cached copies and compactions under way.
	var fastShare, slowShare float64
	for index, tier := range s.Tiers {
		switch {
		case s.Baseline == store.Stock && index < len(s.Tiers)-1:
		case tier.Slow:
			slowShare += tier.Share
		default:
			fastShare += tier.Share
		}
	}
	data := float64(s.shape(records).Bytes()) * float64(max(s.Nodes, 1))
	return uint64(min(fastShare, amplification) * data), uint64(min(slowShare, amplification) * data)
}

func (s *Setup) served() bool { return s.Nodes > 0 }

func (s *Setup) shape(records uint64) workload.Shape {
	if s.Cached {
		records = min(records, UsualRecords) / 100
	}
	return shapeOf(records * max(s.Times, 1))
}

func shapeOf(records uint64) workload.Shape {
	return workload.Shape{Records: records, ValueBytes: ValueBytes}
}

// CheckRecords refuses a size that the lab cannot run.
func CheckRecords(records uint64) error {
	if records < LeastRecords || records > workload.MaxRecords {
		return fmt.Errorf("%d records are out of range: give %d to %d", records, LeastRecords, workload.MaxRecords)
	}
	return nil
}

// EngineConfig has the usual sizes and no tiers. With fewer records than usual the sizes
// shrink in proportion, so that the tree keeps its shape.
func EngineConfig(records uint64) store.Config {
	scaled := func(usual size.Bytes) uint64 { return uint64(usual) * min(records, UsualRecords) / UsualRecords }
	return store.Config{
		BlockCacheBytes:   scaled(blockCacheSize),
		MemtableBytes:     scaled(memtableSize),
		TableFileBytes:    scaled(tableFileSize),
		BaseLevelBytes:    scaled(baseLevelSize),
		BackgroundThreads: backgroundThreads,
		SkipProfiling:     true,
	}
}
