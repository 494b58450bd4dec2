package records

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"kaiso.dev/kaiso/internal/limits"
)

// ReadFolder reads every regular file below root. The key is its relative path, with slashes.
// It follows root if that is a symbolic link, and no link below it.
func ReadFolder(root string, sink Sink) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, problem error) error {
		relative, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		key := filepath.ToSlash(relative)
		var value []byte
		if problem == nil && !entry.IsDir() {
			value, problem = readFile(path, entry)
		}
		if pathErr, ok := errors.AsType[*fs.PathError](problem); ok {
			problem = pathErr.Err
		}
		switch {
		case problem != nil:
			sink.LeaveOut(key, problem.Error())
		case !entry.IsDir():
			return deliver(sink, Record{Key: []byte(key), Value: value})
		}
		return nil
	})
}

func readFile(path string, entry fs.DirEntry) ([]byte, error) {
	info, err := entry.Info()
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, errors.New("a symbolic link is not followed")
	case !info.Mode().IsRegular():
		return nil, errors.New("a pipe, socket or device is not a regular file")
	case info.Size() > limits.ValueBytes:
		return nil, errors.New(valueTooLarge(info.Size()))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	value := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	// The file may have grown since; one byte past the limit is enough to refuse it.
	_, err = value.ReadFrom(io.LimitReader(file, limits.ValueBytes+1))
	return value.Bytes(), err
}
