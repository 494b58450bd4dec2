// Package java_test runs the programs that are built on the Java SDK against real processes.
// The SDK's own behaviour is among the conformance cases.
package java_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

const checkout = "../.."

func TestPrograms(t *testing.T) {
	c := rig.Start(t, rig.Options{Agents: 3})
	c.Apply("Keyspace", "default", "replicas: 3")
	c.AwaitShards("default", 3)
	t.Run("the example builds outside the checkout, and exchanges values with C++", func(t *testing.T) { testExample(t, c.Endpoints()[0]) })
	t.Run("concurrent updates of a YCSB record keep one another's fields", func(t *testing.T) {
		output(t, exec.Command(checkout+"/build/java/run-test-class", "dev.kaiso.ycsb.FieldRace", c.Endpoints()[0]))
	})
	testYCSB(t, c)
}

func testExample(t *testing.T, endpoint string) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	inCpp := func(request string) string {
		driver := exec.Command(checkout + "/build/conformance/cpp-driver")
		driver.Stdin = strings.NewReader(fmt.Sprintf(`{"op": "connect", "endpoints": [%q]}`+"\n%s\n", endpoint, request))
		return output(t, driver)
	}
	inCpp(fmt.Sprintf(`{"op": "put", "key": %q, "value": %q}`, encode("greetings/cpp"), encode("hello from C++")))

	dir := t.TempDir()
	rig.Must(t, os.CopyFS(dir, os.DirFS(checkout+"/client-libs/java/example")))
	repository, err := filepath.Abs(checkout + "/.toolchain/maven") // Where make has installed the SDK.
	rig.Must(t, err)
	t.Setenv("MAVEN_OPTS", "-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
	output(t, exec.Command("mvn", "--batch-mode", "--quiet", "--offline", "-Dmaven.repo.local="+repository, "--file", dir, "compile"))
	const want = "visit 1\ngreetings/cpp: hello from C++\ngreetings/java: hello from Java\n"
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = home + "/bin/java"
	}
	if got := output(t, exec.Command(java, "-cp", dir+"/target/classes:"+dir+"/target/lib/*", "example.Greetings", endpoint)); got != want {
		t.Errorf("it printed %q", got)
	}
	if got := inCpp(fmt.Sprintf(`{"op": "get", "key": %q}`, encode("greetings/java"))); !strings.Contains(got, encode("hello from Java")) {
		t.Errorf("C++ read %s", got)
	}
}

// testYCSB runs all workloads at once, at a fixed rate, so that one kill of the leader falls into each.
// They may share records, since a field's value depends on its key and name alone.
func testYCSB(t *testing.T, c *rig.Cluster) {
	ycsb := func(phase string, arguments ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), rig.Program(t, "kaiso-loadgen"), append([]string{
			"ycsb", "--endpoint", strings.Join(c.Endpoints(), ","), "--phases", phase, "--records", "500", "--operations", "720",
			"--threads", "4", "--verbose", "--", "-p", fmt.Sprint("kaiso.timeoutms=", rig.Patience.Milliseconds()),
		}, arguments...)...)
		command.Env = append(os.Environ(), "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
		return command
	}
	if text, _ := ycsb("a", "-p", "kaiso.endpoint=x").CombinedOutput(); !strings.Contains(string(text), "unknown property kaiso.endpoint") {
		t.Errorf("a misspelt property gave %s", text)
	}
	output(t, ycsb("load"))

	var begun, finished sync.WaitGroup
	var running atomic.Int32
	defer finished.Wait()
	progress := regexp.MustCompile(` sec: [1-9]\d* operations`)
	for _, phase := range []string{"a", "b", "c", "d", "e", "f"} {
		command := ycsb(phase, "-target", "40", "-s", "-p", "status.interval=1")
		chatter, err := command.StderrPipe()
		rig.Must(t, err)
		rig.Must(t, command.Start())
		begun.Add(1)
		running.Add(1)
		finished.Go(func() {
			hasBegun := sync.OnceFunc(begun.Done)
			defer hasBegun()
			var said strings.Builder
			for lines := bufio.NewScanner(chatter); lines.Scan(); fmt.Fprintln(&said, lines.Text()) {
				if progress.Match(lines.Bytes()) {
					hasBegun()
				}
			}
			running.Add(-1)
			if err := command.Wait(); err != nil {
				t.Errorf("workload %s: %v\n%s", phase, err, &said)
			}
		})
	}
	begun.Wait()
	leader := c.Agent(c.AwaitShards("default", 3)[0].GetLeaderNodeId())
	leader.Kill()
	if struck := running.Load(); struck != 6 {
		t.Errorf("only %d workloads were still running when the leader was killed", struck)
	}
	leader.Start()
}

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var problems strings.Builder
	command.Stderr = &problems
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, text, &problems)
	}
	return string(text)
}
