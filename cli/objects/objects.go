// Package objects keeps named files in a folder or in an S3-compatible bucket.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// Store holds files, whose names have slashes between folders. It is safe for concurrent use, by several
// processes too, and each call sees all that have returned. A file that is absent gives fs.ErrNotExist.
type Store interface {
	// Put makes or replaces a file, which is never seen in part. A crash may leave
	// one beside it, with PartialMark and some more after its name.
	Put(ctx context.Context, name string, content []byte) error
	// Get reads at most one byte more than mostBytes.
	Get(ctx context.Context, name string, mostBytes int) ([]byte, error)
	Size(ctx context.Context, name string) (int, error)
	// Holds tells whether a file is there, and as far as can be told without a download, has this content.
	Holds(ctx context.Context, name string, content []byte) (bool, error)
	// List gives what lies directly in a folder, which is nothing if that is absent. "" is the top.
	List(ctx context.Context, folder string) ([]Entry, error)
	// Remove succeeds on a file that is absent.
	Remove(ctx context.Context, name string) error
	// Sync makes all puts and removals below a folder durable, whoever made them.
	Sync(folder string) error
	// Locate names a file for people.
	Locate(name string) string
}

// PartialMark is in the name of a file that is being written.
const PartialMark = ".partial-"

// Entry is a file or a folder.
type Entry struct {
	Name     string
	IsFolder bool
	Bytes    int
	// Modified is by the store's clock.
	Modified time.Time
}

// Open takes a folder's path, or s3://BUCKET/PREFIX, for which the timeout bounds each call. It creates nothing.
func Open(location string, timeout time.Duration) (Store, error) {
	switch scheme, rest, isURL := strings.Cut(location, "://"); {
	case location == "":
		return nil, errors.New("the place of the backups is empty: give a folder, or s3://BUCKET/PREFIX")
	case !isURL && strings.HasPrefix(strings.ToLower(location), "s3:"):
		return nil, errors.New("s3: lacks its two slashes: give s3://BUCKET/PREFIX, or begin a folder's name with ./")
	case !isURL:
		return folder(location), nil
	case strings.EqualFold(scheme, "s3"):
		return openBucket(rest, timeout)
	default:
		return nil, fmt.Errorf("backups cannot be kept at %s://: give a folder, or s3://BUCKET/PREFIX with the store's address in AWS_ENDPOINT_URL", scheme)
	}
}

func readAtMost(file io.ReadCloser, mostBytes int) ([]byte, error) {
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(mostBytes)+1))
}
