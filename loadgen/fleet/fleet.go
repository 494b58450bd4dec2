// Package fleet measures the control plane: a real etcd and the real controller, with simulated agents.
package fleet

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/loadgen/peers"
	"kaiso.dev/kaiso/loadgen/scratch"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	shardsPerKeyspace = 1000
	// One agent in lateShare joins after the shards are founded, so that the controller has replicas to move.
	lateShare = 50
	joinGap   = 5 * time.Millisecond
	patience  = 2 * time.Minute
	niceness  = 5
	// The run has this many parts, and changes a policy at the start of each.
	parts       = 6
	samplesGap  = 5 * time.Second
	roundMemory = 10 * time.Second
)

// Options shape a run.
type Options struct {
	Agents, Shards int
	Duration       time.Duration
	EtcdQuota      size.Bytes
	// Dir is the parent of etcd's folder. Empty means the usual one.
	Dir string
}

type run struct {
	Options
	*world
	out     io.Writer
	client  *clientv3.Client
	admin   kaisov1.AdminServiceClient
	workers sync.WaitGroup
}

// Run prints what it does, and then its figures. It fails if the cluster's status shows a problem.
func Run(ctx context.Context, options Options, out io.Writer) error {
	folder, err := scratch.NewOnDisk(options.Dir, uint64(options.EtcdQuota))
	if err != nil {
		return err
	}
	defer folder.Remove() //nolint:errcheck // What is left is in a folder for such files.
	etcd, err := peers.Etcd.Start(ctx, peers.Options{Dir: folder.Path, Members: 1, QuotaBytes: uint64(options.EtcdQuota)})
	if err != nil {
		return err
	}
	defer etcd.Stop()
	program, err := child.Beside("kaiso-controller")
	if err != nil {
		return fmt.Errorf("kaiso-controller is missing: run `make build`: %w", err)
	}
	controller, err := child.Start(ctx, filepath.Join(folder.Path, "controller.log"), program, "--etcd", etcd.Endpoints[0], "--listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer controller.Stop()
	if err := giveWay(); err != nil {
		return err
	}

	r := &run{Options: options, world: newWorld(), out: out}
	if r.client, err = etcdschema.Connect(etcd.Endpoints); err != nil {
		return err
	}
	defer r.client.Close()
	defer r.workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.workers.Go(func() { r.assignment.Follow(ctx, r.client, etcdschema.Assigned) })
	records, err := r.await(ctx, "the controller", func(s etcdschema.Snapshot) bool { return etcdschema.Cluster.In(s).GetControllerEndpoint() != "" })
	if err != nil {
		return err
	}
	connection, err := grpc.NewClient("passthrough:///"+etcdschema.Cluster.In(records).ControllerEndpoint,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes)))
	if err != nil {
		return err
	}
	defer connection.Close()
	r.admin = kaisov1.NewAdminServiceClient(connection)
	if err := r.build(ctx); err != nil {
		return err
	}
	return r.measure(ctx)
}

// giveWay leaves the processors to etcd and the controller first, since real agents have their own.
func giveWay() error {
	debug.SetGCPercent(400)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = syscall.Setpriority(syscall.PRIO_PROCESS, id, niceness) // It may have ended, or be nicer already.
		}
	}
	return err
}

func (r *run) await(ctx context.Context, what string, done func(etcdschema.Snapshot) bool) (etcdschema.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	records, err := r.assignment.Await(ctx, done)
	if err != nil {
		err = fmt.Errorf("wait for %s: %w", what, err)
	}
	return records, err
}

// join starts agents until there are that many.
func (r *run) join(ctx context.Context, agents int) error {
	for i := r.countAgents(); i < agents; i++ {
		client, err := etcdschema.Connect(r.client.Endpoints())
		if err != nil {
			return err
		}
		a := r.addAgent(i, r.Agents)
		r.workers.Go(func() { a.run(ctx, client) })
		time.Sleep(joinGap)
	}
	_, err := r.await(ctx, "the agents", func(s etcdschema.Snapshot) bool { return len(etcdschema.NodePlans.In(s)) == agents })
	return err
}

