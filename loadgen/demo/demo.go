// Package demo shows Kaiso at work on this machine, and leaves nothing behind.
package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/scratch"
)

// The room that the demo asks for, with a wide margin.
const (
	fastRoom = 192 * size.MiB
	slowRoom = 2 * size.GiB
)

// Options say where the demo runs.
type Options struct {
	FastDir string
	SlowDir string // Empty lets it choose.
	// Quick takes every step, with little data. Its figures mean nothing.
	Quick bool
}

type demo struct {
	Options
	screen     *console.Console
	fast, slow scratch.Folder
	steps      int
}

// Run tells the whole story on screen.
func Run(ctx context.Context, screen *console.Console, options Options) error {
	start := time.Now()
	d := &demo{Options: options, screen: screen}
	if err := d.run(ctx); err != nil {
		return err
	}
	screen.Printf("\nThat took %s. The cluster is stopped, and its files are removed.\n", time.Since(start).Round(time.Second))
	screen.Printf("%s\n%s", screen.Bold("What to try next"), whatNext)
	return nil
}

const whatNext = `   bin/kaiso dev --dir ~/kaiso-data --nodes 3   start a cluster that keeps its data
   bin/kaiso put greeting hello                 then, in another terminal
   bin/kaiso get greeting
   bin/kaiso import FILE.csv --key id           load a table, JSON or a folder of your own
   bin/kaiso status                             see where it lies
   bin/kaiso-loadgen load                       store 100,000 records,
   bin/kaiso-loadgen run --workload b           and run YCSB on them
   make bench                                   the full benchmarks, as in docs/benchmarks.md`

func (d *demo) run(ctx context.Context) (err error) {
	tree, err := findSourceTree(ctx, d.Quick)
	if err != nil {
		return err
	}
	if d.slow, err = scratch.NewOnDisk(d.SlowDir, uint64(slowRoom)); err != nil {
		return fmt.Errorf("%w: name a folder on a disk with --slow-dir", err)
	}
	defer func() { err = errors.Join(err, d.slow.Remove()) }()

	d.screen.Printf("%s", d.screen.Bold("Kaiso: a key-value service on tiered storage"))
	if d.fast, err = scratch.New(d.FastDir, uint64(fastRoom)); err != nil {
		d.screen.Printf("There is no room for a fast tier in memory (%v).", err)
		if d.fast, err = scratch.New(d.slow.Path, uint64(fastRoom)); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, d.fast.Remove()) }()
	if d.fast.InMemory {
		d.screen.Printf("Here tmpfs stands in for persistent memory (pmem), above this machine's disk.")
	} else {
		d.screen.Printf("So that all else can be shown, a folder on a disk stands in for persistent memory (pmem).")
	}

	if err := d.showCluster(ctx, tree); err != nil {
		return err
	}
	return d.showSpeed(ctx)
}

func (d *demo) step(title string) {
	d.steps++
	d.screen.Printf("\n%s", d.screen.Bold(fmt.Sprintf("%d. %s", d.steps, title)))
}

// say prints text under the step's title.
func (d *demo) say(format string, arguments ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, arguments...)) {
		d.screen.Printf("%s", strings.TrimRight("   "+line, " \n"))
	}
}
