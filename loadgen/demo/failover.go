package demo

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/devcluster"
	"kaiso.dev/kaiso/loadgen/workload"
)

// killLeader counts with many callers across the death of the leader. A lost increment would
// leave the counter too low, and one applied twice too high.
func (d *demo) killLeader(ctx context.Context, cluster *devcluster.Cluster, tree sourceTree) error {
	d.step("Kill the leader in the middle of writes")
	leader, err := cluster.Leader(ctx)
	if err != nil {
		return err
	}
	c := &counter{keyspace: cluster.Keyspace, total: 20_000}
	if d.Quick {
		c.total = 20 * callers
	}
	d.say("%d callers add to one counter. Halfway:\n$ kill -9 %d    # %s, which leads the shard", callers, leader.PID, leader.Name)
	c.halfway = func() error { return syscall.Kill(leader.PID, syscall.SIGKILL) }
	if err := d.screen.Track("counting", func(progress func(float64)) error { return c.run(ctx, progress) }); err != nil {
		return err
	}
	entry, err := cluster.Keyspace.Get(ctx, counterKey)
	if err != nil {
		return err
	}
	if string(entry.Value) != fmt.Sprint(c.acknowledged) {
		return fmt.Errorf("%w: the counter is %s after %d increments", workload.ErrWrongData, entry.Value, c.acknowledged)
	}
	d.say("Writes paused for %.1fs while the replicas chose a leader, and no call failed.\n"+
		"The counter is %s after as many increments: none was lost, and none applied twice.", c.longestPause.Seconds(), console.Count(c.acknowledged))
	if err := d.readBack(ctx, cluster, tree); err != nil {
		return err
	}
	d.say("kaiso dev starts %s again, and it catches up from the others.", leader.Name)
	return nil
}

var counterKey = []byte("demo counter")

type counter struct {
	keyspace *kaiso.Keyspace
	total    int
	halfway  func() error

	mu           sync.Mutex
	acknowledged int
	lastAt       time.Time
	longestPause time.Duration
}

func (c *counter) run(ctx context.Context, progress func(float64)) error {
	c.lastAt = time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for started := 0; started < c.total && ctx.Err() == nil; started++ {
		progress(float64(started) / float64(c.total))
		group.Go(func() error { return c.increment(ctx) })
	}
	return group.Wait()
}

func (c *counter) increment(ctx context.Context) error {
	if _, err := c.keyspace.Increment(ctx, counterKey, 1); err != nil {
		return fmt.Errorf("add to the counter: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.longestPause, c.lastAt = max(c.longestPause, time.Since(c.lastAt)), time.Now()
	if c.acknowledged++; c.acknowledged == c.total/2 {
		return c.halfway()
	}
	return nil
}
