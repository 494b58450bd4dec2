package disksort_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kaiso.dev/kaiso/cli/disksort"
)

func sorted(t rapid.TB, s *disksort.Sorter, items [][]byte) (got [][]byte) {
	var reused []byte
	for _, item := range items {
		reused = append(reused[:0], item...)
		if err := s.Add(reused); err != nil {
			t.Fatal(err)
		}
	}
	for {
		item, err := s.Next()
		if errors.Is(err, io.EOF) {
			return got
		} else if err != nil {
			t.Fatal(err)
		}
		got = append(got, bytes.Clone(item))
	}
}

func TestSortsAsMemoryWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Zeros in front make ties within the first 16 bytes, and sizes on both sides of a file's buffer.
		item := rapid.Custom(func(t *rapid.T) []byte {
			zeros := rapid.OneOf(rapid.IntRange(0, 20), rapid.IntRange(32<<10-3, 32<<10)).Draw(t, "zeros")
			return append(make([]byte, zeros), rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "rest")...)
		})
		items := rapid.SliceOf(item).Draw(t, "items")
		s := disksort.New(rapid.IntRange(0, 200_000).Draw(t, "memory"))
		defer s.Close()
		if got := sorted(t, s, items); !slices.EqualFunc(got, slices.SortedFunc(slices.Values(items), bytes.Compare), bytes.Equal) {
			t.Fatalf("%d items came back as %d, or in another order", len(items), len(got))
		}
	})
}

func TestManyRunsTakeFewFilesAndLeaveNone(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	openFiles := func() (count int) {
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, folder) {
				count++
			}
		}
		return count
	}
	var items [][]byte
	for i := range 1100 {
		items = append(items, []byte{byte(i * 7), byte(i)})
	}
	s := disksort.New(0)
	got := sorted(t, s, items)
	named, _ := os.ReadDir(folder)
	if open := openFiles(); len(got) != len(items) || !slices.IsSortedFunc(got, bytes.Compare) || open == 0 || open > 40 || len(named) > 0 {
		t.Errorf("%d items, in %d files, of which %d have a name", len(got), open, len(named))
	}
	if s.Close(); openFiles() > 0 {
		t.Errorf("%d files are still open", openFiles())
	}
}

func TestAnUnusableFolderIsExplained(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	s := disksort.New(0)
	defer s.Close()
	_ = s.Add(nil) // The failure comes with the next call.
	if _, err := s.Next(); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("got %v", err)
	}
}
