package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"kaiso.dev/kaiso/cli/objects"
)

// A prune must not remove a chunk that a backup has yet to name in its manifest. So each first writes a
// lock, and then looks for those of the other kind: of two that overlap, at least one sees the other.
const (
	backupLock = "backup-"
	pruneLock  = "prune-"

	renewEvery = 30 * time.Second
	// Others remove a lock that has not been renewed for this long. Its holder gives up after half.
	lockLife = 10 * time.Minute
	// releaseTimeout is short, since a lock that is left behind does little harm.
	releaseTimeout = 10 * time.Second
)

type lock struct {
	Archive
	name     string
	stop     context.CancelFunc
	renewing sync.WaitGroup

	mu        sync.Mutex
	heldUntil time.Time
}

// wallClock goes on while the machine sleeps, which the monotonic one does not.
func wallClock() time.Time { return time.Now().Round(0) }

func (a Archive) lock(ctx context.Context, kind string) (*lock, error) {
	l := &lock{Archive: a, name: kind + strings.ToLower(rand.Text()), heldUntil: wallClock().Add(lockLife / 2)}
	if err := l.renew(ctx); err != nil {
		return nil, err
	}
	ctx, l.stop = context.WithCancel(ctx)
	l.renewing.Go(func() {
		for pause(ctx, renewEvery) == nil {
			if l.confirm(ctx) == nil {
				_ = l.renew(ctx) // check tells if too many fail.
			}
		}
	})
	return l, nil
}

func (l *lock) path() string { return l.locks() + "/" + l.name }

func (l *lock) renew(ctx context.Context) error {
	began := wallClock()
	if err := l.Store.Put(ctx, l.path(), []byte(began.UTC().Format(time.RFC3339)+"\n")); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if wallClock().Before(l.heldUntil) {
		l.heldUntil = began.Add(lockLife / 2)
	}
	return nil
}

// check fails for good once others may have taken the holder for dead.
func (l *lock) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wallClock().Before(l.heldUntil) {
		return nil
	}
	return fmt.Errorf("the lock %s was removed, or was not renewed for %v since the store failed or this process stood still: run the command again",
		l.Store.Locate(l.path()), lockLife/2)
}

// confirm is check, by the store too. A clock may stand still with its machine, but whoever takes a lock for dead first removes it.
func (l *lock) confirm(ctx context.Context) error {
	if _, err := l.Store.Size(ctx, l.path()); errors.Is(err, fs.ErrNotExist) {
		l.mu.Lock()
		l.heldUntil = time.Time{}
		l.mu.Unlock()
	} else if err != nil {
		return err
	}
	return l.check()
}

// rival locates a live lock of a kind, or returns "". It removes dead ones. Only the store's clock decides which are.
func (l *lock) rival(ctx context.Context, kind string) (location string, _ error) {
	entries, err := l.Store.List(ctx, l.locks())
	if err != nil {
		return "", err
	}
	own := slices.IndexFunc(entries, func(entry objects.Entry) bool { return entry.Name == l.name })
	if own < 0 {
		return "", fmt.Errorf("the store does not list %s, which was just written: backups need one that does", l.Store.Locate(l.path()))
	}
	for _, entry := range entries {
		switch path := l.locks() + "/" + entry.Name; {
		case !strings.HasPrefix(entry.Name, backupLock) && !strings.HasPrefix(entry.Name, pruneLock):
		case entries[own].Modified.Sub(entry.Modified) > lockLife:
			if err := l.Store.Remove(ctx, path); err != nil && strings.HasPrefix(entry.Name, kind) {
				return "", err
			}
		case strings.HasPrefix(entry.Name, kind):
			location = l.Store.Locate(path)
		}
	}
	return location, nil
}

func (l *lock) release() {
	l.stop()
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_ = l.Store.Remove(ctx, l.path())
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
