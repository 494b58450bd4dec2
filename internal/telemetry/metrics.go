package telemetry

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"kaiso.dev/kaiso/internal/operation"
)

// maxSeries bounds one metric of one process. Further series are added up in one, as OpenTelemetry's SDK would.
const maxSeries = 10_000

var overflow = attribute.Bool("otel.metric.overflow", true)

// The attributes that several parts use.
const (
	NodeName = attribute.Key("kaiso.node.name")
	TierName = attribute.Key("kaiso.tier.name")
	CacheHit = attribute.Key("kaiso.cache.hit")
	State    = attribute.Key("kaiso.state")
)

// definition has a name and a unit that follow OpenTelemetry's conventions.
type definition struct{ name, unit, help string }

type (
	// Gauge is a metric of how things are now.
	Gauge definition
	// Counter is a metric that has only grown since the process started.
	Counter definition
	// Histogram is a metric of durations, in the buckets of operation.Bounds.
	Histogram definition
)

// NewGauge defines a metric.
func NewGauge(name, unit, help string) Gauge { return Gauge{name, unit, help} }

// NewCounter defines a metric.
func NewCounter(name, unit, help string) Counter { return Counter{name, unit, help} }

// NewHistogram defines a metric.
func NewHistogram(name, help string) Histogram { return Histogram{name, "s", help} }

var (
	processReady      = NewGauge("kaiso.process.ready", "{status}", "1 while the process serves calls.")
	certificateExpiry = NewGauge("kaiso.certificate.expiry.timestamp", "s", "When the process's certificate ends, in Unix time.")
)

// Source describes a process's state. It is called by one collector at a time, and must not wait for I/O.
type Source func(*Batch)

// Batch is the result of one collection. Values with equal metrics and attributes add up.
type Batch struct {
	labels       []attribute.KeyValue
	started, now time.Time
	families     []*family
	byName       map[string]*family
}

// family is the series of one metric.
type family struct {
	definition
	counts    bool
	points    []metricdata.DataPoint[float64]
	positions map[attribute.Distinct]int
	durations []metricdata.HistogramDataPoint[float64]
}

func (b *Batch) family(metric definition) *family {
	if b.byName[metric.name] == nil {
		b.byName[metric.name] = &family{definition: metric, positions: map[attribute.Distinct]int{}}
		b.families = append(b.families, b.byName[metric.name])
	}
	return b.byName[metric.name]
}

func (b *Batch) set(attributes ...attribute.KeyValue) attribute.Set {
	return attribute.NewSet(slices.Concat(b.labels, attributes)...)
}

// Gauge adds to a gauge.
func (b *Batch) Gauge(metric Gauge, value float64, attributes ...attribute.KeyValue) {
	f, set := b.family(definition(metric)), b.set(attributes...)
	at, known := f.positions[set.Equivalent()]
	if !known && len(f.points) >= maxSeries-1 {
		set = b.set(overflow)
		at, known = f.positions[set.Equivalent()]
	}
	if !known {
		at, f.positions[set.Equivalent()] = len(f.points), len(f.points)
		f.points = append(f.points, metricdata.DataPoint[float64]{Attributes: set, StartTime: b.started, Time: b.now})
	}
	f.points[at].Value += value
}

// Flag adds 1 to a gauge if something holds, and else 0, so that the series exists.
func (b *Batch) Flag(metric Gauge, holds bool, attributes ...attribute.KeyValue) {
	value := 0.0
	if holds {
		value = 1
	}
	b.Gauge(metric, value, attributes...)
}

// Count gives a counter's total.
func (b *Batch) Count(metric Counter, total float64, attributes ...attribute.KeyValue) {
	b.family(definition(metric)).counts = true
	b.Gauge(Gauge(metric), total, attributes...)
}

// Durations gives one series of a histogram: a count for each bucket, and the sum. It keeps the slice.
func (b *Batch) Durations(metric Histogram, buckets []uint64, sumSeconds float64, attributes ...attribute.KeyValue) {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: b.set(attributes...), StartTime: b.started, Time: b.now,
		Bounds: operation.BoundSeconds(), BucketCounts: buckets, Sum: sumSeconds,
	}
	for _, count := range buckets {
		point.Count += count
	}
	f := b.family(definition(metric))
	f.durations = append(f.durations, point)
}

func (f *family) data() metricdata.Aggregation {
	switch {
	case f.durations != nil:
		return metricdata.Histogram[float64]{DataPoints: f.durations, Temporality: metricdata.CumulativeTemporality}
	case f.counts:
		return metricdata.Sum[float64]{DataPoints: f.points, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
	default:
		return metricdata.Gauge[float64]{DataPoints: f.points}
	}
}

// producer hands a Source's metrics to OpenTelemetry's readers.
type producer struct{ *Telemetry }

func (p producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	p.collecting.Lock()
	defer p.collecting.Unlock()
	b := &Batch{labels: p.options.Labels, started: p.started, now: time.Now(), byName: map[string]*family{}}
	b.Flag(processReady, p.ready.Load())
	if keyring := p.options.Keyring; keyring != nil {
		b.Gauge(certificateExpiry, float64(keyring.Expiry().Unix()))
	}
	if p.source != nil {
		p.source(b)
	}
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: operation.Scope}}
	for _, f := range b.families {
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: f.name, Description: f.help, Unit: f.unit, Data: f.data()})
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

// Word turns the name of an enum's value, less its prefix, into an attribute's value.
func Word(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}
