package kube

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pod runs one pod, from when it has a node until it is gone from the API.
type pod struct {
	*kubelet
	key                   client.ObjectKey
	node, address, folder string
	kill                  context.CancelFunc
	ended                 chan struct{}

	mu                sync.Mutex
	object            *corev1.Pod
	inits, containers []*container
	killAt            time.Time // Set once it has been told to stop.
}

func (k *kubelet) newPod(object *corev1.Pod, address string, kill context.CancelFunc) *pod {
	p := &pod{
		kubelet: k, key: client.ObjectKeyFromObject(object), node: object.Spec.NodeName, address: address,
		folder: filepath.Join(k.dir, "pods", string(object.UID)), kill: kill, ended: make(chan struct{}), object: object,
	}
	for _, spec := range object.Spec.InitContainers {
		p.inits = append(p.inits, newContainer(p, spec, true))
	}
	for _, spec := range object.Spec.Containers {
		p.containers = append(p.containers, newContainer(p, spec, false))
	}
	return p
}

func (p *pod) run(ctx context.Context) {
	defer close(p.ended)
	wait.UntilWithContext(ctx, func(ctx context.Context) { p.note(ctx, p.sync(ctx)) }, tick)
	for _, c := range p.all() {
		if c.running() {
			c.signal(syscall.SIGKILL)
			<-c.exited
		}
	}
	p.note(context.Background(), os.RemoveAll(p.folder))
}

func (p *pod) all() []*container { return slices.Concat(p.inits, p.containers) }

func (p *pod) sync(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	object := &corev1.Pod{}
	if err := p.api.Get(ctx, p.key, object); apierrors.IsNotFound(err) || err == nil && object.UID != p.object.UID {
		p.kill()
		return nil
	} else if err != nil {
		return err
	}
	p.object = object
	for _, c := range p.all() {
		c.reap()
	}
	if object.DeletionTimestamp != nil {
		p.stop()
	} else if next := slices.IndexFunc(p.inits, func(c *container) bool { return !c.succeeded() }); next >= 0 {
		p.inits[next].tend(ctx)
	} else {
		for _, c := range p.containers {
			c.tend(ctx)
		}
	}

	if status := p.status(); !equality.Semantic.DeepEqual(status, object.Status) {
		updated := object.DeepCopy()
		updated.Status = status
		return p.api.Status().Update(ctx, updated)
	}
	if object.DeletionTimestamp != nil && !slices.ContainsFunc(p.all(), (*container).running) {
		return p.api.Delete(ctx, object, client.GracePeriodSeconds(0), client.Preconditions{UID: &object.UID})
	}
	return nil
}

func (p *pod) stop() {
	signal := syscall.SIGKILL
	if p.killAt.IsZero() {
		signal, p.killAt = syscall.SIGTERM, time.Now().Add(time.Duration(*p.object.DeletionGracePeriodSeconds)*time.Second)
	} else if time.Now().Before(p.killAt) {
		return
	}
	for _, c := range p.all() {
		c.signal(signal)
	}
}

func (p *pod) phase() corev1.PodPhase {
	switch stopped := !slices.ContainsFunc(p.all(), (*container).running); {
	case every(p.containers, (*container).succeeded) && every(p.containers, (*container).finished):
		return corev1.PodSucceeded
	case stopped && p.object.DeletionTimestamp != nil, every(p.containers, (*container).finished),
		slices.ContainsFunc(p.inits, func(c *container) bool { return c.finished() && !c.succeeded() }):
		return corev1.PodFailed
	case every(p.containers, func(c *container) bool { return c.process != nil }):
		return corev1.PodRunning
	}
	return corev1.PodPending
}

func (p *pod) status() corev1.PodStatus {
	status := *p.object.Status.DeepCopy()
	if status.Phase != corev1.PodSucceeded && status.Phase != corev1.PodFailed {
		status.Phase = p.phase()
	}
	status.PodIP, status.PodIPs = p.address, []corev1.PodIP{{IP: p.address}}
	if status.StartTime == nil {
		status.StartTime = new(now())
	}
	status.InitContainerStatuses, status.ContainerStatuses = statuses(p.inits), statuses(p.containers)
	ready := every(p.containers, func(c *container) bool { return c.status.Ready })
	setCondition(&status, corev1.PodInitialized, every(p.inits, (*container).succeeded))
	setCondition(&status, corev1.ContainersReady, ready)
	setCondition(&status, corev1.PodReady, ready)
	return status
}

func statuses(containers []*container) (all []corev1.ContainerStatus) {
	for _, c := range containers {
		all = append(all, *c.status.DeepCopy())
	}
	return all
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}

func every(containers []*container, holds func(*container) bool) bool {
	return !slices.ContainsFunc(containers, func(c *container) bool { return !holds(c) })
}

// now is as coarse as the API keeps it, so that a status compares equal to its stored form.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
