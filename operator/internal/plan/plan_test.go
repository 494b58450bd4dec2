package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// world is a healthy cluster of the nodes c-p-0 to c-p-3, whose one shard lies on the last three.
type world struct {
	View
	pools []v1alpha1.Pool
}

func newWorld() *world {
	w := &world{pools: []v1alpha1.Pool{{Name: "p", Nodes: 4}}, View: View{Pods: map[string]Pod{}, Now: time.Unix(1000, 0), MinReady: time.Minute}}
	w.Status = &kaisov1.GetStatusResponse{
		ClusterId: "ours",
		Keyspaces: []*kaisov1.KeyspaceRecord{{Id: 1, Keyspace: &kaisov1.Keyspace{Name: "default", Replicas: 3}}},
		Shards:    []*kaisov1.ShardStatus{{Keyspace: "default", KeyspaceId: 1, ShardId: 7, LeaderNodeId: "id1"}},
	}
	w.Roster = Enrol(w.View, "c", w.pools)
	for i, m := range w.Roster.Members {
		node := &kaisov1.NodeStatus{Node: &kaisov1.NodeRecord{NodeId: fmt.Sprint("id", i), Name: m.Name}, State: kaisov1.NodeState_NODE_STATE_UP}
		w.Status.Nodes, w.Pods[m.Name] = append(w.Status.Nodes, node), Pod{Machine: fmt.Sprint("m", i), ReadySince: time.Unix(1, 0)}
		if shard := w.shard(); i > 0 {
			node.Replicas = 1
			shard.ReplicaNodeIds, shard.Members = append(shard.ReplicaNodeIds, node.Node.NodeId), append(shard.Members, &kaisov1.MemberStatus{NodeId: node.Node.NodeId})
		}
	}
	w.round()
	return w
}

func (w *world) shard() *kaisov1.ShardStatus { return w.Status.Shards[0] }

func (w *world) edit(i int, change func(*Pod)) {
	name := fmt.Sprint("c-p-", i)
	pod := w.Pods[name]
	change(&pod)
	w.Pods[name] = pod
}

func (w *world) outdate() {
	for i := range 4 {
		w.edit(i, func(pod *Pod) { pod.Outdated = true })
	}
}

func (w *world) fail(i int) {
	w.Status.Nodes[i].State = kaisov1.NodeState_NODE_STATE_DOWN
	w.edit(i, func(pod *Pod) { pod.ReadySince = time.Time{} })
}

// round returns the steps and the verdicts, in words.
func (w *world) round() string {
	w.Roster = Enrol(w.View, "c", w.pools)
	p := Decide(w.View)
	var steps []string
	for _, m := range p.Run {
		if _, exists := w.Pods[m.Name]; !exists {
			steps = append(steps, "create "+m.Name)
		}
	}
	for verb, members := range map[string][]Member{"stop ": p.Stop, "discard ": p.Discard} {
		for _, m := range members {
			steps = append(steps, verb+m.Name)
		}
	}
	for verb, nodes := range map[string][]*kaisov1.NodeRecord{"drain ": p.Drain, "undrain ": p.Undrain, "remove ": p.Remove} {
		for _, node := range nodes {
			steps = append(steps, verb+node.NodeId)
		}
	}
	if p.Restart != nil {
		steps = append(steps, "restart "+p.Restart.Name)
	}
	slices.Sort(steps)
	evictions := len(w.Roster.Members) - int(p.MinAvailable)
	return fmt.Sprintf("[%s] %s %s %s %d", strings.Join(steps, ", "), p.Ready.Reason, p.Progressing.Reason, p.Disruptable.Reason, evictions)
}

