package shard

// TierRead returns the position of the slowest tier that was read for the keys in [from, to), or -1 if none was.
func (l *Lookup) TierRead(from, to int) int {
	slowest := -1
	for i := from; i < to && l.err == nil; i++ {
		slowest = max(slowest, l.reads.TierRead(i))
	}
	return slowest
}
