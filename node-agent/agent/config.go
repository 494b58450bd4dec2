package agent

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/yamldoc"
	"kaiso.dev/kaiso/node-agent/store"
)

const defaultListen = "127.0.0.1:7400"

// Config is the agent's config file. Only Tiers is required; docs/agent.md gives the defaults.
type Config struct {
	Listen               string            `yaml:"listen,omitempty"`
	Advertise            string            `yaml:"advertise,omitempty"`
	AllowInsecureNetwork bool              `yaml:"allowInsecureNetwork,omitempty"`
	TLS                  certs.Files       `yaml:"tls,omitempty"`
	Name                 string            `yaml:"name,omitempty"`
	Zone                 string            `yaml:"zone,omitempty"`
	Labels               map[string]string `yaml:"labels,omitempty"`
	Etcd                 Etcd              `yaml:"etcd,omitempty"`
	Tiers                []Tier            `yaml:"tiers"` // Fastest first.
	Memory               Memory            `yaml:"memory,omitempty"`
	Engine               Engine            `yaml:"engine,omitempty"`
	Replication          Replication       `yaml:"replication,omitempty"`
	SkipProfiling        bool              `yaml:"skipProfiling,omitempty"`
	KeepSchedulingPolicy bool              `yaml:"keepSchedulingPolicy,omitempty"`
	Metrics              Metrics           `yaml:"metrics,omitempty"`
	Log                  Log               `yaml:"log,omitempty"`
}

// Etcd says where the cluster is. With no endpoints the agent serves alone.
type Etcd struct {
	Endpoints []string `yaml:"endpoints,omitempty"`
}

// Tier is one or more like devices. Its fields are those of store.Tier.
type Tier struct {
	Name          string       `yaml:"name"`
	Driver        string       `yaml:"driver,omitempty"`
	Role          string       `yaml:"role,omitempty"`
	AllowVolatile bool         `yaml:"allowVolatile,omitempty"`
	Buffered      bool         `yaml:"buffered,omitempty"`
	Profile       *Profile     `yaml:"profile,omitempty"`
	Model         *store.Model `yaml:"model,omitempty"`
	Devices       []Device     `yaml:"devices"`
}

// Device is a folder that exists, and the most that Kaiso may store in it.
type Device struct {
	Path     string     `yaml:"path"`
	Capacity size.Bytes `yaml:"capacity"`
	Failed   bool       `yaml:"failed,omitempty"`
}

// Profile stands in for measuring a tier. Its JSON form is that of kaisov1.DeviceProfile.
type Profile struct {
	ReadBytes  size.Bytes     `yaml:"readBytes,omitempty" json:"readBytes,omitempty"`
	WriteBytes size.Bytes     `yaml:"writeBytes,omitempty" json:"writeBytes,omitempty"`
	Reads      []ProfilePoint `yaml:"reads" json:"reads,omitempty"`
	Writes     []ProfilePoint `yaml:"writes" json:"writes,omitempty"`

	StreamReadBytesPerSecond  float64 `yaml:"streamReadBytesPerSecond,omitempty" json:"streamReadBytesPerSecond,omitempty"`
	StreamWriteBytesPerSecond float64 `yaml:"streamWriteBytesPerSecond,omitempty" json:"streamWriteBytesPerSecond,omitempty"`
	WriteSpeedBesideReads     float64 `yaml:"writeSpeedBesideReads,omitempty" json:"writeSpeedBesideReads,omitempty"`
}

// ProfilePoint is a device's speed with a number of concurrent callers.
type ProfilePoint struct {
	Concurrency       uint32  `yaml:"concurrency" json:"concurrency"`
	OpsPerSecond      float64 `yaml:"opsPerSecond" json:"opsPerSecond"`
	MeanLatencyMicros float64 `yaml:"meanLatencyMicros,omitempty" json:"meanLatencyMicros,omitempty"`
	P99LatencyMicros  float64 `yaml:"p99LatencyMicros,omitempty" json:"p99LatencyMicros,omitempty"`
}

// Memory is shared by all of the node's shards.
type Memory struct {
	Budget     size.Bytes `yaml:"budget,omitempty"`
	BlockCache size.Bytes `yaml:"blockCache,omitempty"`
	Memtables  size.Bytes `yaml:"memtables,omitempty"`
}

