// Package lab sets up Kaiso and its baselines on equal terms, and compares them by the
// method of docs/benchmarks.md. It knows nothing of rows and targets.
package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/scratch"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

// Options are the same for all sides.
type Options struct {
	Records uint64 // Must pass CheckRecords.
	Seed    uint64
	// Quick makes few, brief rounds and profiles no device. Its figures mean nothing.
	Quick      bool
	Verbose    bool
	Fast, Slow scratch.Folder
	Console    *console.Console
}

// Lab owns the open sides. It is for one goroutine.
type Lab struct {
	Options
	sides    []*Side
	profiles map[Tier]json.RawMessage
	round    int // Grows, so that no run repeats the operations of an earlier one.
	doubts   []string
}

// New returns a lab with no sides.
func New(options Options) *Lab {
	return &Lab{Options: options, profiles: map[Tier]json.RawMessage{}}
}

// Side is an open Setup, and the data that it holds.
type Side struct {
	*Setup
	backend
	config  store.Config
	data    *workload.Dataset
	threads int
	warmFor workload.Mix // What it ran last, once warm.
}

// DataBytes is the size of the keys and values that the side is loaded with.
func (s *Side) DataBytes() uint64 { return s.data.Bytes() }

// Open returns a setup's side, which is empty if it was not yet open.
func (l *Lab) Open(ctx context.Context, setup *Setup) (*Side, error) {
	if index := slices.IndexFunc(l.sides, func(side *Side) bool { return side.Setup == setup }); index >= 0 {
		return l.sides[index], nil
	}
	if setup.served() && setup.Peer == "" {
		if err := l.profileTiers(ctx, setup.Tiers); err != nil {
			return nil, err
		}
	}
	side := &Side{Setup: setup, data: workload.NewDataset(setup.shape(l.Records), l.Seed), threads: clientThreads}
	var err error
	if side.config, err = l.configure(setup); err != nil {
		return nil, err
	}
	if setup.served() {
		side.threads = serviceCallers
		side.backend, err = l.startServed(ctx, side)
	} else {
		side.backend, err = l.openEngine(ctx, side)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", setup.Name, err)
	}
	l.sides = append(l.sides, side)
	return side, nil
}

func (l *Lab) configure(setup *Setup) (store.Config, error) {
	config := EngineConfig(l.Records)
	config.Baseline = setup.Baseline
	config.BackgroundThreads = cmp.Or(setup.BackgroundThreads, config.BackgroundThreads)
	for _, tier := range setup.Tiers {
		folder := l.Fast
		if tier.Slow {
			folder = l.Slow
		}
		path := filepath.Join(folder.Path, setup.Name, tier.Name)
		if err := os.MkdirAll(path, 0o700); err != nil {
			return config, err
		}
		if tier.Slow && l.Quick {
			tier.Share = max(tier.Share, Roomy) // At so small a size, the reserves alone would fill a tight one.
		}
		configured := target.Tier(tier.Name, path, uint64(tier.Share*float64(shapeOf(l.Records*max(setup.Times, 1)).Bytes())))
		if tier.Model.Preset != "" {
			configured.Model = &tier.Model
			if tier.Model.Preset != "pmem" {
				configured.Driver = "posix"
			}
		}
		if setup.Baseline == "" {
			configured.Profile = l.profiles[tier.device()]
		}
		config.Tiers = append(config.Tiers, configured)
	}
	return config, nil
}

// Loaded is like Open, but fills the side with the records that it lacks, with the models'
// delays off, and leaves it idle.
func (l *Lab) Loaded(ctx context.Context, setup *Setup) (*Side, error) {
	side, err := l.Open(ctx, setup)
	if err != nil {
		return nil, err
	}
	return side, l.load(ctx, side)
}

func (l *Lab) load(ctx context.Context, side *Side) error {
	if side.data.Stored() >= side.data.Records {
		return nil
	}
	return side.withoutDelays(func() error {
		var result runner.Result
		err := l.Console.Track("loading "+side.Name, func(progress func(float64)) (err error) {
			result, err = runner.Load(ctx, side, side.data, runner.Options{Threads: side.loaders(), Progress: progress})
			return err
		})
		var settling time.Duration
		if err == nil {
			settling, err = timed(func() error {
				return l.Console.Wait("settling "+side.Name, func() error { return errors.Join(side.flush(), side.settle(ctx)) })
			})
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", side.Name, err)
		}
		return l.trace("load", side, result, 0, settling)
	})
}

// Retain closes the sides that keep does not want, and deletes their files.
func (l *Lab) Retain(keep func(*Setup) bool) (err error) {
	l.sides = slices.DeleteFunc(l.sides, func(side *Side) bool {
		if keep(side.Setup) {
			return false
		}
		side.close()
		err = errors.Join(err, os.RemoveAll(filepath.Join(l.Fast.Path, side.Name)), os.RemoveAll(filepath.Join(l.Slow.Path, side.Name)))
		return true
	})
	return err
}

// Close closes all sides, and deletes their files.
func (l *Lab) Close() error { return l.Retain(func(*Setup) bool { return false }) }

// TakeDoubts returns what has spoilt a measurement since the last call.
func (l *Lab) TakeDoubts() []string {
	doubts := l.doubts
	l.doubts = nil
	return doubts
}
