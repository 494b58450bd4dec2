package faults_test

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/faults"
	"kaiso.dev/kaiso/node-agent/store"
)

func configOf(root, driver string) store.Config {
	return store.Config{
		Tiers: []store.Tier{{Name: "only", Driver: driver, AllowVolatile: true,
			Devices: []store.Device{{Path: filepath.Join(root, "only"), CapacityBytes: 256 << 20}}}},
		MemtableBytes: 64 << 10, SkipProfiling: true,
	}
}

func keyOf(number int) []byte { return fmt.Appendf(nil, "%08d", number) }

// The tests run their own binary as the process to break.
func TestMain(m *testing.M) {
	if root := os.Getenv("KAISO_FAULTS_ROOT"); root != "" {
		log.Fatal(serve(configOf(root, os.Args[1]), os.Args[2]))
	}
	m.Run()
}

// serve prints each change of health. To "write", it also prints each key once that is durable.
func serve(config store.Config, work string) error {
	node, err := store.Open(config)
	if err != nil {
		fmt.Println("refused", errors.Is(err, store.ErrIO))
		return err
	}
	instance, err := node.OpenOrCreateInstance("a", store.LSM)
	fmt.Println("open")
	for number, problem := 0, ""; err == nil; number++ {
		if now := node.Health().Problem; now != problem {
			problem = now
			fmt.Printf("problem %q\n", problem)
		}
		if work != "write" {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		var writes store.Writes
		writes.Put(store.Data, keyOf(number), make([]byte, 2000), store.Header{})
		if err = instance.Apply(&writes, 0); err == nil {
			fmt.Printf("%s\n", keyOf(number))
		}
	}
	return err
}

type victim struct {
	*faults.Driver
	t            *testing.T
	root, driver string
	command      *exec.Cmd
	lines        *bufio.Scanner
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newVictim(t *testing.T, driver string) *victim {
	v := &victim{t: t, root: t.TempDir(), driver: driver}
	must(t, os.Mkdir(filepath.Join(v.root, "only"), 0o700))
	var err error
	v.Driver, err = faults.New(v.root)
	must(t, err)
	t.Cleanup(v.Close)
	return v
}

func (v *victim) start(work string) {
	command := exec.Command(os.Args[0], v.driver, work)
	command.Env = append(os.Environ(), v.Env()...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.StdoutPipe()
	must(v.t, err)
	must(v.t, command.Start())
	deadline := time.AfterFunc(2*time.Minute, func() { _ = command.Process.Kill() })
	v.t.Cleanup(func() {
		deadline.Stop()
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	v.command, v.lines = command, bufio.NewScanner(output)
}

func (v *victim) expect(part string) {
	v.t.Helper()
	if !v.lines.Scan() || !strings.Contains(v.lines.Text(), part) {
		v.t.Fatalf("the process said %q, and not %q", v.lines.Text(), part)
	}
}

// rest returns what a process that has been ended had still to say.
func (v *victim) rest() (lines []string) {
	for v.lines.Scan() {
		lines = append(lines, v.lines.Text())
	}
	_ = v.command.Wait()
	return lines
}

func TestAPowerCutOfABusyProcessKeepsWhatWasSynced(t *testing.T) {
	for _, driver := range []string{"posix", "pmem"} {
		seed := rand.Uint64()
		t.Log(driver, "seed", seed)
		v := newVictim(t, driver)
		v.start("write")
		v.expect("open")
		var reads store.Reads
		for number := range 300 {
			v.expect(string(keyOf(number)))
			reads.Add(store.Data, keyOf(number))
		}
		must(t, v.CutPower(seed))
		for _, key := range v.rest() {
			reads.Add(store.Data, []byte(key))
		}

		node, err := store.Open(configOf(v.root, driver))
		must(t, err)
		t.Cleanup(node.Close)
		instance, err := node.OpenInstance("a")
		must(t, err)
		t.Cleanup(instance.Close)
		must(t, instance.Get(&reads))
		for index := range reads.Len() {
			_, err := reads.Result(index)
			must(t, err)
		}
	}
}

// Nothing syncs the name of the probe's file, if the node that writes it is idle.
func TestAPowerCutLosesWhatAKilledProcessLeftUnsynced(t *testing.T) {
	outcomes := map[bool]bool{}
	for seed := uint64(0); len(outcomes) < 2; seed++ {
		if seed == 40 {
			t.Fatal("the file was always kept, or always lost:", outcomes)
		}
		v := newVictim(t, "posix")
		probe := filepath.Join(v.root, "only", "KAISO.probe")
		exists := func() bool {
			_, err := os.Stat(probe)
			return err == nil
		}
		must(t, v.Hang(probe))
		v.start("idle")
		v.expect("open")
		must(t, v.Heal())
		for deadline := time.Now().Add(time.Minute); !exists(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("no probe was written")
			}
		}
		must(t, v.Kill())
		v.rest()
		must(t, v.Hang(v.root))
		v.start("idle")
		must(t, v.CutPower(seed))
		v.rest()
		outcomes[exists()] = true
	}
}

func TestAProcessIsEndedWhileOtherCommandsKeepComing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		v := newVictim(t, "posix")
		v.start("idle")
		v.expect("open")
		ended := make(chan error, 1)
		go func() { ended <- v.CutPower(seed) }()
		for len(ended) == 0 {
			must(t, v.Heal())
		}
		must(t, <-ended)
		v.rest()
	}
}

func TestFaultsLastUntilHealed(t *testing.T) {
	t.Parallel()
	v := newVictim(t, "posix")
	must(t, v.Fail(v.root))
	v.start("idle")
	v.expect("refused true")
	v.rest()
	must(t, v.Heal())
	v.start("idle")
	v.expect("open")
	must(t, v.Hang(v.root))
	v.expect("hangs")
	must(t, v.Heal())
	v.expect(`problem ""`)
}

func TestAProbeIsNotLateForTimeWhenTheProcessWasStopped(t *testing.T) {
	t.Parallel()
	v := newVictim(t, "posix")
	must(t, v.Hang(filepath.Join(v.root, "only", "KAISO.probe")))
	v.start("idle")
	v.expect("open")
	must(t, v.command.Process.Signal(syscall.SIGSTOP))
	time.Sleep(6 * time.Second)
	must(t, v.command.Process.Signal(syscall.SIGCONT))
	time.Sleep(100 * time.Millisecond)
	must(t, v.command.Process.Signal(syscall.SIGSTOP))
	must(t, v.Heal())
	must(t, v.CutPower(1))
	if said := v.rest(); len(said) > 0 {
		t.Fatal("the process said", said)
	}
}
