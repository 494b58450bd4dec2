package sick

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

type device struct {
	Path, State             string
	CapacityBytes, Replicas uint64
}

// operator runs `kaiso device` on one node.
type operator struct {
	*testing.T
	agent *rig.Agent
}

func (o operator) try(verb string, arguments ...string) (string, error) {
	arguments = append([]string{"--endpoint", o.agent.Endpoint, "--timeout", rig.Patience.String(), "device", verb, o.agent.Name}, arguments...)
	output, err := exec.CommandContext(o.Context(), rig.Program(o.T, "kaiso"), arguments...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kaiso device %s: %w: %s", verb, err, output)
	}
	return string(output), err
}

func (o operator) run(verb string, arguments ...string) string {
	o.Helper()
	output, err := o.try(verb, arguments...)
	rig.Must(o.T, err)
	return output
}

func (o operator) isRefused(why, verb string, arguments ...string) {
	o.Helper()
	if output, err := o.try(verb, arguments...); err == nil || !strings.Contains(output, why) {
		o.Fatalf("%s %q was not refused with %q: %s", verb, arguments, why, output)
	}
}

// device is the zero value if the node has none at the path.
func (o operator) device(path string) device {
	o.Helper()
	var listed struct{ Devices []device }
	rig.Must(o.T, json.Unmarshal([]byte(o.run("list", "--json")), &listed))
	if i := slices.IndexFunc(listed.Devices, func(d device) bool { return d.Path == path }); i >= 0 {
		return listed.Devices[i]
	}
	return device{}
}

func (o operator) newFolder(name string) string {
	path := filepath.Join(filepath.Dir(o.agent.Fast), name)
	rig.Must(o.T, os.Mkdir(path, 0o700))
	return path
}

func TestTheDeviceWithTheLogAndTheCatalogueIsReplacedUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Agents: 1, Faults: true})
	agent := c.Agents[0]
	o := operator{t, agent}
	next := o.newFolder("next")
	c.Start()
	keyspace := createKeyspace(c, "k", `initialSplits: ["32"]`)
	writeAll(t, keyspace, 0)

	o.isRefused(`last device of tier "fast"`, "remove", agent.Fast)
	o.isRefused("must begin with", "add", "fast", "next", "64MiB")
	o.isRefused("no tier", "add", "quick", next, "64MiB")
	o.isRefused("no device", "drain", next)
	o.isRefused("would not fit", "resize", agent.Fast, "2MiB")
	o.run("add", "fast", next, "64MiB")
	o.run("resize", next, "96MiB")
	o.isRefused("drain it first", "remove", agent.Fast)
	o.run("drain", agent.Fast)
	writeAll(t, keyspace, 1)
	o.run("drain", agent.Fast, "--wait-limit", rig.Patience.String())
	o.run("remove", agent.Fast)
	writeAll(t, keyspace, 2)

	// The config still names the old device, and not the new one.
	agent.CutPower(1)
	rig.Must(t, os.Remove(agent.Fast))
	c.Start()
	readAll(t, keyspace, 2)
	if got, want := o.device(next), (device{next, "active", 96 << 20, 2}); got != want || o.device(agent.Fast) != (device{}) {
		t.Fatalf("the devices are %s", o.run("list"))
	}
}
