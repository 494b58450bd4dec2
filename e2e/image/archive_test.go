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

func TestTheArchiveWorksWhereverItIsUnpacked(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	rig.Must(t, err)
	archives, _ := filepath.Glob(checkout + "/build/dist/kaiso-*.tar.gz") // The pattern is good.
	if len(archives) != 1 {
		t.Fatalf("found the archives %v: run `make dist`", archives)
	}
	home, err := filepath.EvalSymlinks(t.TempDir())
	rig.Must(t, err)
	tree := home + "/tree"
	run := func(t *testing.T, want, program string, arguments ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), program, arguments...)
		command.Dir = home
		if text, err := command.CombinedOutput(); err != nil || !strings.Contains(string(text), want) {
			t.Fatalf("%s %v: %v, want %q in:\n%s", program, arguments, err, want, text)
		}
	}
	rig.Must(t, os.Mkdir(tree, 0o700))
	run(t, "", "tar", "-xf", archives[0], "-C", tree, "--strip-components=1")

	t.Run("programs", func(t *testing.T) {
		requireSelfContained(t, tree)
		requireServes(t, home)
		release := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(archives[0]), "kaiso-"), "-linux-x86_64.tar.gz")
		for _, name := range []string{"kaiso", "kaiso-agent", "kaiso-controller", "kaiso-operator", "kaiso-loadgen"} {
			run(t, name+" version "+release, tree+"/bin/"+name, "--version")
		}
		run(t, "__start_kaiso", "bash", "-c", "source tree/share/bash-completion/completions/kaiso && complete -p kaiso")
		run(t, "kaiso/Chart.yaml", "tar", "-tf", tree+"/share/kaiso/kaiso-chart.tar.gz")
	})

	t.Run("units", func(t *testing.T) {
		for _, name := range []string{"agent", "controller", "etcd"} {
			unit, err := os.ReadFile(tree + "/lib/systemd/system/kaiso-" + name + ".service")
			rig.Must(t, err)
			line := string(regexp.MustCompile(`(?m)^ExecStart=(.*)$`).FindSubmatch(unit)[1])
			if flags := regexp.MustCompile(`KAISO_FLAGS=([^"]*)`).FindSubmatch(unit); flags != nil {
				line = strings.ReplaceAll(line, "$KAISO_FLAGS", string(flags[1]))
			}
			words := strings.Fields(line + " --version")
			run(t, "ersion", tree+"/bin/"+words[0], words[1:]...)
		}
	})

	t.Run("library", func(t *testing.T) {
		tools := checkout + "/.toolchain/build/bin/"
		for name, example := range map[string]string{"visits": "library/example", "greetings": "client-libs/cpp/example"} {
			rig.Must(t, os.CopyFS(home+"/"+name, os.DirFS(checkout+"/"+example)))
			run(t, "", tools+"cmake", "-S", name, "-B", name+"/build", "-G", "Ninja", "-DCMAKE_MAKE_PROGRAM="+tools+"ninja",
				"-DCMAKE_CXX_COMPILER="+tools+"x86_64-conda-linux-gnu-g++", "-DCMAKE_PREFIX_PATH="+tree)
			run(t, "", tools+"cmake", "--build", name+"/build")
		}
		run(t, "", "mkdir", "visits/fast", "visits/db")
		// The folder for temporary files may be tmpfs.
		run(t, "", "sed", "-i", `s/^\( *\)capacity.*/&\n\1allowVolatile: true/`, "visits/tiers.yaml")
		run(t, "1\n", "visits/build/visits", "visits/tiers.yaml", "visits/db")
		run(t, "2\n", "visits/build/visits", "visits/tiers.yaml", "visits/db")
		run(t, "whole", tree+"/bin/kaiso", "gather", "visits/db")
	})

	t.Run("plug-in", func(t *testing.T) {
		plugIns, _ := filepath.Glob(tree + "/lib/kaiso-rocksdb-*/libkaiso_tiers.so") // The pattern is good.
		tools := checkout + "/.toolchain/debian-rocksdb"
		run(t, "", "mkdir", "db")
		rig.Must(t, os.WriteFile(home+"/one.yaml", []byte("tiers: [{name: one, path: db, capacity: 1GiB, allowVolatile: true}]"), 0o600))
		run(t, "OK", "env", "LD_LIBRARY_PATH="+tools+"/lib", "LD_PRELOAD="+strings.Join(plugIns, " "), tools+"/bin/ldb",
			"--db=db", "--fs_uri=kaiso://one.yaml", "--create_if_missing", "put", "key", "value")
		run(t, ".log", "ls", "db/kaiso/data")
	})

	t.Run("SDKs", func(t *testing.T) {
		run(t, "kaiso-client-", "ls", tree+"/share/kaiso/sdk/java")
		run(t, "kaiso.dev/kaiso/proto/kaiso/v1", "go", "list", "-C", tree+"/share/kaiso/sdk/go", "-deps", "./client-libs/go")
	})
}
