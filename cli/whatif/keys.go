package whatif

import (
	"math"

	"kaiso.dev/kaiso/placement-controller/costmodel"
)

// class is keys that are equally popular, and their share of the calls.
type class struct{ keys, calls float64 }

// popularity ranks a node's records, hottest first.
func (q *question) popularity(records float64) []class {
	switch w := q.Workload; w.Keys {
	case "hotspot":
		hot := class{records * *w.HotKeysPercent / 100, *w.HotCallsPercent / 100}
		return []class{hot, {records - hot.keys, 1 - hot.calls}}
	case "zipfian":
		return zipfian(records, *w.Skew)
	}
	return []class{{records, 1}}
}

// zipfian groups the ranks by powers of two, and weighs each group by its middle rank.
func zipfian(records, skew float64) (classes []class) {
	var total float64
	for first := 1.0; first <= max(records, 1); first *= 2 {
		keys := min(first, max(records, 1)-first+1)
		classes = append(classes, class{keys, keys * math.Pow(math.Sqrt(first*(first+keys-1)), -skew)})
		total += classes[len(classes)-1].calls
	}
	for i := range classes {
		classes[i].calls /= total
	}
	return classes
}

// recent returns each class's share that is among so many keys last used. By Che's approximation,
// those are the keys that were used within one same number of calls.
func recent(classes []class, keys float64) []float64 {
	shares := make([]float64, len(classes))
	for low, high := -30.0, 100.0; high-low > 1e-6; {
		middle, held := (low+high)/2, 0.0
		for i, c := range classes {
			shares[i] = -math.Expm1(-c.calls / c.keys * math.Exp2(middle))
			held += shares[i] * c.keys
		}
		if held < keys {
			low = middle
		} else {
			high = middle
		}
	}
	return shares
}

// heat ranks the last level's files, given each class's reads of it. Only a hot range makes some files
// hotter than others: zipfian keys are scattered over all of them.
func (q *question) heat(reads []float64) (heat [costmodel.Slices]float64) {
	if q.Workload.Keys != "hotspot" || reads[0]+reads[1] == 0 {
		return costmodel.EvenHeat()
	}
	hotSlices := *q.Workload.HotKeysPercent / 100 * costmodel.Slices
	for i := range heat {
		hot := min(max(hotSlices-float64(i), 0), 1)
		heat[i] = (reads[0]*hot/hotSlices + reads[1]*(1-hot)/(costmodel.Slices-hotSlices)) / (reads[0] + reads[1])
	}
	return heat
}
