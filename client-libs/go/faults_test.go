package kaiso_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// proxy stands between clients and an agent, to lose replies and cut connections.
type proxy struct {
	endpoint    string
	loseReplies atomic.Bool

	mu          sync.Mutex
	connections []net.Conn
}

// startProxiedAgent returns a proxy that the agent advertises, and the agent's own address.
func startProxiedAgent(t *testing.T) (p *proxy, direct string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p = &proxy{endpoint: listener.Addr().String()}
	config := agentConfig(t.TempDir())
	config.Advertise = p.endpoint
	direct = startAgent(t, config).Address()
	t.Cleanup(func() { listener.Close(); p.cut() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(client, direct)
		}
	}()
	return p, direct
}

func (p *proxy) forward(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	p.mu.Lock()
	p.connections = append(p.connections, client)
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(lossy{client, &p.loseReplies}, server)
}

type lossy struct {
	to   io.Writer
	lose *atomic.Bool
}

func (l lossy) Write(data []byte) (int, error) {
	if l.lose.Load() {
		return len(data), nil
	}
	return l.to.Write(data)
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connection := range p.connections {
		connection.Close()
	}
	p.connections = nil
	p.loseReplies.Store(false)
}

func TestAWriteWhoseReplyWasLostAppliesOnce(t *testing.T) {
	t.Parallel()
	p, direct := startProxiedAgent(t)
	keyspace, ctx, key := connect(t, p.endpoint), t.Context(), b("k")
	must(keyspace.Put(ctx, b("connects"), nil))
	observer := kaisov1.NewKeyValueServiceClient(dialDirectly(t, direct))

	p.loseReplies.Store(true)
	var version uint64
	put := background(func() (err error) {
		version, err = keyspace.Put(ctx, key, b("v"), kaiso.IfAbsent())
		return err
	})
	eventually(t, "the write is applied", func() bool { return must(observer.Get(ctx, &kaisov1.GetRequest{Key: key})).GetEntry() != nil })
	p.cut()
	if err := <-put; err != nil || version != must(keyspace.Get(ctx, key)).Version {
		t.Errorf("the resend gave version %d, %v", version, err)
	}
}

func dialDirectly(t *testing.T, address string) *grpc.ClientConn {
	conn := must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// countThrough increments a counter from many goroutines while faults happen, and checks the total.
func countThrough(t *testing.T, keyspace *kaiso.Keyspace, faults int, fault func()) {
	var acknowledged atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for !stop.Load() {
				if _, err := keyspace.Increment(t.Context(), b("counter"), 1); err != nil {
					t.Error(err)
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	defer callers.Wait()
	defer stop.Store(true)
	for range faults {
		before := acknowledged.Load()
		eventually(t, "writes flow", func() bool { return acknowledged.Load() > before+100 })
		fault()
	}
	stop.Store(true)
	callers.Wait()
	if got := string(must(keyspace.Get(t.Context(), b("counter"))).Value); got != strconv.FormatInt(acknowledged.Load(), 10) {
		t.Errorf("the counter is %s after %d increments", got, acknowledged.Load())
	}
}

func TestIncrementsApplyOnceAcrossCutStreams(t *testing.T) {
	t.Parallel()
	p, _ := startProxiedAgent(t)
	countThrough(t, connect(t, p.endpoint), 20, p.cut)
}

func TestARestartIsRiddenOut(t *testing.T) {
	t.Parallel()
	config := stoppableConfig(t)
	running := startAgent(t, config)
	countThrough(t, connect(t, running.Address()), 2, func() {
		running.Close()
		running = startAgent(t, config)
	})
}

func TestSlicesAreFreeAfterATimeout(t *testing.T) {
	t.Parallel()
	keyspace, value := newKeyspace(t), make([]byte, 20_000)
	must(keyspace.Put(t.Context(), b("k"), value))
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*5*time.Microsecond)
		if _, err := keyspace.Put(ctx, b("k"), value); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		cancel()
		for j := range value {
			value[j] = 0xff
		}
		if got := must(keyspace.Get(t.Context(), b("k"))).Value; bytes.IndexByte(got, 0xff) >= 0 {
			t.Fatal("bytes written to the slice after the call were stored")
		}
		clear(value)
	}
}

func TestAWrongKeyspaceOrAddressIsNotRetried(t *testing.T) {
	t.Parallel()
	running := startAgent(t, stoppableConfig(t))
	client := must(kaiso.New(kaiso.Config{Endpoints: []string{running.Address()}}))
	defer client.Close()
	_, unknown := client.Keyspace("nope").Put(t.Context(), b("k"), nil)
	wantError(t, unknown, kaiso.ErrUnknownKeyspace, notApplied)
	wantMessage(t, unknown, "nope")

	running.Close()
	_, refused := connect(t, running.Address()).Put(t.Context(), b("k"), nil)
	wantError(t, refused, kaiso.ErrUnavailable, notApplied)
	wantMessage(t, refused, "connection refused")
	if errors.Is(unknown, context.DeadlineExceeded) || errors.Is(refused, context.DeadlineExceeded) {
		t.Errorf("retried until the deadline: %v; %v", unknown, refused)
	}
}

func TestClosedClientsLeaveNothingBehind(t *testing.T) {
	live, stopped := startAgent(t, agentConfig(t.TempDir())), startAgent(t, stoppableConfig(t))
	orphan := must(kaiso.New(kaiso.Config{Endpoints: []string{stopped.Address()}, Timeout: time.Hour}))
	must(orphan.Keyspace("").Put(t.Context(), b("k"), nil))
	stopped.Close()
	retrying := background(func() error { return errorOf(orphan.Keyspace("").Get(t.Context(), b("k"))) })

	goroutines, threads := runtime.NumGoroutine(), pprof.Lookup("threadcreate").Count()
	for range 200 {
		client := must(kaiso.New(kaiso.Config{Endpoints: []string{live.Address()}}))
		must(client.Keyspace("").Put(t.Context(), b("k"), nil))
		must(client.Keyspace("").MultiGet(t.Context(), [][]byte{b("k")}))
		client.Close()
	}
	orphan.Close()
	wantError(t, <-retrying, kaiso.ErrClosed, notApplied)

	eventually(t, "the goroutines end", func() bool {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return runtime.NumGoroutine() <= goroutines && !strings.Contains(stacks.String(), "client-libs/go.") &&
			!strings.Contains(stacks.String(), "http2Client")
	})
	if grown := pprof.Lookup("threadcreate").Count() - threads; grown > 2*runtime.GOMAXPROCS(0)+20 {
		t.Errorf("%d more threads", grown)
	}
}
