// Package dashboard serves the controller's web pages, and the JSON that they poll. It only reads.
package dashboard

import (
	"bytes"
	"compress/gzip"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A connection has one request at a time.
	maxConnections = 256
	maxHeaderBytes = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// static also has what `make dashboard` bundles from web/. Without that, its page says so.
//
//go:embed static
var static embed.FS

// Reading is the cluster at one moment.
type Reading struct {
	Status  *kaisov1.GetStatusResponse
	Explain func(nodeID string) (*kaisov1.ExplainNodeResponse, error)
}

// Options connect a dashboard to its controller.
type Options struct {
	// Read is called by one goroutine, every few seconds, however many people are looking.
	Read func(context.Context) (Reading, error)
	// Without a Keyring there is no TLS, and anyone may look.
	Keyring *certs.Keyring
	// Grants is an access.Guard's Table.
	Grants func() *access.Table
	Log    *slog.Logger
}

type server struct {
	Options
	latest atomic.Pointer[sample]
	// answering leaves all processors but one to the planner.
	answering sync.Mutex
}

// Serve returns nil once ctx has ended.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	s := &server{Options: options}
	s.latest.Store(&sample{failure: errors.New("the controller has not read the cluster yet")})
	web := &http.Server{
		Handler: s.handler(listener.Addr()), MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout,
		ErrorLog: slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug), // Anyone can fail a handshake.
	}
	var sampler sync.WaitGroup
	defer sampler.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sampler.Go(func() {
		s.keepSampling(ctx)
		web.Close()
	})
	if err := web.Serve(options.Keyring.ServeHTTPS(netutil.LimitListener(listener, maxConnections))); ctx.Err() == nil {
		return fmt.Errorf("the dashboard: %w", err)
	}
	return nil
}

func (s *server) handler(address net.Addr) http.Handler {
	guard := &access.Guard{Keyring: s.Keyring, Needs: map[string]access.Need{"": access.SomeGrant}, Table: s.Grants, Log: s.Log}
	files, _ := fs.Sub(static, "static") // It fails only for a bad name.
	api, routes := http.NewServeMux(), http.NewServeMux()
	api.Handle("/api/fleet", s.answer(fleetPage))
	api.Handle("/api/nodes/{id}", s.answer(nodePage))
	api.Handle("/api/keyspaces", s.answer(keyspacesPage))
	api.Handle("/api/keyspaces/{id}", s.answer(keyspacePage))
	routes.Handle("GET /api/", guard.Handler(api))
	routes.Handle("GET /", http.FileServerFS(files))

	// Loopback is then the only guard, and a web page could get past it by pointing a name of its own there.
	local := s.Keyring == nil && address.(*net.TCPAddr).IP.IsLoopback()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); local && err != nil && host != "localhost" {
			http.Error(w, "without TLS, a dashboard on loopback answers only to localhost and to IP addresses", http.StatusMisdirectedRequest)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

// query is a request for a page, by somebody who has signed in.
type query struct {
	*http.Request
	*sample
	grants access.Grants
}

type refusal struct {
	status  int
	message string
}

// requireCluster refuses a caller who may read only some keyspaces.
func (q query) requireCluster() *refusal {
	if q.grants.Allow(access.Cluster, access.Read) {
		return nil
	}
	return &refusal{http.StatusForbidden, access.CallerOf(q.Context()).Denied(access.Read, "").Message}
}

func (s *server) answer(page func(query) (any, *refusal)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		zipped := strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")
		body, refused := s.encode(page, r, zipped)
		if refused != nil {
			http.Error(w, refused.message, refused.status)
			return
		}
		if w.Header().Set("Content-Type", "application/json"); zipped {
			w.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = w.Write(body) // The browser will ask again.
	}
}

func (s *server) encode(page func(query) (any, *refusal), r *http.Request, zipped bool) ([]byte, *refusal) {
	s.answering.Lock()
	defer s.answering.Unlock()
	latest := s.latest.Load()
	if latest.failure != nil {
		return nil, &refusal{http.StatusServiceUnavailable, latest.failure.Error()}
	}
	grants, unknown := access.CallerOf(r.Context()).Grants()
	if unknown != nil {
		return nil, &refusal{http.StatusServiceUnavailable, unknown.Message}
	}
	content, refused := page(query{r, latest, grants})
	if refused != nil {
		return nil, refused
	}
	body, err := json.Marshal(content)
	if err != nil {
		return nil, &refusal{http.StatusInternalServerError, "a node has reported a figure that is no number: " + err.Error()}
	}
	if !zipped {
		return body, nil
	}
	var buffer bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed) // None of these can fail.
	_, _ = zipper.Write(body)
	zipper.Close()
	return buffer.Bytes(), nil
}
