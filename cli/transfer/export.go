package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/resume"
	"kaiso.dev/kaiso/cli/terminal"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// PartialSuffix marks an export's file until it is whole.
const PartialSuffix = ".partial"

// Export writes the range as JSON Lines.
func (s Scan) Export(ctx context.Context, to, messages io.Writer) error {
	return s.export(ctx, to, messages, &resume.Progress{}, func() error { return nil })
}

// export keeps progress up to date, and calls wrote after each page, while no other is being written.
func (s Scan) export(ctx context.Context, to, messages io.Writer, progress *resume.Progress, wrote func() error) (err error) {
	if progress.Parts == nil {
		if progress.Parts, err = s.divide(ctx); err != nil {
			return err
		}
	}
	bar := terminal.NewProgress(messages, "exporting", terminal.UnknownTotal)
	defer bar.Finish()
	var mu sync.Mutex
	var failure error // After a failed write or sync, no more is written or saved.
	return s.pages(ctx, progress.Parts, func(part int, page kaiso.Page) (err error) {
		var lines []byte
		for _, entry := range page.Entries {
			if lines, err = records.AppendExported(lines, entry.Key, entry.Value, entry.ExpiresAt); err != nil {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if failure == nil {
			_, failure = to.Write(lines)
		}
		if failure == nil {
			bar.Add(len(lines))
			progress.Records += uint64(len(page.Entries))
			progress.Bytes += uint64(len(lines))
			progress.Parts[part].Cursor, progress.Parts[part].Done = page.Cursor, page.Cursor == nil
			failure = wrote()
		}
		return failure
	})
}

// ExportFile is Export to a file, which appears under its name only once it is whole and synced.
// It goes on from the progress that saved held. With a nil saved, a failure leaves nothing behind.
func (s Scan) ExportFile(ctx context.Context, path string, saved *resume.File, progress resume.Progress, messages io.Writer) (resume.Progress, error) {
	file, err := openPartial(path)
	if err != nil {
		return progress, err
	}
	defer file.Close()
	digest := xxhash.New()
	if _, err := io.CopyN(digest, file, int64(progress.Bytes)); err != nil && !errors.Is(err, io.EOF) {
		return progress, err
	}
	if progress.Bytes > 0 && digest.Sum64() != progress.Digest {
		return progress, saved.Refuse(file.Name() + " no longer holds what was exported")
	}
	if err := file.Truncate(int64(progress.Bytes)); err != nil {
		return progress, err
	}

	savedAt := time.Now()
	err = s.export(ctx, io.MultiWriter(file, digest), messages, &progress, func() error {
		if saved == nil || time.Since(savedAt) < saveEvery {
			return nil
		}
		if err := file.Sync(); err != nil {
			return err
		}
		progress.Digest, savedAt = digest.Sum64(), time.Now()
		return saved.Save(progress)
	})
	if err == nil {
		err = publish(file, path, saved)
	}
	if err != nil && saved == nil {
		os.Remove(file.Name())
	}
	return progress, err
}

func openPartial(path string) (*os.File, error) {
	mode := os.FileMode(0o666)
	if replaced, err := os.Lstat(path); err == nil {
		if !replaced.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file: name one, or redirect standard output", path)
		}
		mode = replaced.Mode().Perm()
	}
	file, err := os.OpenFile(path+PartialSuffix, os.O_RDWR|os.O_CREATE, mode)
	if err == nil && errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		file.Close()
		return nil, fmt.Errorf("another export is writing %s: wait for it, or name another file", file.Name())
	}
	return file, err
}

// publish removes the progress before the file that it speaks of, so a crash between them only starts the export again.
func publish(file *os.File, path string, saved *resume.File) error {
	if err := file.Sync(); err != nil {
		return err
	}
	if err := saved.Remove(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
