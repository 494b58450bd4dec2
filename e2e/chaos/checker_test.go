package chaos

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/loadgen/verify"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// brokenReads answers every Get from one replica's own data, however old that is.
type brokenReads struct {
	verify.Store
	replica kaisov1.KeyValueServiceClient
}

func (s brokenReads) Get(ctx context.Context, key []byte, _ ...kaiso.ReadOption) (kaiso.Entry, error) {
	response, err := s.replica.Get(ctx, &kaisov1.GetRequest{Keyspace: keyspace, Key: key, MaxStaleness: durationpb.New(time.Hour)})
	if err == nil && response.GetEntry() == nil {
		err = kaiso.ErrNotFound
	}
	return kaiso.Entry{Value: response.GetEntry().GetValue(), Version: response.GetEntry().GetVersion()}, err
}

func TestCheckerCatchesReadsFromACutOffReplica(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: replicas, Proxies: true})
	c.Apply("Keyspace", keyspace, grouped)
	leader := c.AwaitShards(keyspace, replicas)[0].GetLeaderNodeId()
	follower := c.Agents[slices.IndexFunc(c.Agents, func(a *rig.Agent) bool { return a.ID != leader })]
	broken := brokenReads{c.Keyspace(keyspace), kaisov1.NewKeyValueServiceClient(follower.Dial())}
	rig.Eventually(t, "the follower to serve", func() error {
		if _, err := broken.Get(t.Context(), []byte("absent")); !errors.Is(err, kaiso.ErrNotFound) {
			return err
		}
		return nil
	})
	c.Isolate(follower)

	w := startWorkload(t, 1, slices.Repeat([]verify.Store{broken}, 4))
	w.awaitProgress(100)
	violation, found := errors.AsType[*verify.Violation](w.Finish(t.Context()))
	if !found || !strings.Contains(violation.Error(), "`get -> ") {
		t.Fatalf("no get was found wrong: %v", violation)
	}
	t.Log(violation)
}

// runVerify runs the command in an empty folder. meanwhile gets the prefix of its keys.
func runVerify(t *testing.T, c *rig.Cluster, meanwhile func(ctx context.Context, prefix string), flags ...string) (status int, output, folder string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), rig.Program(t, "kaiso-loadgen"),
		append([]string{"verify", "--endpoint", c.Agents[0].Endpoint, "--keyspace", keyspace, "--rate", "400", "--timeout", "1m"}, flags...)...)
	var problems bytes.Buffer
	command.Dir, command.Stderr = t.TempDir(), &problems
	pipe, err := command.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, command.Start())
	lines := bufio.NewReader(pipe)
	first, _ := lines.ReadString('\n')

	ctx, ended := context.WithCancel(t.Context())
	go func() {
		defer ended()
		rest, _ := io.ReadAll(lines)
		_ = command.Wait() // ProcessState keeps the outcome.
		output = first + string(rest) + problems.String()
	}()
	if _, prefix, found := strings.Cut(strings.TrimSpace(first), "keys under "); found && meanwhile != nil {
		meanwhile(ctx, prefix)
	}
	<-ctx.Done()
	return command.ProcessState.ExitCode(), output, command.Dir
}

// awaitKeys reports whether the range came to hold that many keys before ctx ended.
func awaitKeys(ctx context.Context, data *kaiso.Keyspace, keys kaiso.Range, count int) bool {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		found := 0
		for _, err := range data.Scan(ctx, keys, kaiso.ScanOptions{KeysOnly: true}) {
			if err == nil {
				found++
			}
		}
		if found >= count {
			return true
		}
	}
	return false
}

func TestVerifyCommand(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 1})
	c.Apply("Keyspace", keyspace, "groups: {prefixBytes: 40}, partitioning: hash, initialShards: 2, defaultTTL: 1ms")
	c.AwaitShards(keyspace, 1)
	data := c.Keyspace(keyspace)
	_, err := data.Put(t.Context(), []byte("verify"), []byte("not the run's"), kaiso.NeverExpire())
	rig.Must(t, err)

	// On a busy machine a run may end before it has made enough calls, or before meanwhile has done its part.
	conclude := func(meanwhile func(context.Context, string) bool, flags ...string) (status int, output, folder string) {
		for duration := time.Second; ; duration *= 2 {
			inTime := false
			status, output, folder = runVerify(t, c, func(ctx context.Context, prefix string) { inTime = meanwhile(ctx, prefix) },
				append(flags, "--duration", duration.String())...)
			tooShort := status == 0 && !inTime || status == 2 && strings.Contains(output, "run for longer")
			if !tooShort || duration > time.Minute {
				return status, output, folder
			}
		}
	}
	status, output, _ := conclude(func(context.Context, string) bool { return true }, "--seed", "7")
	if status != 0 || !strings.HasPrefix(output, "seed 7,") || !strings.HasSuffix(output, "\nlinearizable\n") {
		t.Fatalf("status %d: %s", status, output)
	}
	var left []string
	for entry, err := range data.Scan(t.Context(), kaiso.Range{}, kaiso.ScanOptions{KeysOnly: true}) {
		rig.Must(t, err)
		left = append(left, string(entry.Key))
	}
	if !slices.Equal(left, []string{"verify"}) {
		t.Errorf("the keyspace is left with %q", left)
	}

	status, output, folder := conclude(func(ctx context.Context, prefix string) bool {
		// So many cannot all be overwritten before one is read. Keys after them show that the run went on.
		keys := kaiso.Range{Prefix: []byte(prefix)}
		return awaitKeys(ctx, data, keys, 40) && data.DeleteRange(ctx, keys) == nil && awaitKeys(ctx, data, keys, 20)
	}, "--html", "wrong.html")
	if _, err := os.Stat(filepath.Join(folder, "wrong.html")); status != 1 || err != nil || !strings.Contains(output, "not linearizable") {
		t.Errorf("with keys deleted behind its back: status %d, %v: %s", status, err, output)
	}

	for flag, want := range map[string]string{
		"--duration=1ms": "inconclusive", "--keyspace=missing": `"missing"`, "--clients=0": "--clients", "--clients=65": "--clients",
		"--duration=0": "--duration", "--value-size=1MiB": "--value-size", "--rate=-1": "--rate", "--endpoint=nowhere": "HOST:PORT",
	} {
		if status, output, _ := runVerify(t, c, nil, flag); status != 2 || !strings.Contains(output, want) {
			t.Errorf("%s: status %d: %s", flag, status, output)
		}
	}
}
