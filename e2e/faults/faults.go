// Package faults runs the storage library's fault driver inside a real process: it hangs and
// fails devices, stops compactions and cuts the power.
package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	patience = time.Minute
	poll     = 2 * time.Millisecond
)

// Driver serves each start of one agent. Call one of its methods at a time.
// Faults last until Heal, across restarts, and may be ordered before the first start.
type Driver struct {
	root, library string
	folder        string // Holds the socket, and what Kill hands to the next process.
	listener      *net.UnixListener

	mutex   sync.Mutex
	faults  []string
	process *process // The latest, or nil.
}

// New returns a driver for the tiers under root. They must exist before the agent starts, and its
// config must spell root in the same way. Nothing else may write to root's folders while it runs.
func New(root string) (*Driver, error) {
	_, source, _, _ := runtime.Caller(0)
	library := filepath.Join(source, "../../../build/lib/libkaiso_faults.so")
	if _, err := os.Stat(library); err != nil {
		return nil, fmt.Errorf("%w; make test-e2e builds it", err)
	}
	folder, err := os.MkdirTemp("", "kaiso-faults-") // Not under root, since a socket's path must be short.
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(folder, "socket")})
	if err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	d := &Driver{root: filepath.Clean(root), library: library, folder: folder, listener: listener}
	go d.accept()
	return d, nil
}

// Env returns what to add to the environment of the agent's process.
func (d *Driver) Env() []string {
	return []string{"LD_PRELOAD=" + d.library, "KAISO_FAULTS_ROOT=" + d.root, "KAISO_FAULTS_FOLDER=" + d.folder}
}

// Close heals a process that is still running, and lets go of it.
func (d *Driver) Close() {
	d.listener.Close()
	if p := d.latest(); p != nil {
		p.conn.Close()
	}
	os.RemoveAll(d.folder)
}

// Hang makes every call wait whose path starts so. Reads of mapped files go on.
func (d *Driver) Hang(path string) error { return d.inflict("hang " + path) }

// Fail makes every call return EIO whose path starts so. Reads of mapped files go on.
func (d *Driver) Fail(path string) error { return d.inflict("fail " + path) }

// StopCompaction lets no more compactions start. Flushes and all devices still work.
func (d *Driver) StopCompaction() error { return d.inflict("stop-compaction") }

// Heal ends all faults.
func (d *Driver) Heal() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.faults = nil
	return d.tell("heal")
}

// Kill ends the process with SIGKILL, and keeps what it left unsynced at risk of a later CutPower.
// After any other end, all of its files count as durable.
func (d *Driver) Kill() error { return d.end("kill") }

// CutPower ends the process, and leaves the folders in root as a power cut could have.
func (d *Driver) CutPower(seed uint64) error {
	wreck, err := os.MkdirTemp(filepath.Dir(d.root), "wreck-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(wreck)
	if err := d.end(fmt.Sprintf("cut-power %d %s", seed, wreck)); err != nil {
		return err
	}
	entries, err := os.ReadDir(wreck)
	for _, entry := range entries {
		if entry.IsDir() {
			place := filepath.Join(d.root, entry.Name())
			err = errors.Join(err, os.RemoveAll(place), os.Rename(filepath.Join(wreck, entry.Name()), place))
		}
	}
	return err
}

func (d *Driver) accept() {
	for {
		conn, err := d.listener.AcceptUnix()
		if err != nil {
			return
		}
		p, err := attach(conn)
		if err != nil { // It has ended already.
			conn.Close()
			continue
		}
		d.mutex.Lock()
		for _, fault := range d.faults {
			p.send(fault)
		}
		p.send("start")
		d.process = p
		d.mutex.Unlock()
	}
}

func (d *Driver) latest() *process {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.process
}

func (d *Driver) inflict(fault string) error {
	if strings.Contains(fault, "\n") {
		return fmt.Errorf("%q: a path must not hold a newline", fault)
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.faults = append(d.faults, fault)
	return d.tell(fault)
}

// tell returns once a running process has obeyed. One that is stopped obeys as it resumes.
func (d *Driver) tell(command string) error {
	p := d.process
	if p == nil {
		return nil
	}
	number := p.send(command)
	return await(command, func() bool { return p.obeyed(number) || p.ended.Load() || p.stopped() })
}

// end waits for a process that is still starting, wakes one that is stopped, and returns once it has ended.
func (d *Driver) end(command string) error {
	var told *process
	var number int64
	return await(command, func() bool {
		if told != nil && told.ended.Load() && told.obeyed(number) {
			return true
		}
		if p := d.latest(); p != told && !p.ended.Load() {
			told, number = p, p.send(command)
			p.resume()
		}
		return false
	})
}

func await(command string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			return fmt.Errorf("no process obeyed %q in %v; was one started with the driver's Env?", command, patience)
		}
	}
	return nil
}
