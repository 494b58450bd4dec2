package bench

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/loadgen/child"
)

// spinners keep processors from halting. A busy host takes up to milliseconds to resume a halted
// one, which lengthens every wake-up, and so every delay of a device model.
type spinners []*child.Process

// keepAwake starts a spinner on each processor that this process may use. They run in the idle
// class, so any other thread displaces them at once.
func keepAwake(ctx context.Context) (spinners, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list the processors: %w", err)
	}
	var all spinners
	for processor := 0; len(all) < allowed.Count(); processor++ {
		if !allowed.IsSet(processor) {
			continue
		}
		spinner, err := child.Start(ctx, os.DevNull, "/bin/sh", "-c", "while :; do :; done")
		if err == nil {
			all = append(all, spinner)
			err = idleOn(processor, spinner.ID())
		}
		if err != nil {
			all.stop()
			return nil, fmt.Errorf("keep processor %d awake: %w", processor, err)
		}
	}
	return all, nil
}

func idleOn(processor, process int) error {
	var only unix.CPUSet
	only.Set(processor)
	if err := unix.SchedSetaffinity(process, &only); err != nil {
		return err
	}
	return unix.SchedSetAttr(process, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0)
}

func (s spinners) stop() {
	for _, spinner := range s {
		spinner.Stop()
	}
}
