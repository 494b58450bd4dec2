package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// readAhead is how many chunks are fetched beyond the one in use.
const readAhead = 8

// Read checks all of a backup, and visits each key in the order of a scan. A record's bytes are valid
// during its visit. It may have visited some when it meets damage, and then names the file.
func (b Backup) Read(ctx context.Context, manifest *kaisov1.BackupManifest, visit func(key []byte, record chunk.Record) error) error {
	r := reader{Backup: b, keyspace: routesOf(manifest), visit: visit}
	for _, shard := range manifest.Shards {
		r.shard, r.left, r.keys, r.bytes = shard, routing.Span{Start: bytes.Clone(r.shard.GetEnd()), End: shard.End}, 0, 0
		if err := r.readShard(ctx); err != nil {
			return b.explain(ctx, err)
		}
	}
	return nil
}

type reader struct {
	Backup
	keyspace *kaisov1.KeyspaceRoutes
	visit    func(key []byte, record chunk.Record) error

	shard       *kaisov1.BackupShard
	left        routing.Span // Where its next record must lie.
	keys, bytes uint64
}

type fetched struct {
	content []byte
	err     error
}

func (r *reader) readShard(ctx context.Context) error {
	index := parseChunkName(r.shard.Index)
	names, err := r.readIndex(ctx, index)
	if err != nil {
		return err
	}
	var fetches sync.WaitGroup
	defer fetches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var coming []chan fetched
	for i, name := range names {
		for len(coming) <= readAhead && i+len(coming) < len(names) {
			later, arrival := names[i+len(coming)], make(chan fetched, 1)
			coming = append(coming, arrival)
			fetches.Go(func() {
				content, err := r.readChunk(ctx, later)
				arrival <- fetched{content, err}
			})
		}
		next := <-coming[0]
		if coming = coming[1:]; next.err != nil {
			return next.err
		}
		if err := r.readRecords(ctx, name, next.content); err != nil {
			return err
		}
	}
	if r.keys != r.shard.Keys || r.bytes != r.shard.Bytes {
		return r.badChunk(index, fmt.Errorf("leads to %d keys of %d bytes, where the manifest has %d of %d", r.keys, r.bytes, r.shard.Keys, r.shard.Bytes))
	}
	return nil
}

func (r *reader) readRecords(ctx context.Context, name chunkName, packed []byte) error {
	for len(packed) > 0 {
		record, rest, err := chunk.Cut(packed)
		key := routing.UserKey(r.keyspace, record.RoutingKey)
		if err != nil || len(key) == 0 || !r.left.Contains(record.RoutingKey) ||
			record.Version == 0 || record.Version > r.shard.LastVersion || record.Expiry == chunk.Default {
			return r.badChunk(name, errors.New("has a record that is malformed or out of place"))
		}
		if err := r.visit(key, record); err != nil {
			return err
		}
		r.left.Start, packed = append(append(r.left.Start[:0], record.RoutingKey...), 0), rest
		r.keys, r.bytes = r.keys+1, r.bytes+sizeOf(r.keyspace, record)
	}
	return context.Cause(ctx)
}
