package kaiso

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"kaiso.dev/kaiso/internal/operation"
)

const (
	errorTypeKey = attribute.Key("error.type")
	// Further keyspaces are counted together.
	maxMeteredKeyspaces = 256
	otherKeyspaces      = "_OTHER"
)

// counts are those of one kind of call in one keyspace.
type counts struct {
	begun, succeeded, retries atomic.Uint64
	failed                    [len(errorTypes)]atomic.Uint64
	option                    metric.MeasurementOption
}

type keyspaceCounts [operation.Other]counts

// meters hold the counts of all clients of one provider. They outlive the clients, so that a
// total never falls, and a program that closes its client before its provider loses none.
type meters struct {
	duration metric.Float64Histogram

	mu        sync.Mutex
	keyspaces map[string]*keyspaceCounts
}

var (
	providersMu sync.Mutex
	providers   = map[metric.MeterProvider]*meters{}
)

func metersOf(provider metric.MeterProvider) *meters {
	if !reflect.ValueOf(provider).Comparable() {
		return newMeters(provider)
	}
	providersMu.Lock()
	defer providersMu.Unlock()
	if providers[provider] == nil {
		providers[provider] = newMeters(provider)
	}
	return providers[provider]
}

func newMeters(provider metric.MeterProvider) *meters {
	meter := provider.Meter(operation.Scope)
	duration, errDuration := meter.Float64Histogram("kaiso.client.call.duration", metric.WithUnit("s"),
		metric.WithDescription("The duration of one call in 32, over all of its attempts."), metric.WithExplicitBucketBoundaries(operation.BoundSeconds()...))
	calls, errCalls := meter.Int64ObservableCounter("kaiso.client.calls", metric.WithUnit("{call}"), metric.WithDescription("Calls that have ended."))
	retries, errRetries := meter.Int64ObservableCounter("kaiso.client.retries", metric.WithUnit("{attempt}"), metric.WithDescription("Attempts after a call's first."))
	m := &meters{duration: duration, keyspaces: map[string]*keyspaceCounts{}}
	_, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		m.observe(observer, calls, retries)
		return nil
	}, calls, retries)
	if err = errors.Join(errDuration, errCalls, errRetries, err); err != nil {
		otel.Handle(err)
	}
	return m
}

func attributesOf(keyspace string, kind operation.Kind) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("db.system.name", "kaiso"), attribute.String("db.operation.name", kind.String()),
		attribute.String("db.namespace", strings.ToValidUTF8(keyspace, "?")),
	}
}

func (m *meters) countsOf(keyspace string) *keyspaceCounts {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.keyspaces[keyspace] == nil && len(m.keyspaces) >= maxMeteredKeyspaces {
		keyspace = otherKeyspaces
	}
	if m.keyspaces[keyspace] == nil {
		m.keyspaces[keyspace] = new(keyspaceCounts)
		for kind := range operation.Other {
			m.keyspaces[keyspace][kind].option = metric.WithAttributes(attributesOf(keyspace, kind)...)
		}
	}
	return m.keyspaces[keyspace]
}

func (m *meters) observe(observer metric.Observer, calls, retries metric.Int64Observable) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, keyspace := range m.keyspaces {
		for kind := range keyspace {
			c := &keyspace[kind]
			if c.begun.Load() == 0 {
				continue
			}
			observer.ObserveInt64(calls, int64(c.succeeded.Load()), c.option)
			observer.ObserveInt64(retries, int64(c.retries.Load()), c.option)
			for cause := range c.failed {
				if failed := c.failed[cause].Load(); failed > 0 {
					observer.ObserveInt64(calls, int64(failed), c.option, metric.WithAttributes(errorTypeKey.String(errorTypes[cause].name)))
				}
			}
		}
	}
}
