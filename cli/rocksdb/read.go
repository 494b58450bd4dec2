package rocksdb

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kaiso.dev/kaiso/cli/records"
)

// IsDatabase says whether a folder has the files by which RocksDB finds a database.
func IsDatabase(folder string) bool {
	if !has(folder, "CURRENT") {
		return false
	}
	entries, _ := os.ReadDir(folder) // Whoever reads the folder next reports the problem.
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), "MANIFEST-") })
}

func has(folder, name string) bool {
	_, err := os.Stat(filepath.Join(folder, name))
	return err == nil
}

// Read delivers a column family's entries in order, and changes nothing. Where there is one family, it needs no name.
func Read(ctx context.Context, folder, family string, sink records.Sink) error {
	if has(folder, "CURRENT.kaiso") {
		return fmt.Errorf("%s lies on tiers: import a checkpoint of it, or run kaiso gather first", folder)
	}
	read := func(dump io.Reader) error { return records.ReadPairs(bufio.NewReaderSize(dump, 1<<16), sink) }
	if err := runTool(ctx, read, "dump", folder, family); err != nil {
		return fmt.Errorf("%s: %w", folder, err)
	}
	return nil
}
