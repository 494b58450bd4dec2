package costmodel

// Slices is the number of equal parts into which a level's bytes are ranked by heat.
const Slices = 10

// The local rule too counts a load with fewer writes than this as one that only reads.
const readOnlyWriteShare = 0.001

// Load is a node's data and traffic.
type Load struct {
	// Callers is the mean number of calls under way.
	Callers float64
	// CallSeconds is the processor time that a caller waits for in one operation, outside the devices.
	CallSeconds float64
	// RecordBytes is what one write adds to the log, and WritesPerCall how many a caller adds at once. 0 means 1.
	RecordBytes, WritesPerCall float64
	Keyspaces                  []Keyspace
}

// Keyspace is a part of a load. That with the ID 0 stands for all that are not listed.
type Keyspace struct {
	ID                              uint64
	ReadsPerSecond, WritesPerSecond float64
	Levels                          [Levels]Level
}

// Level is one level of a keyspace.
type Level struct {
	Bytes float64
	// ReadsPerSecond counts those that memory did not answer.
	ReadsPerSecond float64
	// WrittenPerWrite is the bytes that flushes or compactions put here for each write of the keyspace.
	WrittenPerWrite float64
	// Heat is each slice's share of the reads, hottest first.
	Heat [Slices]float64
	// BlockHeat is the same for its blocks where those are cached, and otherwise zero.
	BlockHeat [Slices]float64
}

// EvenHeat is that of a level whose files are all read alike.
func EvenHeat() (heat [Slices]float64) {
	for i := range heat {
		heat[i] = 1.0 / Slices
	}
	return heat
}

// Rates returns the reads and the writes a second.
func (l *Load) Rates() (reads, writes float64) {
	for i := range l.Keyspaces {
		reads += l.Keyspaces[i].ReadsPerSecond
		writes += l.Keyspaces[i].WritesPerSecond
	}
	return reads, writes
}

// ReadOnly tells whether the log and L0 need no room to grow.
func (l *Load) ReadOnly() bool {
	reads, writes := l.Rates()
	return writes < reads*readOnlyWriteShare
}

// Amplification estimates from the levels' sizes how many times a written byte is written to each.
// A flush writes it once. A merge into a level M times the size of the one above writes it M + 1 times.
func Amplification(levels *[Levels]Level, level0Bytes float64) (times [Levels]float64) {
	const mostGrowth = 10
	times[0] = 1
	above := max(level0Bytes, 1)
	for level := 1; level < Levels; level++ {
		if bytes := levels[level].Bytes; bytes > 0 {
			times[level] = 1 + min(bytes/above, mostGrowth)
			above = max(above, bytes)
		}
	}
	return times
}
