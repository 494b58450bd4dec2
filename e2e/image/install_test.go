package image_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

func TestMakeInstall(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	rig.Must(t, err)
	// It takes what has been built, since other tests are using that.
	install := exec.CommandContext(t.Context(), "make", "-C", "../..", "--assume-old=build", "--assume-old=library", "install", "DESTDIR="+home, "PREFIX=/tree")
	install.Env = append(os.Environ(), "MAKEFLAGS=")
	if text, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: run `make build library` first\n%s", err, text)
	}
	requireSelfContained(t, home+"/tree")
	requireServes(t, home)
	for _, name := range []string{"kaiso-agent", "kaiso-controller", "kaiso-etcd"} {
		unit, err := os.ReadFile(home + "/tree/lib/systemd/system/" + name + ".service")
		rig.Must(t, err)
		program := strings.TrimPrefix(regexp.MustCompile(`(?m)^ExecStart=\S+`).FindString(string(unit)), "ExecStart=")
		if _, err := exec.LookPath(home + program); err != nil || program != "/tree/bin/"+name {
			t.Errorf("the unit of %s starts %q: %v", name, program, err)
		}
	}
}
