package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/node-agent/store"
)

// librarySide is a Setup whose database another program keeps.
type librarySide struct {
	name   string
	config store.Config
	// tiersFile is the library's config, and is empty for stock RocksDB.
	tiersFile, database string
}

func (l *Lab) configureLibrary(setup *Setup, profile bool) (librarySide, error) {
	config, err := l.configure(setup)
	if err != nil {
		return librarySide{}, err
	}
	side := librarySide{name: setup.Name, config: config, database: config.Tiers[len(config.Tiers)-1].Devices[0].Path}
	if setup.Baseline != "" {
		return side, nil
	}
	var tiers []map[string]any
	for _, tier := range config.Tiers {
		fields := map[string]any{"name": tier.Name, "path": tier.Devices[0].Path, "capacity": tier.Devices[0].CapacityBytes, "allowVolatile": tier.AllowVolatile}
		if tier.Driver != "" {
			fields["driver"] = tier.Driver
		}
		if tier.Model != nil {
			fields["model"] = map[string]any{"preset": tier.Model.Preset, "slowdown": tier.Model.Slowdown}
		}
		tiers = append(tiers, fields)
	}
	text, err := json.Marshal(map[string]any{"tiers": tiers, "skipProfiling": !profile}) // JSON is YAML.
	if err != nil {
		return side, err
	}
	side.tiersFile = filepath.Join(l.Slow.Path, setup.Name+".yaml")
	return side, os.WriteFile(side.tiersFile, text, 0o600)
}

func inCheckout(path string) (string, error) {
	path, err := child.Beside("../" + path)
	if err != nil {
		return "", fmt.Errorf("%w: run `make library-loads`", err)
	}
	return path, nil
}
