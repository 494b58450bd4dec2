package shard

import (
	"crypto/sha256"
	"errors"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
)

const digestPageBytes = 256 << 10

// Pace is told of the bytes that have been read. It may wait, and its error ends the reading.
type Pace func(bytes int) error

// Damaged returns the first failed checksum that any read has met since the last clean Verify, or nil.
func (s *Shard) Damaged() error {
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

func (s *Shard) noteDamage(err error) error {
	if errors.Is(err, store.ErrCorrupt) {
		s.damage.CompareAndSwap(nil, new(err))
	}
	return err
}

// Verify checks every block of the shard's tables where they live, whatever the caches hold.
func (s *Shard) Verify(pace Pace) error {
	known := s.damage.Load()
	var tables []store.File
	if err := s.use(func(instance *store.Instance) (err error) {
		tables, err = instance.Tables()
		return err
	}); err != nil {
		return err
	}
	for _, table := range tables {
		if err := s.use(func(instance *store.Instance) error { return instance.VerifyTable(table.Name) }); err != nil {
			return err
		}
		if err := pace(int(table.Bytes)); err != nil {
			return err
		}
	}
	s.damage.CompareAndSwap(known, nil)
	return nil
}

// Digest is the same on all sound replicas that their writers pinned at one entry, so it belongs to stateFormat.
//
// It leaves out what differs by right: entries that have expired, which compaction drops when it likes; keys
// outside the range; and the descriptor and the sessions, whose bytes depend on the release and on restarts.
func (p *Pinned) Digest(pace Pace) (digest []byte, keys uint64, err error) {
	hash := sha256.New()
	var header []byte
	for _, part := range []struct {
		space store.Space
		span  routing.Span
	}{{store.State, routing.Span{}}, {store.Data, SpanOf(p.Descriptor)}} {
		for more := true; more; more = part.span.Start != nil {
			var entries []store.Entry
			if entries, part.span.Start, err = p.live(part.space, part.span, digestPageBytes); err != nil {
				return nil, 0, err
			}
			for _, entry := range entries {
				if part.space == store.Data {
					keys++
				} else if entry.Key[0] == recordPrefix || string(entry.Key) == descriptorKey {
					continue
				}
				header = append(header[:0], byte(part.space))
				for _, field := range []uint64{uint64(len(entry.Key)), uint64(len(entry.Value)), entry.Version, uint64(entry.WrittenAtMs), uint64(entry.ExpiresAtMs)} {
					header = bigEndian.AppendUint64(header, field)
				}
				hash.Write(header)
				hash.Write(entry.Key)
				hash.Write(entry.Value)
			}
			if err := pace(p.page.Bytes()); err != nil {
				return nil, 0, err
			}
		}
	}
	return hash.Sum(nil), keys, nil
}
