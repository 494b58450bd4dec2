package backup

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/cli/archive"
	"kaiso.dev/kaiso/cli/terminal"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// taker copies a keyspace's shards into a backup.
type taker struct {
	cluster    *cluster
	keyspaceID uint64
	writer     *archive.Writer
	pace       func(ctx context.Context, bytes int) error

	mu  sync.Mutex
	bar *terminal.Progress
}

// take returns the shards in order.
func (t *taker) take(ctx context.Context, parallel int) ([]*kaisov1.BackupShard, error) {
	var routes *kaisov1.GetRoutesResponse
	if err := t.cluster.retry(ctx, func(attempt int) (err error) {
		routes, err = t.cluster.routes(ctx, t.keyspaceID, attempt)
		return err
	}); err != nil {
		return nil, err
	}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(parallel)
	taken := make([][]*kaisov1.BackupShard, len(routes.Keyspace.Shards))
	for i, route := range routes.Keyspace.Shards {
		// Shards never merge, so whatever splits follow, some shards make up just this range.
		readers.Go(func() error {
			for start := route.Start; len(taken[i]) == 0 || len(start) > 0 && !bytes.Equal(start, route.End); {
				shard, err := t.takeShard(ctx, routes, start)
				if err != nil {
					return fmt.Errorf("back up shard %d: %w", route.ShardId, err)
				}
				taken[i], start = append(taken[i], shard), shard.End
			}
			return nil
		})
	}
	err := readers.Wait()
	return slices.Concat(taken...), err
}

// takeShard begins again if a replica fails, since another has not kept the same moment. What was stored is not sent twice.
func (t *taker) takeShard(ctx context.Context, routes *kaisov1.GetRoutesResponse, start []byte) (shard *kaisov1.BackupShard, err error) {
	request := &kaisov1.ReadShardRequest{KeyspaceId: t.keyspaceID, Start: start}
	err = t.cluster.retry(ctx, func(attempt int) (err error) {
		if attempt > 0 {
			if routes, err = t.cluster.routes(ctx, t.keyspaceID, attempt); err != nil {
				return err
			}
		}
		endpoint, err := replicaOf(routes, start, attempt)
		if err != nil {
			return err
		}
		var last *kaisov1.ReadShardResponse
		shard, err = t.writer.Shard(ctx, func(add func([]byte) error) error {
			return t.cluster.readShard(ctx, endpoint, request, func(page *kaisov1.ReadShardResponse) error {
				last = page
				t.mu.Lock()
				t.bar.Add(len(page.Records))
				t.mu.Unlock()
				if err := t.pace(ctx, len(page.Records)); err != nil {
					return err
				}
				return add(page.Records)
			})
		})
		if err == nil {
			shard.End, shard.LastVersion = last.End, last.LastVersion
		}
		return err
	})
	return shard, err
}
