package transfer

import (
	"bytes"
	"time"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/internal/chunk"
)

// A sortable record is its key, the end mark, its rank, its expiry and its value. A zero byte of the
// key is escaped to sort above the mark, so the bytes sort by key and then by rank.
var zero, escapedZero, keyEnd = []byte{0}, []byte{0, 1}, []byte{0, 0}

func appendSortable(item, sortKey []byte, rank uint64, record records.Record) []byte {
	if bytes.Contains(sortKey, zero) {
		sortKey = bytes.ReplaceAll(sortKey, zero, escapedZero)
	}
	item = append(append(item, sortKey...), keyEnd...)
	return append(appendNumbers(item, rank, uint64(chunk.ExpiryOf(record.ExpiresAt))), record.Value...)
}

// fromSortable gives the record its sort key for a key.
func fromSortable(item []byte) (record records.Record) {
	key, rest, _ := bytes.Cut(item, keyEnd)
	if record.Key, record.Value = key, rest[2*numberBytes:]; bytes.Contains(key, zero) {
		record.Key = bytes.ReplaceAll(key, escapedZero, zero)
	}
	switch expiry := chunk.Expiry(numberAt(rest, 1)); expiry {
	case chunk.Default:
	case chunk.Never:
		record.ExpiresAt = &time.Time{}
	default:
		record.ExpiresAt = new(time.UnixMilli(expiry.Ms()))
	}
	return record
}
