package objects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// folder is a Store at a path. Its files are for their owner alone.
type folder string

func (f folder) Locate(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func (f folder) Put(_ context.Context, name string, content []byte) error {
	path := f.Locate(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+PartialMark)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

func (f folder) Get(_ context.Context, name string, mostBytes int) ([]byte, error) {
	file, err := os.Open(f.Locate(name))
	if err != nil {
		return nil, err
	}
	return readAtMost(file, mostBytes)
}

func (f folder) Size(_ context.Context, name string) (int, error) {
	info, err := os.Stat(f.Locate(name))
	if err != nil {
		return 0, err
	}
	return int(info.Size()), nil
}

// Holds reads the file, since nothing else looks after a folder's bytes. One that cannot be read is as good as absent.
func (f folder) Holds(ctx context.Context, name string, content []byte) (bool, error) {
	held, err := f.Get(ctx, name, len(content))
	return err == nil && bytes.Equal(held, content), nil
}

func (f folder) List(_ context.Context, name string) (entries []Entry, _ error) {
	listed, err := os.ReadDir(f.Locate(name))
	for _, entry := range listed {
		info, err := os.Stat(filepath.Join(f.Locate(name), entry.Name()))
		if err == nil {
			entries = append(entries, Entry{entry.Name(), info.IsDir(), int(info.Size()), info.ModTime()})
		} else if unlessAbsent(err) != nil {
			return nil, err
		}
	}
	return entries, unlessAbsent(err)
}

func (f folder) Remove(_ context.Context, name string) error {
	return unlessAbsent(os.Remove(f.Locate(name)))
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f folder) Sync(name string) error {
	path, err := filepath.Abs(f.Locate(name))
	if err != nil {
		return err
	}
	// Put may have made any of the folders above. It did not make one that refuses to be opened or synced.
	for above := filepath.Dir(path); above != filepath.Dir(above); above = filepath.Dir(above) {
		_ = syncFolder(above)
	}
	// The slash makes the walk follow a symbolic link to the folder.
	return filepath.WalkDir(path+string(filepath.Separator), func(below string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return unlessAbsent(err)
		}
		return syncFolder(below)
	})
}

func syncFolder(path string) error {
	opened, err := os.Open(path)
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Sync()
}
