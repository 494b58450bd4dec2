// Package resume keeps the progress of an import or export in a file, so that it can go on after a crash.
package resume

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"kaiso.dev/kaiso/internal/routing"
)

const (
	version = 1
	// maxBytes holds thousands of shards with the longest bounds.
	maxBytes = 256 << 20
)

// Job is what must be the same for a command to go on where another stopped.
type Job struct {
	Command   string `json:"command"`
	ClusterID string `json:"clusterId"`
	// Keyspace is for messages. The ID tells keyspaces apart.
	Keyspace   string       `json:"keyspace"`
	KeyspaceID uint64       `json:"keyspaceId"`
	Keys       routing.Span `json:"keys"`
	IfAbsent   bool         `json:"ifAbsent,omitzero"`
	Bulk       bool         `json:"bulk,omitzero"`
}

// Progress is what is durable of a job.
type Progress struct {
	// Records counts those that are done: for an import, the first of its input, or in bulk its least keys.
	Records uint64 `json:"records"`
	// Digest is of all of an import's input, or of the first Bytes of an export's output.
	Digest uint64 `json:"digest"`
	Bytes  uint64 `json:"bytes,omitzero"`
	// LoadID is a bulk import's.
	LoadID []byte `json:"loadId,omitempty"`
	// Parts are an export's.
	Parts []Part `json:"parts,omitempty"`
}

// Part is a span of routing keys, and how far its scan has come.
type Part struct {
	Start  []byte `json:"start,omitempty"`
	End    []byte `json:"end,omitempty"`
	Cursor []byte `json:"cursor,omitempty"`
	Done   bool   `json:"done,omitzero"`
}

// envelope is the same in every version.
type envelope struct {
	Version  uint64          `json:"kaisoProgress"`
	Checksum uint32          `json:"checksum"`
	State    json.RawMessage `json:"state"`
}

type state struct {
	Job      Job      `json:"job"`
	Progress Progress `json:"progress"`
}

// File is one job's progress file. A nil File keeps nothing.
type File struct {
	path string
	job  Job
}

// Open returns a job's progress, which is zero if the file is absent or empty. It refuses, and leaves
// alone, a file that is damaged, or is another job's or no progress file at all.
func Open(path string, job Job) (*File, Progress, error) {
	f := &File{path, job}
	text, err := read(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return f, Progress{}, f.Save(Progress{})
	}
	if err != nil {
		return nil, Progress{}, fmt.Errorf("read the progress file: %w", err)
	}
	saved, err := decode(text)
	if err != nil {
		return nil, Progress{}, fmt.Errorf("%s %w", path, err)
	}
	if difference := saved.Job.differenceFrom(job); difference != "" {
		return nil, Progress{}, f.Refuse(difference)
	}
	return f, saved.Progress, nil
}

func read(path string) ([]byte, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: give --resume a new name", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes))
}

func encode(s state) []byte {
	content, _ := json.Marshal(s) // These types always encode.
	text, _ := json.Marshal(envelope{version, crc32.ChecksumIEEE(content), content})
	return append(text, '\n')
}

func decode(text []byte) (s state, _ error) {
	var e envelope
	err := json.Unmarshal(text, &e)
	switch {
	case e.Version == 0 && !bytes.HasPrefix(text, []byte(`{"kaisoProgress"`)):
		return s, errors.New("is not a progress file of kaiso: give --resume a new name")
	case e.Version > version:
		return s, fmt.Errorf("has format %d, and this kaiso reads up to %d: use a newer one, or remove the file to start again", e.Version, version)
	case err != nil || e.Version == 0 || crc32.ChecksumIEEE(e.State) != e.Checksum || json.Unmarshal(e.State, &s) != nil:
		return s, errors.New("is damaged: remove it to start again")
	}
	return s, nil
}

func (j Job) differenceFrom(now Job) string {
	switch {
	case j.Command != now.Command:
		return fmt.Sprintf("it was written by kaiso %.20s", j.Command)
	case j.ClusterID != now.ClusterID:
		return fmt.Sprintf("it is for another cluster, %.64s", j.ClusterID)
	case j.KeyspaceID != now.KeyspaceID && j.Keyspace == now.Keyspace:
		return fmt.Sprintf("it is for an earlier keyspace of the name %q", now.Keyspace)
	case j.KeyspaceID != now.KeyspaceID:
		return fmt.Sprintf("it is for the keyspace %.64q", j.Keyspace)
	case !bytes.Equal(j.Keys.Start, now.Keys.Start) || !bytes.Equal(j.Keys.End, now.Keys.End):
		return fmt.Sprintf("it is for another range, from %.64q to %.64q", j.Keys.Start, j.Keys.End)
	case j.IfAbsent != now.IfAbsent:
		return fmt.Sprintf("it was written with --if-absent=%t", j.IfAbsent)
	case j.Bulk != now.Bulk:
		return fmt.Sprintf("it was written with --bulk=%t", j.Bulk)
	}
	return ""
}

// Refuse makes the error for progress that does not fit, for a reason.
func (f *File) Refuse(why string) error {
	return fmt.Errorf("cannot resume from %s: %s; repeat the first command, or remove the file to start again", f.path, why)
}

// Save replaces the file in one step. A power cut may bring back an earlier save, but never a torn one.
func (f *File) Save(progress Progress) error {
	if f == nil {
		return nil
	}
	next := f.path + ".kaiso-next"
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		_, err = file.Write(encode(state{f.job, progress}))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(next, f.path)
	}
	if err != nil {
		return fmt.Errorf("write the progress file: %w", err)
	}
	return nil
}

// Remove ends the job, so that the same command starts from the beginning.
func (f *File) Remove() error {
	if f == nil {
		return nil
	}
	return os.Remove(f.path)
}
