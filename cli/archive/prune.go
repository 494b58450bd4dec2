package archive

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/cli/objects"
)

const (
	foldersAtOnce = 16
	// surveyAttempts is for another prune that takes one of the backups that this one would keep.
	surveyAttempts = 3
)

// Pruned says what a prune did.
type Pruned struct {
	Removed    int
	FreedBytes uint64
	// Unless empty, the lock of a backup that was under way. The chunks were then left for the next prune.
	Rival string
}

// Prune removes all but the newest backups, and then the chunks that none needs. It removes nothing
// if one that it would keep cannot be read or lacks a chunk.
func (a Archive) Prune(ctx context.Context, keep int) (pruned Pruned, err error) {
	held, err := a.lock(ctx, pruneLock)
	if err != nil {
		return pruned, err
	}
	defer held.release()
	// Without a rival, no further manifest can appear until the release.
	if pruned.Rival, err = held.rival(ctx, backupLock); err != nil {
		return pruned, err
	}
	old, needed, err := a.survey(ctx, keep)
	if err != nil {
		return pruned, fmt.Errorf("nothing is pruned, since a backup that would be kept is not whole: %w", err)
	}
	for _, backup := range old {
		if err := a.Store.Remove(ctx, backup.path()); err != nil {
			return pruned, err
		}
		pruned.Removed++
	}
	// After a power cut, no manifest may come back without its chunks.
	if err := a.Store.Sync(a.manifests()); err != nil || pruned.Rival != "" {
		return pruned, err
	}
	pruned.FreedBytes, err = a.sweep(ctx, held, needed)
	return pruned, err
}

// marks is a set of chunks. Names that begin alike count as one, which can only keep a chunk too many.
type marks map[uint64]bool

func markOf(name chunkName) uint64 { return binary.BigEndian.Uint64(name[:]) }

// survey returns the backups to remove, and the chunks of the others.
func (a Archive) survey(ctx context.Context, keep int) ([]Backup, marks, error) {
	backups, err := a.Backups(ctx)
	for attempt := 1; err == nil; attempt++ {
		cut := max(len(backups)-keep, 0)
		needed, failure := a.mark(ctx, backups[cut:])
		if failure == nil {
			return backups[:cut], needed, nil
		}
		before := backups
		if backups, err = a.Backups(ctx); attempt == surveyAttempts || slices.EqualFunc(before, backups, func(a, b Backup) bool { return a.ID == b.ID }) {
			err = failure
		}
	}
	return nil, nil, err
}

func (a Archive) mark(ctx context.Context, backups []Backup) (marks, error) {
	needed, indexes := marks{}, map[chunkName]bool{}
	for _, backup := range backups {
		manifest, err := backup.Manifest(ctx)
		if err != nil {
			return nil, err
		}
		for _, shard := range manifest.Shards {
			index := parseChunkName(shard.Index)
			if indexes[index] {
				continue
			}
			names, err := a.readIndex(ctx, index)
			if err != nil {
				return nil, backup.explain(ctx, err)
			}
			indexes[index] = true
			for _, name := range append(names, index) {
				needed[markOf(name)] = false // Until it is found.
			}
		}
	}
	return needed, a.findAll(ctx, needed)
}

func (a Archive) findAll(ctx context.Context, needed marks) error {
	var mu sync.Mutex
	err := a.eachChunkFile(ctx, func(_ context.Context, _ string, file objects.Entry) error {
		mu.Lock()
		defer mu.Unlock()
		if isChunkName(file.Name) {
			mark := markOf(parseChunkName(file.Name))
			if _, wanted := needed[mark]; wanted {
				needed[mark] = true
			}
		}
		return nil
	})
	for mark, found := range needed {
		if err == nil && !found {
			return fmt.Errorf("%s/%02x/%016x* is missing: `kaiso backup verify --all` says of which", a.Store.Locate(a.chunks()), mark>>56, mark)
		}
	}
	return err
}

// eachChunkFile visits several folders at once.
func (a Archive) eachChunkFile(ctx context.Context, visit func(ctx context.Context, folder string, file objects.Entry) error) error {
	folders, err := a.Store.List(ctx, a.chunks())
	if err != nil {
		return err
	}
	visitors, ctx := errgroup.WithContext(ctx)
	visitors.SetLimit(foldersAtOnce)
	for _, entry := range slices.DeleteFunc(folders, func(entry objects.Entry) bool { return !entry.IsFolder }) {
		visitors.Go(func() error {
			folder := a.chunks() + "/" + entry.Name
			files, err := a.Store.List(ctx, folder)
			for i := 0; i < len(files) && err == nil; i++ {
				err = visit(ctx, folder, files[i])
			}
			return err
		})
	}
	return visitors.Wait()
}

// sweep removes the chunks that are not needed, and what crashes have left. It touches no file of another's making.
func (a Archive) sweep(ctx context.Context, held *lock, needed marks) (uint64, error) {
	var freedBytes atomic.Uint64
	remove := func(ctx context.Context, folder string, file objects.Entry) error {
		name, _, partial := strings.Cut(file.Name, objects.PartialMark)
		if garbage := isChunkName(name) && (partial || !needed[markOf(parseChunkName(name))]) || partial && idPattern.MatchString(name); !garbage {
			return nil
		}
		if err := cmp.Or(context.Cause(ctx), held.check()); err != nil {
			return err
		}
		freedBytes.Add(uint64(file.Bytes))
		return a.Store.Remove(ctx, folder+"/"+file.Name)
	}
	manifests, err := a.Store.List(ctx, a.manifests())
	for i := 0; i < len(manifests) && err == nil; i++ {
		err = remove(ctx, a.manifests(), manifests[i])
	}
	if err == nil {
		err = a.eachChunkFile(ctx, remove)
	}
	return freedBytes.Load(), err
}
