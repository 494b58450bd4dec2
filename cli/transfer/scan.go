package transfer

import (
	"context"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/cli/resume"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/size"
)

// Scan reads a range, several shards at once.
type Scan struct {
	Keyspace *kaiso.Keyspace
	Range    kaiso.Range
	// Parallel is how many parts are read at once. With 1, pages come in the keys' order.
	Parallel int
	// Rate is in bytes of keys and values a second. 0 is no limit.
	Rate size.Bytes
}

func (s Scan) divide(ctx context.Context) (parts []resume.Part, _ error) {
	layout, err := s.Keyspace.Layout(ctx, s.Range)
	for _, part := range layout.Parts {
		parts = append(parts, resume.Part{Start: part.Start, End: part.End})
	}
	return parts, err
}

// pages visits what is left of each part, a page at a time. Different parts' visits run at once, and
// each may change its own element of parts.
func (s Scan) pages(ctx context.Context, parts []resume.Part, visit func(part int, page kaiso.Page) error) error {
	throttle := newThrottle(s.Rate)
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(s.Parallel)
	for i, part := range parts {
		options := kaiso.ScanOptions{Part: kaiso.Part{Start: part.Start, End: part.End}, Cursor: part.Cursor, PageBytes: s.pageBytes()}
		readers.Go(func() error {
			for done := part.Done; !done; done = options.Cursor == nil {
				page, err := s.Keyspace.ScanPage(ctx, s.Range, options)
				if err == nil {
					err = throttle.wait(ctx, bytesOf(page))
				}
				if err == nil {
					err = visit(i, page)
				}
				if err != nil {
					return err
				}
				options.Cursor = page.Cursor
			}
			return nil
		})
	}
	return readers.Wait()
}

// pageBytes keeps a throttled scan even: a page is about a quarter of a second of one reader's share.
func (s Scan) pageBytes() int {
	if s.Rate == 0 {
		return limits.DefaultPageBytes
	}
	return int(min(max(s.Rate/size.Bytes(4*s.Parallel), size.KiB), limits.DefaultPageBytes))
}

func bytesOf(page kaiso.Page) (bytes int) {
	for _, entry := range page.Entries {
		bytes += len(entry.Key) + len(entry.Value)
	}
	return bytes
}
