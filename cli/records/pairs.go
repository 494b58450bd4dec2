package records

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"kaiso.dev/kaiso/internal/limits"
)

// ReadPairs reads what kaiso-rocksdb dumps: for each record, the sizes of its key and its value as
// little-endian 32-bit words, and then both.
func ReadPairs(input io.Reader, sink Sink) error {
	for {
		var sizes [8]byte
		if _, err := io.ReadFull(input, sizes[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		keyBytes, valueBytes := int64(binary.LittleEndian.Uint32(sizes[:])), int64(binary.LittleEndian.Uint32(sizes[4:]))
		key, keyErr := readUpTo(input, keyBytes, limits.KeyBytes)
		value, valueErr := readUpTo(input, valueBytes, limits.ValueBytes)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return fmt.Errorf("a record is cut short: %w", err)
		}
		if problem := sizeProblem(keyBytes, valueBytes); problem != "" {
			sink.LeaveOut(fmt.Sprintf("key %.100q", key), problem)
		} else if err := sink.Put(Record{Key: key, Value: value}); err != nil {
			return err
		}
	}
}

// readUpTo consumes size bytes, and returns at most the first so many.
func readUpTo(input io.Reader, size, most int64) ([]byte, error) {
	kept := make([]byte, min(size, most))
	_, err := io.ReadFull(input, kept)
	if err == nil && size > most {
		_, err = io.CopyN(io.Discard, input, size-most)
	}
	return kept, err
}
