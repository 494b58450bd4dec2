package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/metadata"

	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func inAgent(name string) step { return step{service: "kaiso-agent", name: name} }

func served(method string) step {
	return step{"kaiso-agent", "kaiso.v1.KeyValueService/" + method, "db.namespace", []string{"default"}}
}

func onATier(name string) step {
	return step{"kaiso-agent", name, "kaiso.tier.name", []string{"fast", "slow"}}
}

func (c cluster) testTraces(t *testing.T) {
	for i, language := range []string{"go", "cpp", "java"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			call, service := c.startDriver(t, language), language+"-driver"
			call(map[string]any{"op": "put", "key": []byte(secret + language), "value": []byte(secret)})
			call(map[string]any{"op": "get", "key": key(i)}) // Nobody has read it, so it is in no cache.

			put, get := step{service: service, name: "put default"}, step{service: service, name: "get default"}
			c.received.await(t, "", put, served("Put"), onATier("kaiso.raft.commit"))
			c.received.await(t, "", put, served("Put"), inAgent("kaiso.engine.write"))
			c.received.await(t, "", get, served("Get"), inAgent("kaiso.raft.read_index"))
			c.awaitLogged(t, c.received.await(t, "", get, served("Get"), onATier("kaiso.engine.get"))[1])
		})
	}
	t.Run("unary", c.testUnaryTraces)
	t.Run("admin", func(t *testing.T) {
		const parent = "00000000000000ad"
		_, err := c.Admin().ResumeSchemes(under(t, parent), &kaisov1.ResumeSchemesRequest{})
		rig.Must(t, err)
		resumed := step{"kaiso-controller", "kaiso.v1.AdminService/ResumeSchemes", "rpc.response.status_code", []string{"OK"}}
		c.awaitLogged(t, c.received.await(t, parent, resumed)[0])
	})
}

func under(t *testing.T, parent string) context.Context {
	return metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+parent+parent+"-"+parent+"-01")
}

func (c cluster) testUnaryTraces(t *testing.T) {
	const parent = "00000000000000aa"
	var agents []kaisov1.KeyValueServiceClient
	for _, agent := range c.Agents {
		agents = append(agents, kaisov1.NewKeyValueServiceClient(rig.Dial(t, agent.Endpoint, c.Login("admin"))))
	}
	rig.Eventually(t, "the leader to serve", func() (err error) {
		for _, agent := range agents {
			ctx := under(t, parent)
			_, errGet := agent.Get(ctx, &kaisov1.GetRequest{Key: key(3)})
			many, errMany := agent.MultiGet(ctx, &kaisov1.MultiGetRequest{Keys: [][]byte{key(4)}})
			_, errScan := agent.Scan(ctx, &kaisov1.ScanRequest{Range: &kaisov1.KeyRange{Start: key(storedKeys - 1)}})
			_, errDelete := agent.Delete(ctx, &kaisov1.DeleteRequest{Key: key(storedKeys)})
			if err = errors.Join(errGet, errMany, errScan, errDelete); err == nil && many.Results[0].Error != nil {
				err = errors.New(many.Results[0].Error.Message)
			}
			if err == nil {
				break
			}
		}
		return err
	})
	_, _ = agents[0].Put(under(t, parent), &kaisov1.PutRequest{}) // Its span tells of the failure.
	c.received.await(t, parent, served("Get"), onATier("kaiso.engine.get"))
	c.received.await(t, parent, served("MultiGet"), onATier("kaiso.engine.get"))
	c.received.await(t, parent, served("Scan"), inAgent("kaiso.engine.scan"))
	c.received.await(t, parent, served("Delete"), onATier("kaiso.raft.commit"))
	c.received.await(t, parent, step{"kaiso-agent", served("Put").name, "error.type", []string{"invalid_request"}})
}

func (c cluster) awaitLogged(t *testing.T, s span) {
	t.Helper()
	rig.Eventually(t, "a log line about "+s.name, func() error {
		for _, process := range c.processes() {
			if strings.Contains(process.Log(), "trace_id="+s.trace+" span_id="+s.id) {
				return nil
			}
		}
		return fmt.Errorf("none names the trace %s", s.trace)
	})
}

// startDriver returns a way to call the keyspace "default" through an SDK. e2e/conformance describes the drivers.
func (c cluster) startDriver(t *testing.T, language string) (call func(request map[string]any)) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*rig.Patience)
	driver := exec.CommandContext(ctx, filepath.Join(checkout, "build/conformance", language+"-driver"))
	driver.Env = append(os.Environ(),
		"OTEL_EXPORTER_OTLP_ENDPOINT="+c.received.grpcURL, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_SERVICE_NAME="+language+"-driver")
	driver.Stderr, driver.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, errInput := driver.StdinPipe()
	output, errOutput := driver.StdoutPipe()
	if err := errors.Join(errInput, errOutput, driver.Start()); err != nil {
		cancel()
		t.Fatalf("%v: run `make conformance-drivers`", err)
	}
	t.Cleanup(func() {
		cancel()
		_ = driver.Wait() // It was killed.
	})
	requests, answers := json.NewEncoder(input), json.NewDecoder(output)
	call = func(request map[string]any) {
		t.Helper()
		request["client"], request["keyspace"] = "main", "default"
		var answer struct{ Error any }
		rig.Must(t, requests.Encode(request))
		rig.Must(t, answers.Decode(&answer))
		if answer.Error != nil {
			t.Fatalf("%s: %v", request["op"], answer.Error)
		}
	}
	login := c.Login("admin")
	call(map[string]any{
		"op": "connect", "endpoints": c.Endpoints(), "timeoutMs": rig.Patience.Milliseconds(),
		"caFile": login.CAFile, "certFile": login.CertFile, "keyFile": login.KeyFile,
	})
	return call
}
