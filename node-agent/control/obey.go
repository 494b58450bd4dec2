package control

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// retryRefused is the wait before a refused record is tried again: its cause, such as
	// a full device, may pass.
	retryRefused = 5 * time.Second
	// minApplyGap lets changes gather. So does a wait of restsPerApply times what the last apply took, up to maxApplyGap.
	minApplyGap, maxApplyGap = 20 * time.Millisecond, time.Second
	restsPerApply            = 4
)

// obey applies the latest value of a key until ctx ends. An absent record changes nothing.
func obey[M proto.Message](ctx context.Context, l *link, key etcdschema.Key[M], apply func(M) error) {
	l.follow(ctx, string(key), func(s etcdschema.Snapshot) error { return apply(key.In(s)) })
}

// follow applies the latest records under a path, if it has any and all can be read, until ctx ends.
func (l *link) follow(ctx context.Context, path string, apply func(etcdschema.Snapshot) error) {
	mirror := etcdschema.NewMirror()
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { l.keepMirrored(ctx, mirror, path) })
	for ctx.Err() == nil {
		snapshot, changed := mirror.Snapshot()
		began := time.Now()
		var err error
		if errs := snapshot.Unreadable(func(string) bool { return true }); len(errs) > 0 {
			err = errs[0]
		} else if !snapshot.Empty() {
			err = apply(snapshot)
		}
		l.noteOutcome(path, err)
		time.Sleep(min(max(restsPerApply*time.Since(began), minApplyGap), maxApplyGap))
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(retryRefused)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// keepMirrored looks at etcd anew with each new lease. An etcd that has lost its data starts its
// revisions again, and would leave a watch waiting in silence for one that is far ahead.
func (l *link) keepMirrored(ctx context.Context, mirror *etcdschema.Mirror, path string) {
	for ctx.Err() == nil {
		l.mu.Lock()
		renewed := l.renewed
		l.mu.Unlock()
		following, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			select {
			case <-renewed:
			case <-ctx.Done():
			}
		}()
		mirror.Follow(following, l.client, path)
	}
}

func (l *link) leased() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.renewed)
	l.renewed = make(chan struct{})
}

func (l *link) noteOutcome(path string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		delete(l.problems, path)
	} else if l.problems[path] != err.Error() {
		l.problems[path] = err.Error()
		l.Log.Error("refused a record from etcd", "error", err)
	}
	select {
	case l.news <- struct{}{}:
	default:
	}
}

func (l *link) applyScheme(scheme *kaisov1.Scheme) error {
	report, err := l.Storage.Report()
	if err == nil && scheme.GetVersion() <= report.GetScheme().GetVersion() {
		return nil // An older one comes from a restored etcd, and the controller will write a newer.
	}
	if err == nil {
		err = l.Storage.ApplyScheme(scheme)
	}
	if err != nil {
		return fmt.Errorf("scheme %d is not in force: %w", scheme.GetVersion(), err)
	}
	l.Log.Info("scheme in force", "version", scheme.GetVersion(), "reason", scheme.GetReason())
	return nil
}

// runProfile reports a failure in its answer, since a measurement is too costly to retry unasked.
func (l *link) runProfile(order *kaisov1.ProfileOrder) error {
	l.mu.Lock()
	answered := l.profileResult.GetOrderId() == order.GetId()
	l.mu.Unlock()
	if answered {
		return nil
	}
	l.Log.Info("measuring devices", "tier", order.GetTier())
	result := &kaisov1.ProfileResult{OrderId: order.GetId()}
	if err := l.Storage.Profile(order.GetTier()); err != nil {
		result.Problem = clip(err.Error())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.profileResult = result
	return nil
}
