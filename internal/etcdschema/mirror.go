package etcdschema

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

const (
	minLookGap, maxLookGap = 5 * time.Millisecond, 500 * time.Millisecond
	restsPerLook           = 8
)

// Mirror is a copy of part of etcd that keeps itself current. It is safe for concurrent use.
type Mirror struct {
	mu      sync.Mutex
	current Snapshot
	// next holds the changes that nobody has asked for yet, or is nil.
	next    *draft
	changed chan struct{}
}

// NewMirror returns a mirror that is empty, at revision 0, until Follow has read etcd.
func NewMirror() *Mirror { return &Mirror{changed: make(chan struct{})} }

// Follow keeps the mirror equal to a path, as List takes it, until ctx ends. Whenever
// the watch breaks, as when etcd has compacted what it has yet to see, it catches up.
func (m *Mirror) Follow(ctx context.Context, client *clientv3.Client, path string) {
	for ; ctx.Err() == nil; Pause(ctx) {
		// The holder of the lease logs that etcd is away.
		if revision, err := m.catchUp(ctx, client, path); err == nil {
			m.watch(ctx, client, path, revision+1)
		}
	}
}

func (m *Mirror) catchUp(ctx context.Context, client *clientv3.Client, path string) (revision int64, _ error) {
	// A restart of etcd breaks every agent's watch. They must not all list an assignment that they have.
	if known, _ := m.Snapshot(); path == Assigned && Cluster.In(known) != nil {
		latest, err := List(ctx, client, string(Cluster))
		if err != nil || latest.Entry(string(Cluster)).Modified == known.Entry(string(Cluster)).Modified && proto.Equal(Cluster.In(latest), Cluster.In(known)) {
			return latest.Revision, err
		}
	}
	listed, err := List(ctx, client, path)
	if err == nil {
		m.update(func() { m.current, m.next = listed, nil })
	}
	return listed.Revision, err
}

func (m *Mirror) watch(ctx context.Context, client *clientv3.Client, path string, from int64) {
	// A member that is cut off from its leader would otherwise keep a silent watch open.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for response := range client.Watch(ctx, path, append(scope(path), clientv3.WithRev(from))...) {
		if response.Err() != nil {
			return
		}
		m.update(func() {
			if m.next == nil {
				m.next = m.current.edit()
			}
			for _, event := range response.Events {
				m.next.Revision = event.Kv.ModRevision
				if event.Type == clientv3.EventTypeDelete {
					m.next.remove(string(event.Kv.Key))
				} else {
					m.next.set(event.Kv)
				}
			}
		})
	}
}

func (m *Mirror) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// Snapshot returns the records, and a channel that closes when they next change.
func (m *Mirror) Snapshot() (Snapshot, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next != nil {
		m.current, m.next = m.next.Snapshot, nil
	}
	return m.current, m.changed
}

// Await returns the first snapshot that satisfies done, or the last one and why ctx ended.
// It rests between two looks for a few times as long as one took.
func (m *Mirror) Await(ctx context.Context, done func(Snapshot) bool) (Snapshot, error) {
	for {
		began := time.Now()
		snapshot, changed := m.Snapshot()
		if done(snapshot) {
			return snapshot, nil
		}
		time.Sleep(min(max(restsPerLook*time.Since(began), minLookGap), maxLookGap))
		select {
		case <-changed:
		case <-ctx.Done():
			return snapshot, context.Cause(ctx)
		}
	}
}

// AwaitRevision returns as soon as the mirror has reached a revision. Unlike Await it takes
// no snapshot, after each of which the next changes are copied, and so it need not rest.
func (m *Mirror) AwaitRevision(ctx context.Context, revision int64) error {
	for {
		m.mu.Lock()
		reached, changed := m.current.Revision >= revision || m.next != nil && m.next.Revision >= revision, m.changed
		m.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
