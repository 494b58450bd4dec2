// Package archive writes, reads and prunes the backups in a store. It knows nothing of clusters.
// docs/backup.md gives the format.
package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// mostFileBytes bounds a manifest, and a chunk before and after compression.
	mostFileBytes = 32 << 20
	idTime        = "20060102-150405"
)

var idPattern = regexp.MustCompile(`^\d{8}-\d{6}-[a-z0-9]{6}$`)

// Archive is the backups of one keyspace's name. It shares no file with another.
type Archive struct {
	Store    objects.Store
	Keyspace string
}

// Backup is one that has a manifest.
type Backup struct {
	Archive
	ID string
}

// All returns the archives that a store may hold, in order of name.
func All(ctx context.Context, store objects.Store) (archives []Archive, _ error) {
	entries, err := store.List(ctx, "")
	for _, entry := range entries {
		if entry.IsFolder && resource.CheckName(entry.Name) == nil {
			archives = append(archives, Archive{store, entry.Name})
		}
	}
	slices.SortFunc(archives, func(a, b Archive) int { return strings.Compare(a.Keyspace, b.Keyspace) })
	return archives, err
}

func (a Archive) manifests() string { return a.Keyspace + "/manifests" }
func (a Archive) chunks() string    { return a.Keyspace + "/chunks" }
func (a Archive) locks() string     { return a.Keyspace + "/locks" }
func (b Backup) path() string       { return b.manifests() + "/" + b.ID }

// Backups lists them, oldest first.
func (a Archive) Backups(ctx context.Context) (backups []Backup, _ error) {
	entries, err := a.Store.List(ctx, a.manifests())
	for _, entry := range entries {
		if !entry.IsFolder && idPattern.MatchString(entry.Name) {
			backups = append(backups, Backup{a, entry.Name})
		}
	}
	slices.SortFunc(backups, func(a, b Backup) int { return strings.Compare(a.ID, b.ID) })
	return backups, err
}

// newID sorts after those of the backups, even if a clock was wrong. Or a prune would take the new one first.
func newID(now time.Time, backups []Backup) string {
	for _, backup := range backups {
		if at, err := time.Parse(idTime, backup.ID[:len(idTime)]); err == nil && now.Before(at.Add(time.Second)) {
			now = at.Add(time.Second)
		}
	}
	return now.UTC().Format(idTime) + "-" + strings.ToLower(rand.Text()[:6])
}

// Manifest reads and checks it.
func (b Backup) Manifest(ctx context.Context) (*kaisov1.BackupManifest, error) {
	text, err := b.Store.Get(ctx, b.path(), mostFileBytes)
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	manifest, err := decodeManifest(text)
	if err == nil && manifest.Id != b.ID {
		err = fmt.Errorf("is that of the backup %s: give it that name again", manifest.Id)
	}
	if err != nil {
		return nil, b.explain(ctx, fmt.Errorf("%s %w", b.Store.Locate(b.path()), err))
	}
	return manifest, nil
}

// ErrPruned is the error of a backup that went while it was being read.
var ErrPruned = errors.New("it was pruned meanwhile")

// explain names the backup in an error of its files.
func (b Backup) explain(ctx context.Context, err error) error {
	if _, probe := b.Store.Size(ctx, b.path()); errors.Is(probe, fs.ErrNotExist) {
		err = ErrPruned
	}
	return fmt.Errorf("backup %s of keyspace %s: %w", b.ID, b.Keyspace, err)
}
