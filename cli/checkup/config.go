package checkup

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/yamldoc"
)

// Device is a folder that an agent uses, or might.
type Device struct {
	Path string
	// These are from an agent's config, and otherwise zero.
	Tier                                 string
	Capacity                             size.Bytes
	Pmem, Cache, AllowVolatile, Buffered bool
}

// Devices lists those of an agent's config, if one is named, and then some bare folders.
func Devices(configPath string, folders []string) (devices []Device, err error) {
	if configPath != "" {
		if devices, err = readConfig(configPath); err != nil {
			return nil, fmt.Errorf("--config: %w", err)
		}
	}
	for _, folder := range folders {
		devices = append(devices, Device{Path: folder, AllowVolatile: true})
	}
	return devices, nil
}

// scalar is a value as it was typed.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(s)) != nil {
		*s = scalar(text)
	}
	return nil
}

func (s scalar) isTrue() bool {
	var value bool
	return yamldoc.Decode("", strings.NewReader(string(s)), &value) == nil && value
}

// readConfig leaves the other fields to the agent, whose version may differ. By way of JSON it skips
// those, and matches names in any case as the agent does.
func readConfig(path string) (devices []Device, _ error) {
	var fields map[string]any
	if err := yamldoc.DecodeFile(path, &fields); err != nil {
		return nil, err
	}
	var config struct {
		Tiers []struct {
			Name, Driver, Role, AllowVolatile, Buffered scalar
			Devices                                     []struct{ Path, Capacity, Failed scalar }
		}
	}
	text, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(text, &config)
	}
	for _, tier := range config.Tiers {
		for _, listed := range tier.Devices {
			capacity, err := size.Parse(string(listed.Capacity))
			if err != nil || listed.Path == "" {
				return nil, fmt.Errorf("%s: each device of tier %q needs a path, and a capacity such as 512GiB", path, tier.Name)
			}
			device := Device{
				string(listed.Path), string(tier.Name), capacity,
				tier.Driver == "pmem", tier.Role == "cache", tier.AllowVolatile.isTrue(), tier.Buffered.isTrue(),
			}
			if !filepath.IsAbs(device.Path) {
				device.Path = filepath.Join(filepath.Dir(path), device.Path)
			}
			if !listed.Failed.isTrue() {
				devices = append(devices, device)
			}
		}
	}
	if err != nil || len(devices) == 0 {
		return nil, fmt.Errorf("%s is no agent's config: it needs a list `tiers`, each with a list `devices`", path)
	}
	return devices, nil
}
