package lab

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Ratio holds the operations a second of two sides, round by round.
type Ratio struct {
	Name           string
	Ours, Baseline []float64
	BaselineTime   time.Duration // Of all its rounds.
}

// Figure is a ratio, summed up.
type Figure struct {
	Name     string  `json:"name"`
	Value    float64 `json:"value"` // Ours ÷ Baseline.
	Min      float64 `json:"min"`   // Of the rounds' own ratios.
	Max      float64 `json:"max"`
	Ours     float64 `json:"ours"` // The median of the rounds.
	Baseline float64 `json:"baseline"`
	Unit     string  `json:"unit"` // Of Ours and Baseline.
	// Parts are the figures that this one was made from.
	Parts []Figure `json:"parts,omitempty"`
}

func (r *Ratio) add(ours, baseline float64) {
	r.Ours, r.Baseline = append(r.Ours, ours), append(r.Baseline, baseline)
}

// Figure returns the ratio of the medians.
func (r Ratio) Figure() Figure { return r.figure(Median(r.Ours), Median(r.Baseline)) }

func (r Ratio) figure(ours, baseline float64) Figure {
	figure := Figure{Name: r.Name, Value: ours / baseline, Min: math.Inf(1), Ours: ours, Baseline: baseline, Unit: "ops/s"}
	for round := range r.Ours {
		ratio := r.Ours[round] / r.Baseline[round]
		figure.Min, figure.Max = min(figure.Min, ratio), max(figure.Max, ratio)
	}
	return figure
}

// Worst returns the lowest of the ratios' figures.
func Worst(ratios []Ratio) Figure {
	parts := figures(ratios)
	worst := slices.MinFunc(parts, func(a, b Figure) int { return cmp.Compare(a.Value, b.Value) })
	worst.Parts = parts
	return worst
}

// GeometricMean averages ratios with equally many rounds. Min and Max are those of each round's mean.
func GeometricMean(ratios []Ratio) Figure {
	mean := func(of func(Ratio) float64) float64 {
		var logs float64
		for _, ratio := range ratios {
			logs += math.Log(of(ratio))
		}
		return math.Exp(logs / float64(len(ratios)))
	}
	var rounds Ratio
	for round := range ratios[0].Ours {
		rounds.add(mean(func(r Ratio) float64 { return r.Ours[round] }), mean(func(r Ratio) float64 { return r.Baseline[round] }))
	}
	return rounds.figure(mean(func(r Ratio) float64 { return Median(r.Ours) }), mean(func(r Ratio) float64 { return Median(r.Baseline) }))
}

func figures(ratios []Ratio) (list []Figure) {
	for _, ratio := range ratios {
		list = append(list, ratio.Figure())
	}
	return list
}

// Median is the middle value, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