// Engine tunes RocksDB.
type Engine struct {
	BackgroundThreads int           `yaml:"backgroundThreads,omitempty"`
	MemtableSize      size.Bytes    `yaml:"memtableSize,omitempty"`
	TableFileSize     size.Bytes    `yaml:"tableFileSize,omitempty"`
	BaseLevelSize     size.Bytes    `yaml:"baseLevelSize,omitempty"`
	ReclaimWithin     time.Duration `yaml:"reclaimWithin,omitempty"`
}

// Replication bounds what it takes to keep replicas.
type Replication struct {
	LogSize      size.Bytes `yaml:"logSize,omitempty"`
	SnapshotRate size.Bytes `yaml:"snapshotRate,omitempty"` // A second.
	ScrubRate    size.Bytes `yaml:"scrubRate,omitempty"`    // A second.
}

// Metrics says where Prometheus and probes reach the agent. With no address, they cannot.
type Metrics struct {
	Listen string `yaml:"listen,omitempty"`
}

// Log says what kaiso-agent writes to standard error.
type Log struct {
	Level  string `yaml:"level,omitempty"`  // A key of logLevels.
	Format string `yaml:"format,omitempty"` // "text" or "json".
}

var logLevels = map[string]slog.Level{
	"": slog.LevelInfo, "debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

// Logger returns a logger that writes to standard error.
func (l Log) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[l.Level]}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// LoadConfig reads and checks a config file. Relative paths in it start at the file's folder.
func LoadConfig(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the config: %w", err)
	}
	defer file.Close()
	documents, err := yamldoc.Read(path, file)
	if err != nil {
		return Config{}, err
	}
	if len(documents) != 1 {
		return Config{}, fmt.Errorf("%s holds %d YAML documents: write one, with at least the field tiers", path, len(documents))
	}
	var config Config
	if err := documents[0].Decode(&config); err != nil {
		return Config{}, err
	}
	if fault := config.check(); fault != nil {
		return Config{}, documents[0].Errorf(fault.field, "%s", fault.problem)
	}
	paths := []*string{&config.TLS.CA, &config.TLS.ClientCA, &config.TLS.Cert, &config.TLS.Key}
	for _, tier := range config.Tiers {
		for i := range tier.Devices {
			paths = append(paths, &tier.Devices[i].Path)
		}
	}
	for _, named := range paths {
		if *named != "" && !filepath.IsAbs(*named) {
			*named = filepath.Join(filepath.Dir(path), *named)
		}
	}
	return config, nil
}

func (c Config) secure() bool { return c.TLS != certs.Files{} }

func (c Config) storage() (store.Config, error) {
	config := store.Config{
		BlockCacheBytes:     uint64(c.Memory.parts().blockCache),
		MemtableBudgetBytes: uint64(c.Memory.parts().memtables),
		BackgroundThreads:   c.Engine.BackgroundThreads,
		MemtableBytes:       uint64(c.Engine.MemtableSize),
		TableFileBytes:      uint64(c.Engine.TableFileSize),
		BaseLevelBytes:      uint64(c.Engine.BaseLevelSize),
		ReclaimSeconds:      uint64(c.Engine.ReclaimWithin / time.Second),
		SkipProfiling:       c.SkipProfiling,
		Unlogged:            true,
		ChargeIndexes:       c.Memory.Budget != 0,
	}
	for _, t := range c.Tiers {
		tier := store.Tier{
			Name: t.Name, Driver: t.Driver, Role: t.Role,
			AllowVolatile: t.AllowVolatile, Buffered: t.Buffered, Model: t.Model,
		}
		for _, device := range t.Devices {
			tier.Devices = append(tier.Devices, store.Device{Path: device.Path, CapacityBytes: uint64(device.Capacity), Failed: device.Failed})
		}
		if t.Profile != nil {
			var err error
			if tier.Profile, err = json.Marshal(t.Profile); err != nil {
				return config, fmt.Errorf("the profile of tier %q: %w", t.Name, err)
			}
		}
		config.Tiers = append(config.Tiers, tier)
	}
	return config, nil
}
