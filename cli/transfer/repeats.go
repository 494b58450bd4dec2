package transfer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"kaiso.dev/kaiso/cli/disksort"
	"kaiso.dev/kaiso/cli/records"
)

// sortBytes is the memory of each of the two sorts.
const sortBytes = 8 << 20

// repeats finds the records that share a key, however many keys there are. One sort brings a key's
// records together, and another puts the repeats back in the input's order.
type repeats struct {
	firstWins        bool
	byKey, byOrdinal *disksort.Sorter
	scratch          []byte
}

// repeat is two records of one key, with no other between them.
type repeat struct {
	// loser is the ordinal of the one whose value is not kept.
	loser             uint64
	earlierLine, line uint64
	key               []byte
}

func newRepeats(firstWins bool) *repeats {
	return &repeats{firstWins: firstWins, byKey: disksort.New(sortBytes), byOrdinal: disksort.New(sortBytes)}
}

func (r *repeats) close() {
	r.byKey.Close()
	r.byOrdinal.Close()
}

// An item of byKey is the key's size, the key, the ordinal and the line. Big-endian numbers sort as bytes.
const keySizeBytes, numberBytes = 2, 8

func (r *repeats) add(ordinal uint64, record records.Record) error {
	if record.Line == 0 {
		return nil // A folder has no two files of one path.
	}
	r.scratch = append(binary.BigEndian.AppendUint16(r.scratch[:0], uint16(len(record.Key))), record.Key...)
	r.scratch = appendNumbers(r.scratch, ordinal, uint64(record.Line))
	return r.byKey.Add(r.scratch)
}

// find ends the adding.
func (r *repeats) find() error {
	defer r.byKey.Close()
	var earlierKey []byte
	var earlierOrdinal, earlierLine uint64
	for {
		item, err := r.byKey.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		keyEnd := len(item) - 2*numberBytes
		key, ordinal, line := item[keySizeBytes:keyEnd], numberAt(item[keyEnd:], 0), numberAt(item[keyEnd:], 1)
		if bytes.Equal(key, earlierKey) {
			loser := earlierOrdinal
			if r.firstWins {
				loser = ordinal
			}
			if err := r.byOrdinal.Add(append(appendNumbers(nil, loser, earlierLine, line), key...)); err != nil {
				return err
			}
		}
		earlierKey, earlierOrdinal, earlierLine = append(earlierKey[:0], key...), ordinal, line
	}
}

// next returns the repeats in the order of their losers, and then nil. Each lasts until the next call.
func (r *repeats) next() (*repeat, error) {
	item, err := r.byOrdinal.Next()
	if errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &repeat{numberAt(item, 0), numberAt(item, 1), numberAt(item, 2), item[3*numberBytes:]}, nil
}

func appendNumbers(to []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		to = binary.BigEndian.AppendUint64(to, number)
	}
	return to
}

func numberAt(numbers []byte, index int) uint64 {
	return binary.BigEndian.Uint64(numbers[index*numberBytes:])
}
