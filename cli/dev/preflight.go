package dev

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/internal/etcdschema"
)

const (
	agentProgram      = "kaiso-agent"
	controllerProgram = "kaiso-controller"
	// lockWait lets the children of a run that was just killed finish dying.
	lockWait       = 2 * time.Second
	removedTimeout = time.Second
)

func findPrograms() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find this program's folder: %w", err)
	}
	folder := filepath.Dir(self)
	for _, program := range []string{agentProgram, controllerProgram} {
		if _, err := exec.LookPath(filepath.Join(folder, program)); err != nil {
			return "", fmt.Errorf("%s must lie beside kaiso, as `make build` leaves it: %w", program, err)
		}
	}
	return folder, nil
}

// lockFolder claims the folder for as long as any process holds the returned file open.
func lockFolder(dir string) (*os.File, error) {
	var lock *os.File
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, "dev.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: give --dir a folder that you can write to", err)
	}
	for deadline := time.Now().Add(lockWait); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return lock, nil
		}
	}
	lock.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("another kaiso dev is already running in %s: stop it, or choose another --dir", dir)
	}
	return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
}

func (c *cluster) checkPorts() error {
	for i := range c.nodes {
		listener, err := net.Listen("tcp", c.agentAddress(i))
		if err != nil {
			return fmt.Errorf("%w: choose another port with --port, or let --port 0 pick one", err)
		}
		listener.Close()
	}
	return nil
}

// checkNodesKept refuses arguments that would leave a node with data out of the cluster.
// An agent cannot tell by itself: with all of its tiers empty, it looks new.
func (c *cluster) checkNodesKept(ctx context.Context) error {
	snapshot, err := etcdschema.List(ctx, c.client, etcdschema.Root)
	if err != nil {
		return fmt.Errorf("%w: check that etcd runs there", err)
	}
	for _, entry := range snapshot.Under(etcdschema.Root) {
		if entry.Unreadable != nil {
			return entry.Unreadable
		}
	}
	started := map[string]bool{}
	for i := range c.nodes {
		started[agentName(i)] = true
	}
	for id, node := range etcdschema.Nodes.In(snapshot) {
		switch {
		case len(etcdschema.Replicas.Of(id).In(snapshot)) == 0:
		case !started[node.Name]:
			return fmt.Errorf("the cluster in %s has data on %s, which --nodes %d leaves out: raise it", c.dir, node.Name, c.nodes)
		case blank(c.tiers, node.Name):
			var folders []string
			for _, t := range c.tiers {
				folders = append(folders, fmt.Sprintf("tier %q at %s", t.name, t.folderOf(node.Name)))
			}
			return fmt.Errorf("the cluster in %s has data on %s, but all of its folders are empty (%s): "+
				"mount the tiers that it had, or start a new cluster in another --dir", c.dir, node.Name, strings.Join(folders, ", "))
		}
	}
	return nil
}

// removed tells, and logs, whether an agent's tiers are those of a node that was removed from the cluster.
func (c *cluster) removed(ctx context.Context, agent string) (removed bool) {
	ctx, cancel := context.WithTimeout(ctx, removedTimeout)
	defer cancel()
	snapshot, _ := etcdschema.List(ctx, c.client, string(etcdschema.NodePlans)) // Without etcd, the agent is started.
	for _, node := range etcdschema.NodePlans.In(snapshot) {
		if node.Name != agent {
			continue
		}
		if removed = node.Removed && !blank(c.tiers, agent); !removed {
			return false
		}
	}
	if removed {
		c.log.Printf("note: %s was removed from the cluster, so it does not run: to add it as a new node, empty its tiers' folders and start again", agent)
	}
	return removed
}
