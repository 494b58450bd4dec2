package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A record's key and size say whether it ends a chunk, so a change leaves the chunks around it as they were.
	meanChunkBytes = 512 << 10
	fullChunkBytes = 2 << 20

	uploadsPerShard = 4
	lookForPrunes   = 500 * time.Millisecond
)

// Writer makes one backup, which nobody sees before Commit. The caller must Close it.
type Writer struct {
	// Full writes the chunks that the store has too, which mends any that are damaged.
	Full bool

	lock        *lock
	manifest    *kaisov1.BackupManifest
	storedBytes atomic.Uint64
}

// Begin starts a backup of a keyspace. While a prune runs it waits, after one call of waiting with that one's lock.
func Begin(ctx context.Context, store objects.Store, document *kaisov1.Keyspace, waiting func(lock string)) (*Writer, error) {
	if err := resource.CheckName(document.GetName()); err != nil {
		return nil, fmt.Errorf("the keyspace cannot be backed up while it is being restored: %w", err)
	}
	held, err := Archive{store, document.Name}.lock(ctx, backupLock)
	if err != nil {
		return nil, err
	}
	prune, err := held.rival(ctx, pruneLock)
	if prune != "" {
		waiting(prune)
	}
	for prune != "" && err == nil {
		if err = pause(ctx, lookForPrunes); err == nil {
			prune, err = held.rival(ctx, pruneLock)
		}
	}
	var earlier []Backup
	if err == nil {
		earlier, err = held.Backups(ctx)
	}
	if err != nil {
		held.release()
		return nil, err
	}
	now := time.Now()
	return &Writer{lock: held, manifest: &kaisov1.BackupManifest{Id: newID(now, earlier), Started: timestamppb.New(now), Document: document}}, nil
}

// Close lets prunes remove the chunks that no manifest names.
func (w *Writer) Close() { w.lock.release() }

// StoredBytes is the size of the files written so far.
func (w *Writer) StoredBytes() uint64 { return w.storedBytes.Load() }

// Shard stores the records that read adds, which are packed and rising. It returns all of a shard's entry
// but its end and last version. Several calls may run at once, and a result may be dropped.
func (w *Writer) Shard(ctx context.Context, read func(add func(records []byte) error) error) (*kaisov1.BackupShard, error) {
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(uploadsPerShard)
	shard, keyspace := &kaisov1.BackupShard{}, routesOf(w.manifest)
	var names []*chunkName
	var open []byte
	cut := func() {
		name, content := new(chunkName), open
		names, open = append(names, name), nil
		uploads.Go(func() (err error) {
			*name, err = w.writeChunk(uploading, content)
			return err
		})
	}
	err := read(func(records []byte) error {
		for len(records) > 0 && uploading.Err() == nil {
			record, rest, err := chunk.Cut(records)
			if err != nil {
				return fmt.Errorf("a page of records: %w", err)
			}
			shard.Keys, shard.Bytes = shard.Keys+1, shard.Bytes+sizeOf(keyspace, record)
			open, records = append(open, records[:len(records)-len(rest)]...), rest
			if len(open) >= fullChunkBytes || xxhash.Sum64(record.RoutingKey)%meanChunkBytes < uint64(record.Bytes()) {
				cut()
			}
		}
		return context.Cause(uploading)
	})
	if err == nil && len(open) > 0 {
		cut()
	}
	if err = cmp.Or(uploads.Wait(), err); err != nil {
		return nil, err
	}
	var list []byte
	for _, name := range names {
		list = append(list, name[:]...)
	}
	index, err := w.writeChunk(ctx, list)
	shard.Index = index.String()
	return shard, err
}

func routesOf(manifest *kaisov1.BackupManifest) *kaisov1.KeyspaceRoutes {
	return &kaisov1.KeyspaceRoutes{Partitioning: manifest.Document.Partitioning, Groups: manifest.Document.Groups}
}

func sizeOf(keyspace *kaisov1.KeyspaceRoutes, record chunk.Record) uint64 {
	return uint64(len(routing.UserKey(keyspace, record.RoutingKey)) + len(record.Value))
}

func (w *Writer) writeChunk(ctx context.Context, content []byte) (chunkName, error) {
	file := encoder().EncodeAll(content, nil)
	name := chunkName(sha256.Sum256(file))
	if max(len(content), len(file)) > mostFileBytes {
		return name, errors.New("a shard has over a million chunks: split it, or use smaller groups")
	}
	if !w.Full {
		if held, err := w.lock.Store.Holds(ctx, w.lock.chunkPath(name), file); held || err != nil {
			return name, err
		}
	}
	return name, w.put(ctx, w.lock.chunkPath(name), file)
}

func (w *Writer) put(ctx context.Context, path string, file []byte) error {
	if err := w.lock.check(); err != nil {
		return err
	}
	w.storedBytes.Add(uint64(len(file)))
	return w.lock.Store.Put(ctx, path, file)
}

// Commit writes the manifest, once all that it names is durable. On success, so is the backup.
func (w *Writer) Commit(ctx context.Context, shards []*kaisov1.BackupShard) (*kaisov1.BackupManifest, error) {
	w.manifest.Shards, w.manifest.Finished = shards, timestamppb.Now()
	backup := Backup{w.lock.Archive, w.manifest.Id}
	text, err := encodeManifest(w.manifest)
	if err == nil {
		err = backup.Store.Sync(backup.chunks())
	}
	if err == nil {
		err = w.lock.confirm(ctx)
	}
	if err == nil {
		err = w.put(ctx, backup.path(), text)
	}
	if err != nil {
		return nil, err
	}
	if err := w.lock.confirm(ctx); err != nil { // A prune may have come before the manifest.
		return nil, errors.Join(err, backup.Store.Remove(ctx, backup.path()))
	}
	return w.manifest, backup.Store.Sync(backup.manifests())
}
