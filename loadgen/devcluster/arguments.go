package devcluster

import (
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/node-agent/store"
)

type fields = map[string]any

// agentArguments also writes the file of agent settings that they name.
func agentArguments(dir string, config store.Config, budget size.Bytes) ([]string, error) {
	settingsFile := filepath.Join(dir, "agent-settings.yaml")
	arguments := []string{"--agent-config", settingsFile}
	var tiers []fields
	for _, tier := range config.Tiers {
		device := tier.Devices[0]
		arguments = append(arguments, "--tier", fmt.Sprintf("%s=%s:%d", tier.Name, device.Path, device.CapacityBytes))
		if tier.Profile == nil {
			continue
		}
		var profile fields
		if err := yaml.Unmarshal(tier.Profile, &profile); err != nil {
			return nil, err
		}
		// An agent says for itself where a profile came from.
		delete(profile, "source")
		delete(profile, "measuredUnixSeconds")
		// It takes these as sizes, which are whole numbers.
		for _, name := range []string{"streamReadBytesPerSecond", "streamWriteBytesPerSecond"} {
			if speed, ok := profile[name].(float64); ok {
				profile[name] = uint64(speed)
			}
		}
		tiers = append(tiers, fields{"name": tier.Name, "profile": profile})
	}
	memory := fields{"blockCache": config.BlockCacheBytes}
	if budget > 0 {
		memory = fields{"budget": uint64(budget)}
	}
	settings, err := yaml.Marshal(fields{
		"tiers":         tiers,
		"skipProfiling": config.SkipProfiling,
		"memory":        memory,
		"engine": fields{
			"backgroundThreads": config.BackgroundThreads,
			"memtableSize":      config.MemtableBytes,
			"tableFileSize":     config.TableFileBytes,
			"baseLevelSize":     config.BaseLevelBytes,
		},
	})
	if err != nil {
		return nil, err
	}
	return arguments, os.WriteFile(settingsFile, settings, 0o600)
}
