package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/cli/archive"
	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// cleanUpTimeout is short, since the next restore to the name cleans up too.
const cleanUpTimeout = 10 * time.Second

// restorer makes a new keyspace of a backup.
type restorer struct {
	flags    *connect.Flags
	backup   archive.Backup
	manifest *kaisov1.BackupManifest
	parallel int
	pace     func(ctx context.Context, bytes int) error
	bar      *terminal.Progress
}

func (r *restorer) warn(warnings ...string) {
	for _, warning := range warnings {
		r.bar.Println("warning: " + terminal.Escape(warning))
	}
}

// restore takes 0 replicas for the backup's own count.
func (r *restorer) restore(ctx context.Context, replicas uint32) (err error) {
	document := resource.WithDefaults(r.manifest.Document)
	if document.Name, document.Replicas = r.flags.Keyspace, cmp.Or(replicas, document.Replicas); replicas == 0 {
		if err := r.fitReplicas(ctx, document); err != nil {
			return err
		}
	}
	request := &kaisov1.BeginRestoreRequest{Document: interimOf(document, r.manifest.Shards)}
	for _, shard := range r.manifest.Shards {
		request.LastVersion = max(request.LastVersion, shard.LastVersion)
	}
	begun, err := connect.CallController(ctx, r.flags, 0, kaisov1.NewRestoreServiceClient, kaisov1.RestoreServiceClient.BeginRestore, request)
	if err != nil {
		return err
	}
	if err := r.load(ctx, begun); err != nil {
		return errors.Join(err, r.discard(begun))
	}
	// From here on nothing is discarded: a call that fails may still have given the keyspace to its clients.
	finished, err := connect.CallController(ctx, r.flags, 0, kaisov1.NewRestoreServiceClient, kaisov1.RestoreServiceClient.FinishRestore,
		&kaisov1.FinishRestoreRequest{KeyspaceId: begun.KeyspaceId, Document: document})
	if err != nil {
		return fmt.Errorf("%w\nIf `kaiso keyspace list` shows the ID %d as %s, the restore is done. If as %s, restore again, or delete that",
			err, begun.KeyspaceId, document.Name, begun.InterimName)
	}
	r.warn(finished.Warnings...)
	return nil
}

// fitReplicas lowers the count to what the cluster's nodes can hold, whether or not they are up.
func (r *restorer) fitReplicas(ctx context.Context, document *kaisov1.Keyspace) error {
	cluster, err := connect.CallController(ctx, r.flags, 0, kaisov1.NewAdminServiceClient, kaisov1.AdminServiceClient.GetStatus, &kaisov1.GetStatusRequest{})
	if fitting := fittingReplicas(document.Replicas, uint32(len(cluster.GetNodes()))); fitting < document.Replicas {
		r.warn(fmt.Sprintf("the backup's keyspace had %d replicas, and this one gets %d, an odd number within the cluster's nodes: `kaiso apply` can raise spec.replicas",
			document.Replicas, fitting))
		document.Replicas = fitting
	}
	return err
}

// fittingReplicas is odd, as in any document, although the default keyspace of two nodes has two.
func fittingReplicas(had, nodes uint32) uint32 {
	most := max(min(had, cmp.Or(nodes, had)), 1)
	return most - 1 + most%2
}

// interimOf is a document for the time of the load. It has no quota, and as many of the backup's shards as a keyspace may start with.
func interimOf(document *kaisov1.Keyspace, shards []*kaisov1.BackupShard) *kaisov1.Keyspace {
	interim := proto.CloneOf(document)
	interim.Quota = nil
	for step := 1; ; step *= 2 {
		interim.InitialSplits, interim.InitialShards = nil, 0
		if interim.Partitioning == kaisov1.Partitioning_PARTITIONING_HASH {
			interim.InitialShards = uint32(len(shards) / step)
		} else {
			for i := step - 1; i < len(shards)-1; i += step {
				interim.InitialSplits = append(interim.InitialSplits, shards[i].End)
			}
		}
		if step >= len(shards) || resource.Validate([]*kaisov1.Resource{resource.OfKeyspace(interim)}) == nil {
			return interim
		}
	}
}

func (r *restorer) load(ctx context.Context, begun *kaisov1.BeginRestoreResponse) error {
	client, err := r.flags.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	load, err := r.awaitLoad(ctx, client.Keyspace(begun.InterimName))
	if err != nil {
		return errors.New(strings.Join(append([]string{"the new keyspace does not serve: " + err.Error()}, begun.Warnings...), "\n"))
	}
	keys, bytes := archive.Totals(r.manifest)
	load.Expect(bytes)
	err = r.backup.Read(ctx, r.manifest, func(key []byte, record chunk.Record) error {
		var expiresAt time.Time
		if record.Expiry != chunk.Never {
			expiresAt = time.UnixMilli(record.Expiry.Ms())
		}
		r.bar.Add(len(key) + len(record.Value))
		if err := r.pace(ctx, record.Bytes()); err != nil {
			return err
		}
		return load.Add(kaiso.Record{Key: key, Value: record.Value, Version: record.Version, ExpiresAt: &expiresAt})
	})
	if err != nil {
		cancel()
	}
	totals, finished := load.Finish()
	if err = cmp.Or(err, finished); errors.Is(err, kaiso.ErrUnknownKeyspace) {
		return fmt.Errorf("%s is gone: it was deleted, or another restore to the same name has begun", begun.InterimName)
	}
	if err == nil && totals.Stored != keys {
		return fmt.Errorf("%d of the backup's %d keys were stored: restore it again", totals.Stored, keys)
	}
	return err
}

// awaitLoad waits for the agents to hear of the keyspace.
func (r *restorer) awaitLoad(ctx context.Context, keyspace *kaiso.Keyspace) (*kaiso.Load, error) {
	for deadline := time.Now().Add(r.flags.Timeout); ; time.Sleep(retryEvery) {
		load, err := keyspace.NewLoad(ctx, kaiso.LoadOptions{KeepVersions: true, Parallel: r.parallel})
		if !errors.Is(err, kaiso.ErrUnknownKeyspace) || ctx.Err() != nil || time.Now().After(deadline) {
			return load, err
		}
	}
}

func (r *restorer) discard(begun *kaisov1.BeginRestoreResponse) error {
	flags := *r.flags
	flags.Timeout = cleanUpTimeout
	_, err := connect.CallController(context.Background(), &flags, 0, kaisov1.NewAdminServiceClient, kaisov1.AdminServiceClient.DeleteKeyspace,
		&kaisov1.DeleteKeyspaceRequest{KeyspaceId: begun.KeyspaceId, Grace: durationpb.New(0)})
	if err != nil {
		return fmt.Errorf("what was loaded stays until the next restore to this name, or `kaiso keyspace delete %s --grace 0`: %w", begun.InterimName, err)
	}
	return nil
}
