package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// backend is what the method needs of a store, beyond its keys.
type backend interface {
	runner.Store
	// Report is empty where the store does not tell.
	Report() (*kaisov1.StorageReport, error)
	// loaders is the number of threads that loads it fastest.
	loaders() int
	withoutDelays(work func() error) error
	flush() error
	// drain works off the compaction debt, and says how long that took.
	drain(ctx context.Context) (time.Duration, error)
	// settle returns once the store has nothing left to do.
	settle(ctx context.Context) error
	close()
}

// engine is Kaiso or a baseline, in this process.
type engine struct {
	*target.Engine
	tiered, modelled bool
}

func (l *Lab) openEngine(ctx context.Context, side *Side) (*engine, error) {
	opened, err := target.OpenEngine(side.config, side.Engine, max(side.Instances, 1), l.Records)
	if err != nil {
		return nil, err
	}
	e := &engine{Engine: opened, tiered: side.Baseline == "", modelled: side.config.Tiers[0].Model != nil}
	for index, tier := range side.Tiers {
		if configured := &side.config.Tiers[index]; e.tiered && configured.Profile == nil && !l.Quick {
			if err := errors.Join(l.profile(e.Node, index, tier), ctx.Err()); err != nil {
				e.close()
				return nil, err
			}
			configured.Profile = l.profiles[tier.device()]
		}
	}
	return e, nil
}

// profile measures a device, and keeps the result for later sides.
func (l *Lab) profile(node *store.Node, index int, tier Tier) error {
	if err := l.Console.Wait("profiling the "+tier.Name+" tier", func() error { return node.Profile(tier.Name) }); err != nil {
		return fmt.Errorf("profile the %s tier: %w", tier.Name, err)
	}
	report, err := node.Report()
	if err != nil {
		return err
	}
	l.profiles[tier.device()], err = protojson.Marshal(report.Tiers[index].Devices[0].Profile)
	return err
}

func (e *engine) Report() (*kaisov1.StorageReport, error) {
	if !e.tiered && !e.modelled {
		return &kaisov1.StorageReport{}, nil
	}
	return e.Node.Report()
}

func (*engine) loaders() int   { return 4 }
func (e *engine) flush() error { return e.Flush() }
func (e *engine) close()       { e.Close() }

func (e *engine) drain(context.Context) (time.Duration, error) { return timed(e.WaitForCompactions) }

func (e *engine) withoutDelays(work func() error) error {
	if !e.modelled {
		return work()
	}
	if err := e.Node.SetModelDelays(false); err != nil {
		return err
	}
	return errors.Join(work(), e.Node.SetModelDelays(true))
}

func (e *engine) settle(context.Context) error {
	if err := e.WaitForCompactions(); err != nil || !e.tiered {
		return err
	}
	// Settling may change the scheme, and with it what is due.
	return errors.Join(e.Node.Settle(), e.WaitForCompactions(), e.Node.Settle())
}
