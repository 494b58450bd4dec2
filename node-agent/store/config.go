package store

import "encoding/json"

// Config describes a node. Zero sizes and counts take the defaults that their comments give.
type Config struct {
	Tiers []Tier `json:"tiers"` // Fastest first.

	BlockCacheBytes     uint64 `json:"blockCacheBytes,omitempty"`     // 256 MiB, for the node.
	MemtableBudgetBytes uint64 `json:"memtableBudgetBytes,omitempty"` // 256 MiB, for the node.
	BackgroundThreads   int    `json:"backgroundThreads,omitempty"`   // 4, for the node.
	MemtableBytes       uint64 `json:"memtableBytes,omitempty"`       // 16 MiB; an instance has two.
	TableFileBytes      uint64 `json:"tableFileBytes,omitempty"`      // 8 MiB.
	BaseLevelBytes      uint64 `json:"baseLevelBytes,omitempty"`      // 32 MiB.
	// ReclaimSeconds bounds how long expired and deleted bytes stay on disk: 24 hours.
	ReclaimSeconds uint64 `json:"reclaimSeconds,omitempty"`
	// Unlogged turns RocksDB's own log off, for a caller that has one. An Apply is then durable
	// only once it is flushed, and a crash, or Instance.Close, leaves a prefix of the Applies.
	Unlogged bool `json:"unlogged,omitempty"`
	// ChargeIndexes makes the block cache give up room for the tables' indexes and filters, which are always in memory.
	ChargeIndexes bool `json:"chargeIndexes,omitempty"`
	// SkipProfiling leaves devices without a profile unmeasured until Node.Profile is called.
	SkipProfiling bool `json:"skipProfiling,omitempty"`

	// Baseline, when set, opens plain RocksDB with the same options and no tier set, for
	// benchmarks. Such a node has instances and device models, and nothing else.
	Baseline Baseline `json:"baseline,omitempty"`
}

// Baseline is a way to set up plain RocksDB on the tiers.
type Baseline string

// The baselines.
const (
	Stock   Baseline = "stock"    // Every file on the last tier.
	Tuned   Baseline = "tuned"    // wal_dir and db_paths over the tiers, with their capacities.
	AllFast Baseline = "all-fast" // Every file on the first tier.
)

// Tier is one or more like devices.
type Tier struct {
	Name    string   `json:"name"`
	Driver  string   `json:"driver,omitempty"` // "posix", the default, or "pmem".
	Role    string   `json:"role,omitempty"`   // "data", the default, or "cache".
	Devices []Device `json:"devices"`
	// AllowVolatile accepts tmpfs for a data tier.
	AllowVolatile bool `json:"allowVolatile,omitempty"`
	// Buffered makes the posix driver use the page cache for tables, in place of direct I/O.
	Buffered bool `json:"buffered,omitempty"`
	// Profile is a kaisov1.DeviceProfile in its JSON form, used in place of measuring.
	Profile json.RawMessage `json:"profile,omitempty"`
	// Model delays the tier's I/O as another device would.
	Model *Model `json:"model,omitempty"`
}

// Device is a folder that exists, and the most that Kaiso may store in it.
type Device struct {
	Path          string `json:"path"`
	CapacityBytes uint64 `json:"capacityBytes"`
	// Failed gives the device up, with its instances, if it is missing or cannot be read.
	Failed bool `json:"failed,omitempty"`
}

// Model names a device model.
type Model struct {
	Preset   string  `json:"preset"`             // "pmem", "nvme", "sata" or "hdd".
	Slowdown float64 `json:"slowdown,omitempty"` // Multiplies every delay: 1.
}
