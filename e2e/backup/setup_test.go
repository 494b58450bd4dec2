// Package backup tests kaiso backup and kaiso restore on real clusters and a real S3-compatible store.
package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const region = "us-east-1"

// user runs kaiso with this environment alone.
type user struct {
	t   *testing.T
	env []string
}

func userOf(t *testing.T, c *rig.Cluster, login signin.Login, s3URL string) user {
	return user{t, []string{
		"KAISO_ENDPOINT=" + strings.Join(c.Endpoints(), ","), "KAISO_CA=" + login.CAFile,
		"KAISO_CERT=" + login.CertFile, "KAISO_KEY_FILE=" + login.KeyFile, "KAISO_TOKEN=" + string(login.Token),
		"AWS_ENDPOINT_URL=" + s3URL, "AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + rig.S3Key, "AWS_SECRET_ACCESS_KEY=" + rig.S3Secret,
	}}
}

func (u user) with(variable string) user { return user{u.t, append(slices.Clone(u.env), variable)} }

type run struct {
	t       *testing.T
	command *exec.Cmd
	output  bytes.Buffer
	ended   chan struct{}
}

func (u user) start(arguments ...string) *run {
	r := &run{t: u.t, ended: make(chan struct{})}
	// A test may hold a call for as long as it takes to restart several agents.
	r.command = exec.CommandContext(u.t.Context(), rig.Program(u.t, "kaiso"), append(arguments, "--timeout", "10m")...)
	r.command.Env, r.command.Stdout, r.command.Stderr = u.env, &r.output, &r.output
	rig.Must(u.t, r.command.Start())
	go func() {
		defer close(r.ended)
		_ = r.command.Wait() // ProcessState keeps the outcome.
	}()
	return r
}

func (r *run) want(status int, parts ...string) string {
	r.t.Helper()
	<-r.ended
	output := r.output.String()
	if r.command.ProcessState.ExitCode() != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) }) {
		r.t.Fatalf("%q ended with %s, and should with %d and %q:\n%s", r.command.Args[1:], r.command.ProcessState, status, parts, output)
	}
	return output
}

type summary struct {
	ID                       string
	Keys, Bytes, StoredBytes int
}

func (r *run) summary() (s summary) {
	r.t.Helper()
	rig.Must(r.t, json.Unmarshal([]byte(r.want(0)), &s))
	return s
}

// awaitBucket makes the bucket "backups", and returns once the store takes files.
func awaitBucket(t *testing.T, endpoint string) {
	client, err := minio.New(endpoint, &minio.Options{Creds: credentials.NewStaticV4(rig.S3Key, rig.S3Secret, ""), Region: region, MaxRetries: 1})
	rig.Must(t, err)
	rig.Eventually(t, "the S3 store", func() error {
		made := client.MakeBucket(t.Context(), "backups", minio.MakeBucketOptions{})
		if _, err := client.PutObject(t.Context(), "backups", "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{}); err != nil {
			return fmt.Errorf("%w; making the bucket gave: %w", err, made)
		}
		return nil
	})
}

// valve is a proxy to the store. Once so many bytes have been downloaded, it holds the requests for chunks until it is opened.
type valve struct {
	url        string
	held, open chan struct{}
}

func newValve(t *testing.T, endpoint string, downloadBytes int64) valve {
	v, proxy := valve{held: make(chan struct{}, 1), open: make(chan struct{})}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: endpoint})
	var downloaded atomic.Int64
	proxy.Transport, proxy.ModifyResponse = &http.Transport{DisableCompression: true}, func(response *http.Response) error {
		downloaded.Add(max(response.ContentLength, 0))
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.URL.Path, "/chunks/") && downloaded.Load() >= downloadBytes {
			select {
			case v.held <- struct{}{}:
			default:
			}
			select {
			case <-v.open:
			case <-t.Context().Done():
				return
			}
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

func (v valve) await(r *run) {
	r.t.Helper()
	select {
	case <-v.held:
	case <-r.ended:
		r.t.Fatalf("the command ended before it was held:\n%s", &r.output)
	}
}

func scan(t *testing.T, keyspace *kaiso.Keyspace) (entries []kaiso.Entry) {
	t.Helper()
	for entry, err := range keyspace.Scan(t.Context(), kaiso.Range{}, kaiso.ScanOptions{}) {
		rig.Must(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func sameEntry(a, b kaiso.Entry) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Version == b.Version && a.ExpiresAt.Equal(b.ExpiresAt)
}

// served waits for every agent to know a keyspace.
func served(t *testing.T, c *rig.Cluster, name string) *kaiso.Keyspace {
	t.Helper()
	for _, agent := range c.Agents {
		routes := kaisov1.NewRouteServiceClient(agent.Dial())
		rig.Eventually(t, agent.Name+" to know "+name, func() error {
			_, err := routes.GetRoutes(t.Context(), &kaisov1.GetRoutesRequest{Keyspace: name})
			return err
		})
	}
	return c.Keyspace(name)
}

// records returns the keyspaces whose names begin with a prefix, deleted ones included.
func records(c *rig.Cluster, prefix string) []*kaisov1.KeyspaceRecord {
	return slices.DeleteFunc(c.Status().Keyspaces, func(k *kaisov1.KeyspaceRecord) bool { return !strings.HasPrefix(k.Keyspace.Name, prefix) })
}

// step repeats an order until the controller says that it is done.
func step[Response interface{ GetPending() string }](t *testing.T, order func() (Response, error)) {
	t.Helper()
	rig.Eventually(t, "a step of a shard", func() error {
		response, err := order()
		if err == nil && response.GetPending() != "" {
			return fmt.Errorf("it is pending: %s", response.GetPending())
		}
		return err
	})
}

func split(t *testing.T, c *rig.Cluster, key []byte) {
	t.Helper()
	step(t, func() (*kaisov1.SplitShardResponse, error) {
		return c.Admin().SplitShard(t.Context(), &kaisov1.SplitShardRequest{Keyspace: ledger, Key: key})
	})
}
