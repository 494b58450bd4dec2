package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

// Peaks is the most that an agent has held, as the kernel counts it.
type Peaks struct {
	Memory                 size.Bytes // Anonymous, so without the tables that it maps.
	FastTier, FastCapacity size.Bytes
}

// WatchAgent loads a side of one agent, runs reads, writes and scans on it, and looks ten times a second at what it holds.
func (l *Lab) WatchAgent(ctx context.Context, side *Side) (Peaks, error) {
	fast := side.config.Tiers[0].Devices[0]
	peaks := Peaks{FastCapacity: size.Bytes(fast.CapacityBytes)}
	agent, err := side.Cluster().Leader(ctx)
	if err != nil {
		return peaks, err
	}
	watching, stop := context.WithCancel(ctx)
	var watcher errgroup.Group
	watcher.Go(func() error {
		for ; watching.Err() == nil; time.Sleep(100 * time.Millisecond) {
			memory, err := anonymousMemory(agent.PID)
			if err != nil {
				return fmt.Errorf("read the memory of %s: %w", agent.Name, err)
			}
			peaks.Memory, peaks.FastTier = max(peaks.Memory, memory), max(peaks.FastTier, allocatedUnder(fast.Path))
		}
		return nil
	})
	err = l.load(ctx, side)
	for _, mix := range []workload.Mix{workload.C, workload.A, workload.Meta} {
		if err == nil {
			_, err = l.Measure(ctx, "watched", side, mix, runner.Options{Duration: 15 * time.Second})
		}
	}
	stop()
	err = errors.Join(err, watcher.Wait())
	return peaks, err
}

func anonymousMemory(pid int) (size.Bytes, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kib uint64
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(rest, &kib)
	return size.Bytes(kib) * size.KiB, err
}

// allocatedUnder counts a file with several names once, and leaves out those that vanish meanwhile.
func allocatedUnder(dir string) (total size.Bytes) {
	const blockBytes = 512
	counted := map[uint64]bool{}
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil //nolint:nilerr // It has vanished.
		}
		if stat := info.Sys().(*syscall.Stat_t); !counted[stat.Ino] {
			counted[stat.Ino] = true
			total += size.Bytes(stat.Blocks * blockBytes)
		}
		return nil
	})
	return total
}
