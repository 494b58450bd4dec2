package demo

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/devcluster"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

const nodes, callers = 3, 64

func (d *demo) showCluster(ctx context.Context, tree sourceTree) (err error) {
	shape, span := workload.Shape{Records: 50_000, ValueBytes: lab.ValueBytes}, 4*time.Second
	if d.Quick {
		shape.Records, span = lab.LeastRecords, 200*time.Millisecond
	}
	fastDir, slowDir := filepath.Join(d.fast.Path, "cluster"), filepath.Join(d.slow.Path, "cluster")
	defer func() { err = errors.Join(err, os.RemoveAll(fastDir), os.RemoveAll(slowDir)) }()
	if err := errors.Join(os.Mkdir(fastDir, 0o700), os.Mkdir(slowDir, 0o700)); err != nil {
		return err
	}
	// The records alone overflow the fast tier, however well the files compress.
	fastBytes := shape.Bytes() * 3 / 4
	const diskBytes = size.GiB
	config := lab.EngineConfig(3 * shape.Records)
	config.Tiers = []store.Tier{target.Tier("fast", fastDir, fastBytes), target.Tier("disk", slowDir, uint64(diskBytes))}

	d.step("Start a cluster")
	d.say("$ kaiso dev --nodes %d --tier fast=%s:%s --tier disk=%s:%s", nodes, d.fast.Path, size.Bytes(fastBytes), d.slow.Path, diskBytes)
	var cluster *devcluster.Cluster
	if err := d.screen.Wait("starting", func() (err error) {
		cluster, err = devcluster.Start(ctx, d.slow.Path, nodes, config)
		return err
	}); err != nil {
		return err
	}
	defer cluster.Stop()
	d.say("etcd, a controller and %d agents are up, and serve gRPC on %s.\n"+
		"Each agent holds a replica, and a write is acknowledged once two have it.", nodes, strings.Join(cluster.Endpoints, ", "))

	if err := d.importFiles(ctx, cluster, tree); err != nil {
		return err
	}
	if err := d.killLeader(ctx, cluster, tree); err != nil {
		return err
	}
	if err := d.runWorkload(ctx, target.Remote{Keyspace: cluster.Keyspace}, shape, span); err != nil {
		return err
	}
	d.step("See which levels lie on which tier")
	status, err := cluster.Kaiso(ctx, d.screen.Writer, "status")
	if err != nil {
		return err
	}
	d.say("$ kaiso status\n%s", status)
	return nil
}

func (d *demo) importFiles(ctx context.Context, cluster *devcluster.Cluster, tree sourceTree) error {
	d.step("Import Go's source tree, and read it back")
	d.say("$ kaiso import %s", tree.root)
	summary, err := cluster.Kaiso(ctx, d.screen.Writer, "import", tree.root)
	// It also fails when it leaves out a symbolic link. The comparison finds any real loss.
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return err
	}
	d.say("%s", summary)
	return d.readBack(ctx, cluster, tree)
}

func (d *demo) readBack(ctx context.Context, cluster *devcluster.Cluster, tree sourceTree) error {
	start := time.Now()
	if err := d.screen.Track("comparing", func(progress func(float64)) error { return tree.compare(ctx, cluster.Keyspace, progress) }); err != nil {
		return err
	}
	d.say("Read back %s files, %s, in %.1fs: every byte is the same.", console.Count(len(tree.files)), size.Bytes(tree.bytes), time.Since(start).Seconds())
	return nil
}

func (d *demo) runWorkload(ctx context.Context, remote target.Remote, shape workload.Shape, span time.Duration) error {
	d.step("Run a workload over gRPC")
	data := workload.NewDataset(shape, 1)
	var result runner.Result
	if err := d.screen.Track("loading", func(progress func(float64)) (err error) {
		result, err = runner.Load(ctx, remote, data, runner.Options{Threads: callers, Progress: progress})
		return err
	}); err != nil {
		return err
	}
	d.say("%d callers stored %s records of 1 KiB, each one synced: %s a second.", callers, console.Count(shape.Records), console.Count(result.Rate()))
	if err := d.screen.Track("YCSB B", func(progress func(float64)) (err error) {
		result, err = runner.Run(ctx, remote, data, workload.B, runner.Options{Threads: callers, Duration: span, Round: 1, Progress: progress})
		return err
	}); err != nil {
		return err
	}
	d.say("YCSB B, 95%% reads and 5%% updates, with every value verified: %s a second.", console.Count(result.Rate()))
	for _, latency := range result.Latencies {
		d.say("  %-7s median %s, p99 %s", latency.Operation, console.Micros(latency.P50Micros), console.Micros(latency.P99Micros))
	}
	return nil
}
