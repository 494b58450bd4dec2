package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// Store is what a run calls. A *kaiso.Keyspace is one.
type Store interface {
	Get(ctx context.Context, key []byte, options ...kaiso.ReadOption) (kaiso.Entry, error)
	ScanPage(ctx context.Context, r kaiso.Range, options kaiso.ScanOptions) (kaiso.Page, error)
	Put(ctx context.Context, key, value []byte, options ...kaiso.WriteOption) (uint64, error)
	Delete(ctx context.Context, key []byte, options ...kaiso.WriteOption) error
	Increment(ctx context.Context, key []byte, delta int64, options ...kaiso.WriteOption) (kaiso.WriteResult, error)
	Batch(ctx context.Context, writes ...kaiso.Write) ([]kaiso.WriteResult, error)
}

// caller makes the model's calls on one group of a store.
type caller struct {
	layout
	store Store
	group int
}

func (c caller) get(ctx context.Context, key int) (read, error) {
	entry, err := c.store.Get(ctx, c.key(c.group, key))
	if errors.Is(err, kaiso.ErrNotFound) {
		return read{{key: key}}, nil
	}
	return read{{key, c.decode(entry.Value), entry.Version}}, err
}

// readGroup reads all keys of the group at one instant.
func (c caller) readGroup(ctx context.Context) (read, error) {
	if c.keysInGroup() == 1 {
		return c.get(ctx, 0)
	}
	page, err := c.store.ScanPage(ctx, kaiso.Range{Prefix: c.groupPrefix(c.group)}, kaiso.ScanOptions{})
	if err != nil {
		return nil, err
	}
	if page.Cursor != nil {
		return nil, fmt.Errorf("a scan of the group %q did not end with its first page", c.groupPrefix(c.group))
	}
	seen, rest := make(read, keysPerGroup), page.Entries
	for key := range seen {
		seen[key].key = key
		if len(rest) > 0 && bytes.Equal(rest[0].Key, c.key(c.group, key)) {
			seen[key], rest = sighting{key, c.decode(rest[0].Value), rest[0].Version}, rest[1:]
		}
	}
	if len(rest) > 0 { // A stray or repeated key, or one out of order.
		seen[0].value = value{form: garbled}
	}
	return seen, nil
}

// write returns the call with its answer. An error means that it changed nothing, and learned nothing.
func (c caller) write(ctx context.Context, w write) (write, error) {
	results, err := c.send(ctx, w)
	var failure *kaiso.Error
	switch {
	case err == nil && len(results) == len(w.steps):
		for i, s := range w.steps {
			if s.action == increment {
				s.value = value{counter, results[i].Counter}
			}
			w.results = append(w.results, sighting{s.key, s.value, results[i].Version})
		}
		return w, nil
	case err == nil:
		return w, fmt.Errorf("a batch of %d writes got %d results", len(w.steps), len(results))
	case errors.Is(err, kaiso.ErrMayHaveApplied):
		w.outcome = open
		return w, nil
	case errors.Is(err, kaiso.ErrConditionFailed):
		w.outcome = conditionFailed
	case errors.Is(err, kaiso.ErrNotACounter):
		w.outcome = notCounter
	default:
		return w, err
	}
	if errors.As(err, &failure) {
		w.refusedAt, w.currentVersion = max(0, failure.BatchIndex), failure.CurrentVersion
	}
	return w, nil
}

func (c caller) send(ctx context.Context, w write) ([]kaiso.WriteResult, error) {
	if w.batch {
		var writes []kaiso.Write
		for _, s := range w.steps {
			writes = append(writes, c.batchStep(s))
		}
		return c.store.Batch(ctx, writes...)
	}
	var result kaiso.WriteResult
	var err error
	switch s, key := w.steps[0], c.key(c.group, w.steps[0].key); s.action {
	case put:
		result.Version, err = c.store.Put(ctx, key, c.encode(s.value), s.options()...)
	case remove:
		err = c.store.Delete(ctx, key, s.options()...)
	case increment:
		result, err = c.store.Increment(ctx, key, s.value.number, s.options()...)
	}
	return []kaiso.WriteResult{result}, err
}

func (c caller) batchStep(s step) kaiso.Write {
	switch key := c.key(c.group, s.key); s.action {
	case put:
		return kaiso.Put(key, c.encode(s.value), s.options()...)
	case remove:
		return kaiso.Delete(key, s.options()...)
	default:
		return kaiso.Increment(key, s.value.number, s.options()...)
	}
}

func (s step) options() (options []kaiso.WriteOption) {
	if s.action != remove {
		options = append(options, kaiso.NeverExpire()) // The model knows no default time to live.
	}
	switch s.condition {
	case ifAbsent:
		options = append(options, kaiso.IfAbsent())
	case ifPresent:
		options = append(options, kaiso.IfPresent())
	case ifVersion:
		options = append(options, kaiso.IfVersion(s.version))
	}
	return options
}

// passing tells a failure that faults explain from one that should end the run.
func passing(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kaiso.ErrUnavailable) ||
		errors.Is(err, kaiso.ErrOverloaded) || errors.Is(err, kaiso.ErrNoSpace)
}
