package conformance_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
)

const checkout = "../.."

var languages = []string{"go", "cpp", "java"}

// object is a request, an answer, or what a case says of either.
type object = map[string]any

// driver is a running driver program.
type driver struct {
	command  *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

// startDriver returns a driver that runs until it is told to exit, or the test ends.
func startDriver(t *testing.T, language string, environment []string) (*driver, error) {
	d := &driver{command: exec.Command(filepath.Join(checkout, "build/conformance", language+"-driver"))}
	d.command.Stderr, d.command.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	d.command.Env = append(os.Environ(), environment...)
	var err error
	if d.requests, err = d.command.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := d.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	d.answers = json.NewDecoder(answers)
	d.answers.UseNumber()
	if err := d.command.Start(); err != nil {
		return nil, fmt.Errorf("%w: run `make conformance-drivers`", err)
	}
	t.Cleanup(func() {
		if err := d.exit(); err != nil {
			t.Errorf("the %s driver did not exit by itself with status 0: %v", language, err)
		}
	})
	return d, nil
}

// bounded kills the driver if the returned function is not called in time.
func (d *driver) bounded() (done func() bool) {
	return time.AfterFunc(rig.Patience, func() { _ = d.command.Process.Kill() }).Stop
}

func (d *driver) call(request object) (answer object, err error) {
	defer d.bounded()()
	if err = json.NewEncoder(d.requests).Encode(request); err == nil {
		err = d.answers.Decode(&answer)
	}
	if err != nil {
		return nil, fmt.Errorf("the driver died or hung: %w", err)
	}
	return answer, nil
}

func (d *driver) exit() error {
	defer d.bounded()()
	d.requests.Close()
	return d.command.Wait()
}

// drivers starts each language's driver at its first use, so that one SDK can be tested without the others.
type drivers struct {
	owner   *testing.T
	running map[string]*driver
	// environment adds to the test's own.
	environment []string
}

func newDrivers(t *testing.T) drivers { return drivers{owner: t, running: map[string]*driver{}} }

func (all drivers) of(t *testing.T, language string) *driver {
	t.Helper()
	if all.running[language] == nil {
		d, err := startDriver(all.owner, language, all.environment)
		rig.Must(t, err)
		all.running[language] = d
	}
	return all.running[language]
}
