package dashboard

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestWhoGetsWhichAnswer(t *testing.T) {
	principal := func(name string, levels access.Grants) *kaisov1.Principal {
		hash := signin.Hash(signin.Token(name))
		return &kaisov1.Principal{Name: access.TokenKind + name, TokenSha256: hash[:], Levels: levels}
	}
	table := access.NewTable([]*kaisov1.Principal{
		principal("idle", nil), principal("tenant", access.Grants{1: access.Admin}), principal("viewer", access.Grants{access.Cluster: access.Read}),
	})
	reading := Reading{Status: &kaisov1.GetStatusResponse{
		Nodes: []*kaisov1.NodeStatus{{Node: &kaisov1.NodeRecord{NodeId: "n"}, Storage: &kaisov1.StorageReport{Tiers: []*kaisov1.TierReport{{Name: "nvme"}}}}},
		Keyspaces: []*kaisov1.KeyspaceRecord{
			{Id: 1, Keyspace: &kaisov1.Keyspace{Name: "own"}}, {Id: 2, Keyspace: &kaisov1.Keyspace{Name: "other"}},
		},
	}, Explain: func(string) (*kaisov1.ExplainNodeResponse, error) { return &kaisov1.ExplainNodeResponse{}, nil }}
	handlerWith := func(keyring *certs.Keyring) http.Handler {
		s := &server{Options: Options{Keyring: keyring, Grants: func() *access.Table { return table }, Log: slog.New(slog.DiscardHandler)}}
		s.latest.Store(new(sample{}.followedBy(reading, time.Now())))
		return s.handler(&net.TCPAddr{IP: net.IPv6loopback})
	}
	secure, open := handlerWith(&certs.Keyring{}), handlerWith(nil)

	for _, c := range []struct {
		handler        http.Handler
		token, request string
		status         int
		has, lacks     string
	}{
		{secure, "", "GET /", 200, "app.js", ""},
		{secure, "", "GET /api/fleet", 401, "no credentials", ""},
		{secure, "", "GET /api/unknown", 401, "no credentials", ""},
		{secure, "stranger", "GET /api/keyspaces", 401, "unknown or was revoked", ""},
		{secure, "idle", "GET /api/keyspaces", 403, "has no grant", ""},
		{secure, "tenant", "GET /api/fleet", 403, "lacks read access to the cluster", ""},
		{secure, "tenant", "GET /api/nodes/n", 403, "lacks read access to the cluster", ""},
		{secure, "tenant", "GET /api/keyspaces", 200, "own", "other"},
		{secure, "tenant", "GET /api/keyspaces/1", 200, "own", "nvme"},
		{secure, "tenant", "GET /api/keyspaces/2", 404, "no keyspace", "other"},
		{secure, "viewer", "GET /api/keyspaces/2?from=99", 200, "nvme", ""},
		{secure, "viewer", "GET /api/nodes/n", 200, "nvme", "explanation"},
		{secure, "viewer", "GET /api/keyspaces/2?from=-1", 400, "a whole number", ""},
		{secure, "viewer", "GET /api/keyspaces/2?order=x", 400, "order must be", ""},
		{secure, "viewer", "POST /api/fleet", 405, "", ""},
		{open, "", "GET http://localhost:1/api/nodes/n", 200, "explanation", ""},
		{open, "", "GET http://[::1]:1/api/fleet", 200, "nvme", ""},
		{open, "", "GET http://rebound.invalid/api/fleet", 421, "only to localhost", "nvme"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		if c.token != "" {
			request.Header.Set("Authorization", "Bearer "+c.token)
		}
		c.handler.ServeHTTP(response, request)
		if body := response.Body.String(); response.Code != c.status || !strings.Contains(body, c.has) || c.lacks != "" && strings.Contains(body, c.lacks) {
			t.Errorf("%s as %q: %d %s", c.request, c.token, response.Code, body)
		}
		if policy := response.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the content policy %q", c.request, policy)
		}
	}
}

func TestATrailIsBoundedAndRoutineDoesNotCrowdOutAFault(t *testing.T) {
	tiers := []overview.Tier{{Name: "nvme"}}
	first := Trail{}.with(time.Unix(0, 0), overview.Load{CallsPerSecond: -1}, tiers, []overview.Note{overview.Notef(overview.Warning, "a fault")})
	trail := first
	for i := range 2 * maxPoints {
		trail = trail.with(time.Unix(int64(i), 0), overview.Load{CallsPerSecond: float64(i)}, tiers, []overview.Note{overview.Notef(overview.Info, "step %d", i)})
	}
	if len(trail.UnixSeconds) != maxPoints || len(trail.ReadsByTier["nvme"]) != maxPoints || trail.CallsPerSecond[0] != maxPoints || first.CallsPerSecond[0] != -1 {
		t.Errorf("the calls are %v, and at first were %v", trail.CallsPerSecond, first.CallsPerSecond)
	}
	if events := trail.Events; len(events) != maxEvents+1 || events[0].Text != fmt.Sprint("step ", 2*maxPoints-1) || events[maxEvents].Text != "a fault" {
		t.Errorf("the events are %v", events)
	}
}

func TestTheLoadIsMarkedOnEachDevicesCurves(t *testing.T) {
	points := []*kaisov1.ProfilePoint{{Concurrency: 1, OpsPerSecond: 100}, {Concurrency: 5, OpsPerSecond: 300}, {Concurrency: 8, OpsPerSecond: 240}}
	profile := &kaisov1.DeviceProfile{Reads: points, Writes: points}
	report := &kaisov1.TierReport{Devices: []*kaisov1.DeviceReport{
		{Profile: profile, MeanWriters: 0.5}, {Profile: profile, MeanWriters: 9}, {Profile: profile, State: kaisov1.DeviceState_DEVICE_STATE_FAILED},
	}}
	for reads, want := range map[float64]string{
		400:  "{3 200} {0.5 50}, {3 200} {9 240}, {0 0} {0 0}, ",
		2000: "{5 1000} {0.5 50}, {5 1000} {9 240}, {0 0} {0 0}, ",
	} {
		var got string
		for _, device := range detailOf(overview.Tier{ReadsPerSecond: reads}, report, nil, true).Devices {
			got += fmt.Sprintf("%v %v, ", device.Reads.Now, device.Writes.Now)
		}
		if got != want {
			t.Errorf("at %v reads a second: %s; want %s", reads, got, want)
		}
	}
}
