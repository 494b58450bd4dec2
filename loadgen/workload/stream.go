package workload

import "math/rand/v2"

const (
	maxScanLength = 100 // As in YCSB, lengths are uniform from 1.
	hotPercent    = 15  // Of the keys.
	hotShare      = 0.9 // Of the operations.
)

// Operation is one thing to ask of a store.
type Operation struct {
	Kind   Kind
	Key    Key
	Record uint64 // Of an Insert, to acknowledge once it is stored.
	Length int    // Of a Scan.
}

// Stream is one thread's operations. It is not safe for concurrent use.
type Stream struct {
	data   *Dataset
	mix    Mix
	random *rand.Rand
	value  []byte
}

// Stream returns the operations of a thread in a round. Each pair gives other ones.
func (d *Dataset) Stream(mix Mix, round, thread int) *Stream {
	source := rand.NewPCG(scramble(d.seed), scramble(uint64(round)<<32|uint64(thread)))
	return &Stream{data: d, mix: mix, random: rand.New(source), value: make([]byte, d.ValueBytes)}
}

// Next returns the next operation.
func (s *Stream) Next() Operation {
	kind := Read
	for point := s.random.IntN(100); point >= s.mix.Percent[kind]; kind++ {
		point -= s.mix.Percent[kind]
	}
	switch kind {
	case Insert:
		record := s.data.Claim(1)
		return Operation{Kind: kind, Key: s.data.KeyOf(record), Record: record}
	case Scan:
		return Operation{Kind: kind, Key: s.chooseKey(), Length: 1 + s.random.IntN(maxScanLength)}
	default:
		return Operation{Kind: kind, Key: s.chooseKey()}
	}
}

// Value returns a new value for a key, in memory that the next call reuses.
func (s *Stream) Value(key Key) []byte {
	FillValue(s.value, key, s.random.Uint64())
	return s.value
}

func (s *Stream) chooseKey() Key {
	data := s.data
	switch s.mix.Keys {
	case Zipfian:
		return SlotKey(data.ranks.at(data.zipf.draw(s.random)))
	case Latest:
		return data.KeyOf(data.Stored() - 1 - data.zipf.draw(s.random))
	case Hotspot:
		return SlotKey(s.hotspotSlot())
	case OtherHotspot:
		return SlotKey((s.hotspotSlot() + data.Records/3) % data.Records)
	default:
		return SlotKey(s.random.Uint64N(data.Records))
	}
}

// HotSlots is the range of Hotspot. It lies in the middle, where no store holds it by luck.
func HotSlots(records uint64) (first, end uint64) {
	hot := records * hotPercent / 100
	return (records - hot) / 2, (records-hot)/2 + hot
}

func (s *Stream) hotspotSlot() uint64 {
	records := s.data.Records
	start, end := HotSlots(records)
	hot := end - start
	if s.random.Float64() < hotShare {
		return start + s.random.Uint64N(hot)
	}
	return (start + hot + s.random.Uint64N(records-hot)) % records
}
