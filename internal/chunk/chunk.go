// Package chunk is the packed form of a bulk load's records, as IngestRequest describes it.
// It is read in place, so a chunk takes no more memory decoded than on the wire.
package chunk

import (
	"encoding/binary"
	"errors"
	"iter"
	"time"
)

// The limits of one chunk. The largest record fits.
const (
	MaxRecords = 100_000
	MaxBytes   = 9 << 20
	// MaxVersion leaves a shard's counter room to grow.
	MaxVersion  = 1<<62 - 1
	LoadIDBytes = 16
)

// Expiry is when a record's key goes.
type Expiry uint64

// The expiries that are not times. The first is the keyspace's default.
const (
	Default Expiry = iota
	Never
)

// ExpiryOf takes nil for Default, and the zero time for Never. Any time before 1970 is just as past.
func ExpiryOf(at *time.Time) Expiry {
	switch {
	case at == nil:
		return Default
	case at.IsZero():
		return Never
	}
	return Expiry(max(at.UnixMilli(), 1)) + 1
}

// Ms is the time of an expiry other than Default, or 0 for Never.
func (e Expiry) Ms() int64 { return int64(e) - 1 }

// Record is a key and its value. A version of 0 leaves it to the shard.
type Record struct {
	RoutingKey, Value []byte
	Version           uint64
	Expiry            Expiry
}

// Bytes is the size of the routing key and the value.
func (r Record) Bytes() int { return len(r.RoutingKey) + len(r.Value) }

// Append adds a record to a chunk.
func Append(packed []byte, r Record) []byte {
	for _, number := range [...]uint64{uint64(len(r.RoutingKey)), uint64(len(r.Value)), r.Version, uint64(r.Expiry)} {
		packed = binary.AppendUvarint(packed, number)
	}
	return append(append(packed, r.RoutingKey...), r.Value...)
}

// ErrMalformed is the error of Cut.
var ErrMalformed = errors.New("it is cut short or malformed")

// Cut takes the first record, which shares the chunk's bytes.
func Cut(packed []byte) (_ Record, rest []byte, _ error) {
	var numbers [4]uint64
	for i := range numbers {
		number, size := binary.Uvarint(packed)
		if size <= 0 {
			return Record{}, nil, ErrMalformed
		}
		numbers[i], packed = number, packed[size:]
	}
	keyEnd, left := numbers[0], uint64(len(packed))
	if keyEnd > left || numbers[1] > left-keyEnd {
		return Record{}, nil, ErrMalformed
	}
	end := keyEnd + numbers[1]
	return Record{packed[:keyEnd:keyEnd], packed[keyEnd:end:end], numbers[2], Expiry(numbers[3])}, packed[end:], nil
}

// All yields the records of a chunk that is known to be whole, each with the offset of its end.
func All(packed []byte) iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		record, rest, err := Cut(packed)
		for err == nil && yield(len(packed)-len(rest), record) {
			record, rest, err = Cut(rest)
		}
	}
}
