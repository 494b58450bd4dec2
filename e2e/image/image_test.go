// Package image_test checks the tree that the container image copies, and the archive.
package image_test

import (
	"bufio"
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

// glibc is all that the base image must provide.
var glibc = regexp.MustCompile(`^(ld-linux-x86-64|lib(c|m|dl|rt|pthread|resolv))\.so\.\d+$`)

var staged = cmp.Or(os.Getenv("KAISO_IMAGE_TREE"), "../../build/image")

func TestFilesLookForLibrariesOnlyInTheTree(t *testing.T) { requireSelfContained(t, staged) }

func requireSelfContained(t *testing.T, staged string) {
	programs, _ := filepath.Glob(filepath.Join(staged, "bin/*")) // The patterns are good.
	libraries, _ := filepath.Glob(filepath.Join(staged, "lib/kaiso/*"))
	if len(programs) == 0 || len(libraries) == 0 {
		t.Fatalf("%s is empty: run `make image-tree`", staged)
	}
	for _, path := range append(programs, libraries...) {
		file, err := elf.Open(path)
		rig.Must(t, err)
		defer file.Close()
		needed, err := file.ImportedLibraries()
		rig.Must(t, err)
		for _, library := range needed {
			if _, err := os.Stat(filepath.Join(staged, "lib/kaiso", library)); err != nil && !glibc.MatchString(library) {
				t.Errorf("%s needs %s: %v", path, library, err)
			}
		}
		for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
			folders, err := file.DynString(tag)
			rig.Must(t, err)
			if text := strings.Join(folders, ":"); text != "" && text != "$ORIGIN" && text != "$ORIGIN/../lib/kaiso" {
				t.Errorf("%s searches %s", path, text)
			}
		}
	}
}

func TestContainerfileNamesOnlyWhatIsStaged(t *testing.T) {
	text, err := os.ReadFile("../../Containerfile")
	rig.Must(t, err)
	if !strings.Contains(string(text), "\nCOPY . /usr/local/\n") {
		t.Fatal("the Containerfile does not copy the tree to /usr/local")
	}
	for _, match := range regexp.MustCompile(`/usr/local/(\S+)|\["([^"]+)"`).FindAllStringSubmatch(string(text), -1) {
		_, err := os.Stat(filepath.Join(staged, cmp.Or(match[1], "bin/"+match[2])))
		rig.Must(t, err)
	}
}

func TestACopyServesWithNothingElse(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	rig.Must(t, err)
	rig.Must(t, os.CopyFS(filepath.Join(home, "tree"), os.DirFS(staged)))
	requireServes(t, home)
}

// requireServes runs a cluster from the folder "tree" in home, which may load no other code than that and glibc.
func requireServes(t *testing.T, home string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	defer cancel()
	command := func(name string, args ...string) *exec.Cmd {
		command := exec.CommandContext(ctx, filepath.Join(home, "tree/bin", name), args...)
		command.Dir, command.Env, command.Stderr = home, []string{}, t.Output()
		command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return command
	}
	rig.Must(t, command("kaiso-operator", "--help").Run())
	rig.Must(t, command("kaiso-etcd", "--version").Run())

	dev := command("kaiso", "dev", "--dir=cluster", "--port=0")
	printed, err := dev.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, dev.Start())
	defer func() { rig.Must(t, cmp.Or(dev.Process.Signal(syscall.SIGTERM), dev.Wait())) }()
	endpoint, ready := "", false
	for lines := bufio.NewScanner(printed); !ready && lines.Scan(); {
		endpoint, ready = strings.CutPrefix(lines.Text(), "ready ")
	}
	if !ready {
		t.Fatal("`kaiso dev` ended before it was ready")
	}
	rig.Must(t, command("kaiso", "put", "greeting", "hello", "--endpoint="+endpoint).Run())
	if value, err := command("kaiso", "get", "greeting", "--endpoint="+endpoint).Output(); string(value) != "hello" {
		t.Errorf("got %q, %v", value, err)
	}

	var state struct{ Processes []struct{ PID int } }
	text, err := os.ReadFile(filepath.Join(home, "cluster/dev.json"))
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(text, &state))
	var code []string
	for _, process := range state.Processes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", process.PID))
		rig.Must(t, err)
		for _, match := range regexp.MustCompile(`(?m) r-xp [^/\n]*(/.*)$`).FindAllStringSubmatch(string(text), -1) {
			if code = append(code, match[1]); !strings.HasPrefix(match[1], home) && !glibc.MatchString(filepath.Base(match[1])) {
				t.Errorf("a process has loaded %s", match[1])
			}
		}
	}
	if !strings.Contains(strings.Join(code, " "), "librocksdb") {
		t.Errorf("the agent is not among the processes, which have loaded %v", code)
	}
}
