package runner

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"kaiso.dev/kaiso/loadgen/workload"
)

// Result is what a run measured.
type Result struct {
	Operations uint64
	Elapsed    time.Duration
	Latencies  []Latency     // For each kind of operation that was made.
	P99        time.Duration // Of all kinds together.
	BySecond   []uint64      // The operations that ended in each. A load in batches has none.
}

// Rate is the operations a second.
func (r Result) Rate() float64 { return float64(r.Operations) / r.Elapsed.Seconds() }

// Latency describes one kind of operation, to within 1%.
type Latency struct {
	Operation  string  `json:"operation"`
	Count      int64   `json:"count"`
	MeanMicros float64 `json:"meanMicros"`
	P50Micros  float64 `json:"p50Micros"`
	P95Micros  float64 `json:"p95Micros"`
	P99Micros  float64 `json:"p99Micros"`
	P999Micros float64 `json:"p999Micros"`
	MaxMicros  float64 `json:"maxMicros"`
}

const longestLatency = time.Hour

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestLatency), 2) }

// latencies holds nanoseconds. A kind's histogram is nil until it is needed.
type latencies [workload.Kinds]*hdrhistogram.Histogram

func (l *latencies) of(kind workload.Kind) *hdrhistogram.Histogram {
	if l[kind] == nil {
		l[kind] = newHistogram()
	}
	return l[kind]
}

func (l *latencies) record(kind workload.Kind, latency time.Duration, count int64) {
	_ = l.of(kind).RecordValues(int64(min(latency, longestLatency)), count) // Fails only out of range.
}

func newResult(workers []*worker, elapsed time.Duration) Result {
	result := Result{Operations: operationsOf(workers), Elapsed: elapsed}
	for _, w := range workers {
		for second, count := range w.bySecond {
			result.BySecond = addAt(result.BySecond, second, count)
		}
	}
	var all latencies
	together := newHistogram()
	for kind := range workload.Kinds {
		for _, w := range workers {
			if w.latencies[kind] != nil {
				all.of(kind).Merge(w.latencies[kind])
			}
		}
		if histogram := all[kind]; histogram != nil {
			together.Merge(histogram)
			micros := func(percentile float64) float64 { return float64(histogram.ValueAtPercentile(percentile)) / 1e3 }
			result.Latencies = append(result.Latencies, Latency{
				Operation: kind.String(), Count: histogram.TotalCount(), MeanMicros: histogram.Mean() / 1e3,
				P50Micros: micros(50), P95Micros: micros(95), P99Micros: micros(99), P999Micros: micros(99.9), MaxMicros: micros(100),
			})
		}
	}
	result.P99 = time.Duration(together.ValueAtPercentile(99))
	return result
}
