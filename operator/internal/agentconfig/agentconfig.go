// Package agentconfig carries an agent's config from the operator to the pod, where an init container completes it.
package agentconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
)

// NoZone is what the operator tells a pod whose machine has no zone. No label can have this value.
const NoZone = "-"

// Config is the part of the agent's config file that the operator sets. The agent's own type would bring cgo in.
type Config struct {
	v1alpha1.AgentSettings
	Listen               string          `json:"listen"`
	Advertise            string          `json:"advertise"`
	AllowInsecureNetwork bool            `json:"allowInsecureNetwork,omitempty"`
	TLS                  *TLS            `json:"tls,omitempty"`
	Name                 string          `json:"name"`
	Zone                 string          `json:"zone,omitempty"`
	Labels               v1alpha1.Labels `json:"labels"`
	Etcd                 v1alpha1.Etcd   `json:"etcd"`
	Metrics              Metrics         `json:"metrics"`
	Tiers                []Tier          `json:"tiers"`
}

// TLS is the paths of a server's files.
type TLS struct {
	CA       string `json:"ca"`
	ClientCA string `json:"clientCA"`
	Cert     string `json:"cert"`
	Key      string `json:"key"`
}

// Metrics is where the agent serves its metrics and probes.
type Metrics struct {
	Listen string `json:"listen"`
}

// Tier is one or more like devices.
type Tier struct {
	Name          string   `json:"name"`
	Driver        string   `json:"driver,omitempty"`
	Role          string   `json:"role,omitempty"`
	AllowVolatile bool     `json:"allowVolatile,omitempty"`
	Buffered      bool     `json:"buffered,omitempty"`
	Devices       []Device `json:"devices"`
}

// Device is a folder just below a mount point.
type Device struct {
	Path     string `json:"path"`
	Capacity uint64 `json:"capacity"`
}

// Prepare makes the devices' folders, waits for the operator to put the machine's zone in zoneFile, and writes the config.
func Prepare(ctx context.Context, text, zoneFile, configFile string) error {
	var config Config
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return fmt.Errorf("read the config from the operator: %w", err)
	}
	for _, tier := range config.Tiers {
		for _, device := range tier.Devices {
			if err := makeFolder(device.Path); err != nil {
				return fmt.Errorf("tier %s: %s: %w: let user %d write to the volume or host path", tier.Name, device.Path, err, os.Getuid())
			}
		}
	}
	zone, err := awaitZone(ctx, zoneFile)
	if err != nil {
		return err
	}
	if zone != NoZone {
		config.Zone = zone
	}
	completed, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(configFile, completed, 0o644)
}

func makeFolder(path string) error {
	if err := unix.Mkdir(path, 0o770); err != nil && !os.IsExist(err) {
		return err
	}
	return unix.Access(path, unix.W_OK)
}

func awaitZone(ctx context.Context, path string) (string, error) {
	for waited := false; ; waited = true {
		text, err := os.ReadFile(path)
		if zone := strings.TrimSpace(string(text)); err != nil || zone != "" {
			return zone, err
		}
		if !waited {
			slog.Info("waiting for the operator to note this pod's machine and zone")
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}