func (w *world) expect(t *testing.T, want string) {
	t.Helper()
	if got := w.round(); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestOneRound(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*world)
		want   string
	}{
		"settled":   {func(*world) {}, "[] Serving Settled Healthy 1"},
		"growing":   {func(w *world) { w.pools[0].Nodes++ }, "[create c-p-4] NodeStarting Growing NodeStarting 0"},
		"evicted":   {func(w *world) { delete(w.Pods, "c-p-1") }, "[create c-p-1] NodeDown Settled NodeDown 0"},
		"ended":     {func(w *world) { w.edit(1, func(p *Pod) { *p = Pod{Ended: true} }) }, "[stop c-p-1] NodeDown Settled NodeDown 0"},
		"no leader": {func(w *world) { w.shard().LeaderNodeId = "" }, "[] ShardsUnavailable Settled ShardsDegraded 0"},
		"unfounded": {func(w *world) { w.Status.Shards = nil }, "[] ShardsUnavailable Settled Healthy 1"},
		"by hand":   {func(w *world) { w.Status.Nodes[0].Draining = true }, "[] Serving Settled Healthy 1"},
		"outdated":  {(*world).outdate, "[restart c-p-0] Serving Updating Updating 0"},
		"taken back unseen": {
			func(w *world) { w.Roster.Members[3].State, w.Status = Leaving, nil }, "[] ControllerUnreachable Growing ControllerUnreachable 0",
		},
		"outdated and down": {
			func(w *world) { w.outdate(); w.fail(2) }, "[stop c-p-2] NodeDown Updating NodeDown 0",
		},
		"outdated, and only unready": {
			func(w *world) { w.outdate(); w.edit(2, func(p *Pod) { p.ReadySince = time.Time{} }) }, "[] NodeDown Updating NodeDown 0",
		},
		"back with blank volumes": {
			func(w *world) {
				w.Status.Nodes = append(w.Status.Nodes, &kaisov1.NodeStatus{
					Node: &kaisov1.NodeRecord{NodeId: "former", Name: "c-p-0"}, State: kaisov1.NodeState_NODE_STATE_DOWN,
				})
			}, "[remove former] Serving Settled Healthy 1",
		},
		"a live node is replaced": {
			func(w *world) { w.edit(1, func(p *Pod) { p.Replace = true }) }, "[create c-p-4, drain id1] NodeStarting Draining NodeStarting 0",
		},
		"a pool is taken out": {
			func(w *world) { w.pools = []v1alpha1.Pool{{Name: "q", Nodes: 1}} },
			"[create c-q-0, drain id0, drain id1, drain id2, drain id3] NodeStarting Draining NodeStarting 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.change(w)
			w.expect(t, test.want)
		})
	}
}

func TestARestartWaits(t *testing.T) {
	for name, change := range map[string]func(*world){
		"controllers":  func(w *world) { w.ControllersUpdating = true },
		"silence":      func(w *world) { w.Status = nil },
		"fresh pod":    func(w *world) { w.edit(3, func(p *Pod) { p.ReadySince = w.Now.Add(-59 * time.Second) }) },
		"stopping pod": func(w *world) { w.edit(3, func(p *Pod) { p.Terminating = true }) },
		"lost lease":   func(w *world) { w.Status.Nodes[3].State = kaisov1.NodeState_NODE_STATE_DOWN },
		"sick node":    func(w *world) { w.Status.Nodes[3].Sickness = "a device hangs" },
		"lag":          func(w *world) { w.shard().Members[2].Lagging = true },
		"learner":      func(w *world) { w.shard().Members[2].Learner = true },
		"problem":      func(w *world) { w.shard().Members[2].Problem = "lost" },
		"too few":      func(w *world) { w.shard().Members = w.shard().Members[:2] },
	} {
		w := newWorld()
		w.outdate()
		if change(w); !strings.HasPrefix(w.round(), "[] ") {
			t.Errorf("%s: %s", name, w.round())
		}
	}
}

