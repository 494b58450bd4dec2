package kube

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/e2e/rig"
)

// tick is the pause of every loop. They read from a cache, and write only what differs.
const tick = 200 * time.Millisecond

// kubelet stands in for the kubelets of all nodes, a volume provisioner and the cluster's DNS.
type kubelet struct {
	*Cluster
	api     client.Client
	running sync.WaitGroup

	mu     sync.Mutex
	pods   map[types.UID]*pod // All that there ever were.
	latest map[client.ObjectKey]*pod
	lost   map[string]bool // By node.
}

func (c *Cluster) startKubelet() {
	c.t.Helper()
	objects, err := cache.New(c.Config, cache.Options{})
	rig.Must(c.t, err)
	api, err := client.New(c.Config, client.Options{Cache: &client.CacheOptions{Reader: objects}})
	rig.Must(c.t, err)
	k := &kubelet{Cluster: c, api: api, pods: map[types.UID]*pod{}, latest: map[client.ObjectKey]*pod{}, lost: map[string]bool{}}
	c.kubelet = k

	// Not the test's context, which ends before the cleanups that may need the pods.
	ctx, stop := context.WithCancel(context.Background())
	c.t.Cleanup(func() {
		stop()
		k.running.Wait()
	})
	k.running.Go(func() { k.note(ctx, objects.Start(ctx)) })
	objects.WaitForCacheSync(ctx)
	k.running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			k.note(ctx, errors.Join(k.provision(ctx), k.admit(ctx), k.publishNames(ctx)))
		}, tick)
	})
}

// note logs an error that the next tick will not mend by itself.
func (k *kubelet) note(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		k.t.Log("kubelet:", err)
	}
}

// admit starts the pods that are new on their nodes, each at an address that none had before.
func (k *kubelet) admit(ctx context.Context) error {
	var pods corev1.PodList
	if err := k.api.List(ctx, &pods); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, object := range pods.Items {
		if node := object.Spec.NodeName; node == "" || k.lost[node] || k.pods[object.UID] != nil {
			continue
		}
		ctx, kill := context.WithCancel(ctx)
		p := k.newPod(&object, fmt.Sprintf("%s.%d.%d", k.subnet, 1+len(k.pods)/250, 1+len(k.pods)%250), kill)
		k.pods[object.UID], k.latest[p.key] = p, p
		k.running.Go(func() { p.run(ctx) })
	}
	return nil
}

// abandon returns once a node's processes are dead. None starts there again.
func (k *kubelet) abandon(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lost[node] = true
	for _, p := range k.pods {
		if p.node == node {
			p.kill()
			<-p.ended
		}
	}
}

// Logs returns what all containers of all pods of this name have printed.
func (c *Cluster) Logs(namespace, name string) string {
	return readText(c.logPath(namespace + "_" + name))
}

// Path returns where a path of a pod's first container lies on this machine. The pod must have started.
func (c *Cluster) Path(namespace, name, path string) (onHost string) {
	c.t.Helper()
	rig.Must(c.t, c.visit(namespace, name, func(first *container) { onHost = first.rewrite(path) }))
	return onHost
}

// Exec runs a command as `kubectl exec` would, and returns all that it printed.
func (c *Cluster) Exec(namespace, name string, argv ...string) (string, error) {
	var command *exec.Cmd
	if err := c.visit(namespace, name, func(first *container) { command = first.command(argv) }); err != nil {
		return "", err
	}
	return output(command)
}

func (c *Cluster) visit(namespace, name string, use func(first *container)) error {
	c.kubelet.mu.Lock()
	p := c.kubelet.latest[client.ObjectKey{Namespace: namespace, Name: name}]
	c.kubelet.mu.Unlock()
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if first := p.containers[0]; first.process != nil {
			use(first)
			return nil
		}
	}
	return fmt.Errorf("the pod %s/%s has not started", namespace, name)
}
