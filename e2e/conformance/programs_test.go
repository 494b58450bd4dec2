package conformance_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/limits"
)

// idleTime holds four pings, which is when a server that minds them would have sent the client away.
const idleTime = 4*limits.KeepaliveTime + 5*time.Second

// TestPrograms looks at the processes that use the SDKs. It has an agent of its own, which nothing disturbs.
func TestPrograms(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 1})
	c.Apply("Keyspace", "default", "replicas: 1")
	c.AwaitShards("default", 1)
	play := func(t *testing.T, all drivers, language string, requests ...object) (last object) {
		t.Helper()
		r := run{t: t, drivers: all, variables: variables{"endpoints": c.Endpoints(), "keyspace": "default"}, connected: map[string]bool{language: true}}
		for _, request := range requests {
			last = r.call(language, r.variables.expand("", request).(object), nil)
			rig.Must(t, mismatch(fmt.Sprint(request), object{}, last))
		}
		return last
	}
	connect, put, multiGet := object{"op": "connect"}, object{"op": "put", "key": "k"}, object{"op": "multiGet", "keys": []any{"k"}}

	idlers, before := newDrivers(t), map[string][]string{}
	for _, language := range languages {
		t.Run(language+"/goes idle", func(t *testing.T) {
			play(t, idlers, language, connect, put, multiGet)
			before[language] = connections(idlers.of(t, language))
		})
	}
	idleUntil := time.Now().Add(idleTime)

	for _, language := range languages {
		t.Run(language+"/opens and closes 200 clients", func(t *testing.T) {
			all := newDrivers(t)
			cycle := func(times int) (threads int) {
				for range times {
					play(t, all, language, connect, put, multiGet, object{"op": "close"})
				}
				return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/task", all.of(t, language).command.Process.Pid))))
			}
			warm := cycle(20)
			play(t, all, language, object{"op": "connect", "client": "stuck", "endpoints": []any{silentEndpoint(t)}})
			answer, err := all.of(t, language).call(object{"op": "put", "client": "stuck", "key": "aw==", "timeoutMs": 100})
			rig.Must(t, err)
			rig.Must(t, mismatch("a call to a stopped server", object{"error": object{"timedOut": true}}, answer))
			play(t, all, language, object{"op": "close", "client": "stuck"})
			cycle(180)
			// Pools of threads grow with the cores and the load, but not with the clients.
			rig.Eventually(t, "threads and connections to end", func() error {
				if threads, open := cycle(0), connections(all.of(t, language)); threads > warm+20 || len(open) > 0 {
					return fmt.Errorf("%d threads became %d, and %d connections are open", warm, threads, len(open))
				}
				return nil
			})
		})
	}

	t.Run("cpp/builds the example outside the checkout", func(t *testing.T) {
		all := newDrivers(t)
		play(t, all, "java", connect, object{"op": "put", "key": "greetings/java", "value": "hello from Java"})
		const want = "visit 1\ngreetings/cpp: hello from C++\ngreetings/java: hello from Java\n"
		if got := output(t, buildInstalledExample(t), c.Endpoints()[0]); got != want {
			t.Errorf("it printed %q", got)
		}
		entry := play(t, all, "java", object{"op": "get", "key": "greetings/cpp"})
		rig.Must(t, mismatch("Java's read", object{"value": driverBytes("hello from C++")}, entry))
	})

	for _, language := range languages {
		if before[language] == nil {
			continue // It failed, or was not asked for.
		}
		time.Sleep(time.Until(idleUntil))
		t.Run(language+"/has kept its idle connections", func(t *testing.T) {
			play(t, idlers, language, put, multiGet)
			after := connections(idlers.of(t, language))
			if len(after) == 0 || slices.ContainsFunc(after, func(c string) bool { return !slices.Contains(before[language], c) }) {
				t.Errorf("the connections %v became %v", before[language], after)
			}
		})
	}
}

// connections lists a driver's established TCP connections, each by its local address. It is never nil.
func connections(d *driver) []string {
	process := fmt.Sprintf("/proc/%d/", d.command.Process.Pid)
	var files []string
	for _, descriptor := range must(filepath.Glob(process + "fd/*")) {
		file, _ := os.Readlink(descriptor) // It may have just been closed.
		files = append(files, file)
	}
	own := []string{}
	for _, table := range must(filepath.Glob(process + "net/tcp*")) {
		for line := range strings.Lines(string(must(os.ReadFile(table)))) {
			if fields := strings.Fields(line); fields[3] == "01" && slices.Contains(files, "socket:["+fields[9]+"]") {
				own = append(own, fields[1])
			}
		}
	}
	return own
}

// buildInstalledExample installs the C++ SDK in a new folder, and builds a copy of its example against that alone.
func buildInstalledExample(t *testing.T) (program string) {
	tools, dir := must(filepath.Abs(checkout+"/.toolchain/build/bin")), t.TempDir()
	output(t, tools+"/cmake", "--install", checkout+"/build/cpp", "--prefix", dir+"/prefix")
	for _, header := range must(filepath.Glob(dir + "/prefix/include/kaiso/*")) {
		if foreign := regexp.MustCompile(`#include (<.*[./].*>|"[^k].*"|".*\.pb\.h")`).Find(must(os.ReadFile(header))); foreign != nil {
			t.Errorf("%s has %s, which is neither Kaiso's nor the standard library's", header, foreign)
		}
	}
	rig.Must(t, os.CopyFS(dir+"/source", os.DirFS(checkout+"/client-libs/cpp/example")))
	output(t, tools+"/cmake", "-S", dir+"/source", "-B", dir+"/build", "-G", "Ninja", "-DCMAKE_MAKE_PROGRAM="+tools+"/ninja",
		"-DCMAKE_CXX_COMPILER="+tools+"/x86_64-conda-linux-gnu-g++", "-DCMAKE_PREFIX_PATH="+dir+"/prefix")
	output(t, tools+"/cmake", "--build", dir+"/build")
	return dir + "/build/greetings"
}

func output(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	text, err := exec.CommandContext(t.Context(), program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, arguments, err, text)
	}
	return string(text)
}
