package costmodel

import "iter"

// A slice is taken to hold the edge of a hot range if that would move this share of the level's reads.
const leastEdge = 0.02

// band is a run of a level's bytes, ranked by heat, that are read alike. Each figure is a share of the level.
type band struct{ ahead, bytes, reads float64 }

// bands yields a level's slices, hottest first. One that is far hotter than the next holds the edge of a hot range,
// and is cut there: taken as even, it would make a cache that ends inside it look far worse than it is.
func bands(heat *[Slices]float64) iter.Seq[band] {
	return func(yield func(band) bool) {
		for i, reads := range heat {
			rest := band{float64(i) / Slices, 1.0 / Slices, reads}
			if i > 0 && i+1 < Slices && heat[i-1] > reads && reads > heat[i+1] {
				// The second bound keeps a smooth slope from passing for an edge.
				hot, cold := min(heat[i-1], reads*reads/heat[i+1]), heat[i+1]
				if share := (reads - cold) / (hot - cold); share*(hot-reads) >= leastEdge {
					// Halfway between a sharp edge and none, since the files at an edge are partly hot.
					first := band{rest.ahead, rest.bytes * share, (hot + reads) / 2 * share}
					if !yield(first) {
						return
					}
					rest = band{first.ahead + first.bytes, rest.bytes - first.bytes, reads - first.reads}
				}
			}
			if !yield(rest) {
				return
			}
		}
	}
}

// within is the share of the band that lies in the hottest share of its level.
func (b band) within(hottest float64) float64 { return min(max((hottest-b.ahead)/b.bytes, 0), 1) }

// readsOfHottest is the share of a level's reads that fall on the hottest share of its bytes.
func readsOfHottest(heat *[Slices]float64, hottest float64) (reads float64) {
	if hottest <= 0 || hottest >= 1 {
		return min(hottest, 1)
	}
	for b := range bands(heat) {
		reads += b.reads * b.within(hottest)
	}
	return max(reads, hottest)
}
