package store

// TierRead returns the position of the slowest tier that a key's Get read, or -1 if memory alone answered.
func (r *Reads) TierRead(index int) int { return int(r.results.list[index].tier) - 1 }