func TestShrinkingDrainsFirstAndCanBeTakenBack(t *testing.T) {
	w := newWorld()
	last := w.Status.Nodes[3]
	w.pools[0].Nodes = 3
	w.expect(t, "[drain id3] Serving Draining Healthy 1")
	last.Draining = true
	w.expect(t, "[] Serving Draining Healthy 1")
	w.pools[0].Nodes = 4
	w.expect(t, "[undrain id3] Serving Growing Healthy 1")
	last.Draining = false
	w.expect(t, "[] Serving Settled Healthy 1")

	w.pools[0].Nodes, last.Draining = 3, true
	w.fail(3)
	delete(w.Pods, "c-p-3")
	for range 2 {
		w.expect(t, "[create c-p-3] Serving Draining NodeDown 0")
	}
	last.Replicas, w.Pods["c-p-3"] = 0, Pod{}
	w.expect(t, "[remove id3] Serving Retiring NodeDown 0")
	// It may have been removed by now, so growing takes a new name.
	w.pools[0].Nodes = 4
	w.expect(t, "[create c-p-4, remove id3] NodeStarting Retiring NodeDown 0")
	w.Status.Nodes = w.Status.Nodes[:3]
	w.expect(t, "[create c-p-4, stop c-p-3] NodeStarting Retiring NodeStarting 0")
	delete(w.Pods, "c-p-3")
	w.expect(t, "[create c-p-4, discard c-p-3] NodeStarting Retiring NodeStarting 0")
}

func TestNothingIsDiscardedUnseen(t *testing.T) {
	for reason, status := range map[string]*kaisov1.GetStatusResponse{"ControllerUnreachable": nil, "ForeignEtcd": {ClusterId: "empty"}} {
		w := newWorld()
		w.Status, w.pools[0].Nodes = status, 3
		for range 3 {
			w.expect(t, fmt.Sprintf("[] %s Draining %[1]s 0", reason))
		}
	}
	// Nodes join no other cluster than their own, unless their volumes were emptied too.
	w := newWorld()
	w.Status.ClusterId = "anew"
	w.expect(t, "[] Serving Settled Healthy 1")
}

func TestARunningNodeThatEtcdHasForgottenIsNotTakenForDrained(t *testing.T) {
	w := newWorld()
	nodes := w.Status.Nodes
	w.pools[0].Nodes, w.Status.Nodes = 3, nodes[:3]
	for range 3 {
		w.expect(t, "[] Serving Retiring NodeStarting 0")
	}
	w.Status.Nodes = nodes
	w.expect(t, "[drain id3] Serving Draining Healthy 1")
}

func TestALostNodeIsExplainedAndWaitsForTheUser(t *testing.T) {
	w := newWorld()
	w.fail(2)
	w.Pods["c-p-2"] = Pod{Stranded: true, Trouble: "its pod is pending"}
	w.expect(t, "[] NodeStranded Settled NodeStranded 0")
	if got := Decide(w.View).Ready.Message; !strings.Contains(got, "machine m2") || !strings.HasSuffix(got, "pod c-p-2 kaiso.dev/replace=true") {
		t.Error(got)
	}
	w.edit(2, func(p *Pod) { p.Replace = true })
	w.expect(t, "[create c-p-4, remove id2] NodeStarting Draining NodeStranded 0")
}

func TestHandoversGoToTheFitVoterThatLeadsLeast(t *testing.T) {
	w := newWorld()
	w.Status.Nodes[2].Leaders = 1
	for id := range uint64(2) {
		w.Status.Shards = append(w.Status.Shards, &kaisov1.ShardStatus{ShardId: 8 + id, LeaderNodeId: "id1", ReplicaNodeIds: w.shard().ReplicaNodeIds[:3-2*id]})
	}
	if got := Handovers(w.Status, w.Roster.Members[1]); !slices.Equal(got, []Handover{{7, "id3"}, {8, "id2"}}) {
		t.Error(got)
	}
}

func TestADamagedRosterIsRefused(t *testing.T) {
	for _, damage := range []Member{{Pool: "q"}, {Pool: "p", State: "resting"}} {
		roster := newWorld().Roster
		if roster.Members[0] = damage; roster.Check() == nil {
			t.Errorf("%v was taken", damage)
		}
	}
}
