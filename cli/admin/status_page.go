package admin

import (
	"fmt"
	"io"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
)

func writeStatus(w io.Writer, cluster clusterView, allShards bool) error {
	p := newPage(w)
	p.line("Cluster %s, at feature level %d", cluster.ClusterID, cluster.FeatureLevel)
	for _, problem := range cluster.Problems {
		p.line("  problem: %s", problem)
	}
	if cluster.SchemesPaused {
		p.line("  schemes are paused, until `kaiso scheme resume`")
	}
	if rebuild := cluster.Rebuild; rebuild != nil {
		left := "some cannot be rebuilt for now, and their shards say why"
		if rebuild.SecondsLeft > 0 {
			left = fmt.Sprintf("about %s left", time.Duration(rebuild.SecondsLeft)*time.Second)
		}
		p.line("  replicas to rebuild: %d, of %s; %s", rebuild.Replicas, size.Bytes(rebuild.Bytes), left)
	}
	for _, node := range cluster.Nodes {
		p.row()
		p.node(node)
	}
	if len(cluster.Keyspaces) > 0 {
		p.row()
		p.keyspaces(cluster.Keyspaces)
		p.usage(cluster.Keyspaces)
	}
	p.shards(cluster, allShards)
	p.policies(cluster.Policies)
	return p.Flush()
}

func (p page) node(node nodeView) {
	state := node.State
	if node.Draining {
		state += ", draining"
	}
	if node.State != "up" {
		state += ", as last seen"
	}
	p.line("Node %s at %s: %s (ID %s)", node.Name, node.Endpoint, state, node.ID)
	if node.Sickness != "" {
		p.line("  sick: %s", node.Sickness)
	}
	// A caller with no grant on the cluster gets neither, and zeros would be false.
	if node.Replicas > 0 || len(node.Tiers) > 0 {
		p.line("  replicas: %d, of %s; leading: %d", node.Replicas, size.Bytes(node.ReplicaBytes), node.Leaders)
	}
	if len(node.Tiers) > 0 {
		p.storage(node)
	}
	for _, problem := range node.Problems {
		p.line("  problem: %s", problem)
	}
}

func (p page) storage(node nodeView) {
	version := fmt.Sprint(node.SchemeVersion)
	if node.WantedSchemeVersion > node.SchemeVersion {
		version += fmt.Sprintf(" (%d is pending)", node.WantedSchemeVersion)
	}
	if node.SchemePaused {
		version += ", paused"
	}
	p.line("  scheme %s: %s", version, placement(node.LogTier, node.LevelTiers))
	p.line("  reason: %s", node.SchemeReason)

	heading := []string{"  TIER", "DRIVER", "ROLE", "USED", "CAPACITY", "LOG", "CACHE"}
	for level := range resource.Levels {
		heading = append(heading, fmt.Sprintf("L%d", level))
	}
	p.row(heading...)
	for _, tier := range node.Tiers {
		cells := []string{"  " + tier.Name, tier.Driver, tier.Role}
		counts := append([]uint64{tier.UsedBytes, tier.CapacityBytes, tier.LogBytes, tier.CacheBytes}, tier.LevelBytes...)
		p.row(append(cells, each(counts, bytesOrDash)...)...)
	}
	for _, tier := range node.Tiers {
		if tier.Volatile {
			p.line("  note: tier %s is volatile: it lies in memory, and a power cut empties it", tier.Name)
		}
		for _, device := range tier.Devices {
			if device.State != "active" {
				p.line("  note: tier %s, %s: the device is %s", tier.Name, device.Path, device.State)
			}
			for _, note := range device.Notes {
				p.line("  note: tier %s, %s: %s", tier.Name, device.Path, note)
			}
		}
	}
}

// placement reads like "log on fast, L0-L4 on fast, L5-L6 on slow".
func placement(logTier string, levelTiers []string) string {
	return strings.Join(append([]string{"log on " + logTier}, levelRuns(levelTiers, "on")...), ", ")
}

// levelRuns has a phrase for each run of levels with one value.
func levelRuns(values []string, preposition string) (runs []string) {
	first := 0
	for level, value := range values {
		if level+1 < len(values) && values[level+1] == value {
			continue
		}
		if first == level {
			runs = append(runs, fmt.Sprintf("L%d %s %s", level, preposition, value))
		} else {
			runs = append(runs, fmt.Sprintf("L%d-L%d %s %s", first, level, preposition, value))
		}
		first = level + 1
	}
	return runs
}