func (r *run) build(ctx context.Context) error {
	began := time.Now()
	if err := r.join(ctx, r.Agents-r.Agents/lateShare); err != nil {
		return err
	}
	request := &kaisov1.ApplyRequest{}
	for left := r.Shards; left > 0; left -= shardsPerKeyspace {
		request.Resources = append(request.Resources, resource.OfKeyspace(&kaisov1.Keyspace{
			Name: fmt.Sprint("keyspace-", len(request.Resources)+1), Replicas: 3,
			Partitioning: kaisov1.Partitioning_PARTITIONING_HASH, InitialShards: uint32(min(left, shardsPerKeyspace)),
		}))
	}
	if _, err := r.admin.Apply(ctx, request); err != nil {
		return err
	}
	if _, err := r.await(ctx, "the shards", func(s etcdschema.Snapshot) bool { return len(etcdschema.Shards.In(s)) == r.Shards }); err != nil {
		return err
	}
	close(r.founded)
	r.workers.Go(func() { r.obey(ctx) })
	if err := r.join(ctx, r.Agents); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Second) {
		status, err := r.admin.GetStatus(ctx, &kaisov1.GetStatusRequest{})
		if err != nil {
			return err
		}
		at := slices.IndexFunc(status.Shards, func(shard *kaisov1.ShardStatus) bool { return shard.LeaderNodeId == "" })
		if at < 0 {
			fmt.Fprintf(r.out, "%d agents and %d shards of 3 replicas are up after %.0f s.\n", len(status.Nodes), len(status.Shards), time.Since(began).Seconds())
			// The controller remembers its longest round for this long, and those of the founding count apart.
			time.Sleep(min(roundMemory, r.Duration/parts))
			fmt.Fprintf(r.out, "The longest round while all of their replicas first reported took %s.\n", status.LongestRound.AsDuration().Round(time.Millisecond))
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("shard %d is not up: %s", status.Shards[at].ShardId, status.Shards[at].Problem)
		}
	}
}

func (r *run) measure(ctx context.Context) error {
	const row = "%8s  %13s  %10s  %10s  %10s  %10s  %11s\n"
	fmt.Fprintf(r.out, row, "UNTIL", "LONGEST ROUND", "FIRST WAVE", "ETCD FILE", "IN USE", "WRITES", "SHARD STEPS")
	began := time.Now()
	for part := range parts {
		reached, err := r.changePolicy(ctx, part)
		if err != nil {
			return err
		}
		var longest time.Duration
		var file, used, revision int64
		for end := began.Add(r.Duration * time.Duration(part+1) / parts); file == 0 || time.Now().Before(end); {
			time.Sleep(min(samplesGap, time.Until(end)))
			status, err := r.admin.GetStatus(ctx, &kaisov1.GetStatusRequest{Brief: true})
			if err != nil {
				return err
			}
			if len(status.Problems) > 0 {
				return fmt.Errorf("the cluster has a problem: %s", strings.Join(status.Problems, "; "))
			}
			member, err := r.client.Status(ctx, r.client.Endpoints()[0])
			if err != nil {
				return err
			}
			revision = member.Header.Revision
			longest, file, used = max(longest, status.LongestRound.AsDuration()), max(file, member.DbSize), max(used, member.DbSizeInUse)
		}
		fmt.Fprintf(r.out, row, time.Since(began).Round(time.Second), longest.Round(time.Millisecond), reached.Round(time.Millisecond),
			size.Bytes(file), size.Bytes(used), fmt.Sprint(revision), fmt.Sprint(r.steps.Load()))
	}
	fmt.Fprintf(r.out, "Leases lost: %d.\n", r.registrations.Load()-int64(r.Agents))
	return nil
}

// changePolicy returns the time from asking for a new form of a policy until an agent has it in force.
func (r *run) changePolicy(ctx context.Context, change int) (time.Duration, error) {
	policy := &kaisov1.TierPolicy{Name: "fleet", MigrationBytesPerSecond: uint64(change+1) << 20}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began, refused := time.Now(), make(chan error, 1)
	r.workers.Go(func() {
		if _, err := r.admin.Apply(ctx, &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{resource.OfTierPolicy(policy)}}); err != nil {
			refused <- err
		}
	})
	for r.highestRate.Load() < policy.MigrationBytesPerSecond {
		select {
		case err := <-refused:
			return 0, err
		case <-ctx.Done():
			return 0, fmt.Errorf("wait for a policy's first wave: %w", ctx.Err())
		case <-time.After(joinGap):
		}
	}
	return time.Since(began), nil
}
