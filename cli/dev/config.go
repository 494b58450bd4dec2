package dev

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"kaiso.dev/kaiso/internal/yamldoc"
)

type settings = map[string]any

// overrides is the file of --agent-config. The agent checks the fields that it knows.
type overrides struct {
	general settings
	byTier  map[string]settings
}

func readOverrides(path string, tiers []tier) (overrides, error) {
	o := overrides{settings{}, map[string]settings{}}
	if path == "" {
		return o, nil
	}
	if err := yamldoc.DecodeFile(path, &o.general); err != nil {
		return o, fmt.Errorf("--agent-config: %w", err)
	}
	for _, field := range []string{"listen", "advertise", "name", "etcd", "tls"} {
		if _, set := o.general[field]; set {
			return o, fmt.Errorf("%s sets %q, which kaiso dev chooses for each agent: remove it", path, field)
		}
	}
	listed, isList := o.general["tiers"].([]any)
	if !isList && o.general["tiers"] != nil {
		return o, fmt.Errorf("%s: tiers must be a list", path)
	}
	for i, item := range listed {
		fields, _ := item.(settings)
		name := fmt.Sprint(fields["name"])
		_, hasDevices := fields["devices"]
		if hasDevices || o.byTier[name] != nil || !slices.ContainsFunc(tiers, func(t tier) bool { return t.name == name }) {
			return o, fmt.Errorf("%s: tiers[%d] must name a tier of --tier, once, and leave its devices to that flag", path, i)
		}
		o.byTier[name] = fields
	}
	return o, nil
}

func (c *cluster) writeAgentConfig(path, name, address string) error {
	var tiers []settings
	for _, t := range c.tiers {
		fields := settings{"name": t.name, "devices": []settings{{"path": t.folderOf(name), "capacity": t.capacity}}}
		if t.inMemory || t.name == "pmem" {
			fields["driver"] = "pmem"
		}
		if t.inMemory {
			fields["allowVolatile"] = true
		}
		maps.Copy(fields, c.overrides.byTier[t.name])
		tiers = append(tiers, fields)
	}
	config := settings{"name": name, "listen": address, "etcd": settings{"endpoints": c.etcd}}
	if c.security.on() {
		config["tls"] = c.security.folder.Files(name)
	}
	maps.Copy(config, c.overrides.general)
	config["tiers"] = tiers
	text, err := yaml.Marshal(config)
	if err != nil {
		return fmt.Errorf("encode the config of %s: %w", name, err)
	}
	return os.WriteFile(path, append([]byte("# kaiso dev rewrites this file. Put your settings in --agent-config.\n"), text...), 0o600)
}
