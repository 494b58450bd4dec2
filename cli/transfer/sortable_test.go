package transfer

import (
	"bytes"
	"cmp"
	"testing"
	"time"

	"kaiso.dev/kaiso/cli/records"
)

func FuzzSortable(f *testing.F) {
	f.Add([]byte("a"), []byte("a\x00"), uint64(9), uint64(1), int64(0))
	f.Add([]byte("\x00\x00"), []byte("\x00\x01"), uint64(1), uint64(1), int64(1700000000123))
	f.Add([]byte("k"), []byte("k"), uint64(256), uint64(255), int64(-1))
	f.Fuzz(func(t *testing.T, a, b []byte, rankA, rankB uint64, expiryMs int64) {
		record := records.Record{Key: a, Value: b}
		if expiryMs < 0 {
			record.ExpiresAt = &time.Time{}
		} else if expiryMs > 0 {
			record.ExpiresAt = new(time.UnixMilli(expiryMs % (1 << 47)).Add(time.Millisecond))
		}
		item := appendSortable(nil, a, rankA, record)
		got := fromSortable(item)
		if !bytes.Equal(got.Key, a) || !bytes.Equal(got.Value, b) || (got.ExpiresAt == nil) != (expiryMs == 0) ||
			expiryMs != 0 && !got.ExpiresAt.Equal(*record.ExpiresAt) {
			t.Fatalf("%+v came back as %+v", record, got)
		}
		if want := cmp.Or(bytes.Compare(a, b), cmp.Compare(rankA, rankB)); want != 0 && bytes.Compare(item, appendSortable(nil, b, rankB, record)) != want {
			t.Fatalf("%q and %q sort the wrong way round", a, b)
		}
	})
}
