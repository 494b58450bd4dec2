package scheduling

import (
	"maps"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var busyRate = float64(busyCallsPerCore * runtime.GOMAXPROCS(0))

// TestMain leaves the runtime threads to spare, since one that is born during a change may miss it.
func TestMain(m *testing.M) {
	const spares = 16
	var locked, done sync.WaitGroup
	locked.Add(spares)
	for range spares {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
	m.Run()
}

func expectPolicies(t *testing.T, policies ...uint32) {
	t.Helper()
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		t.Fatal(err)
	}
	got, want := map[uint32]bool{}, map[uint32]bool{}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if attributes, err := unix.SchedGetAttr(id, 0); err == nil {
			got[attributes.Policy] = true
		}
	}
	for _, policy := range policies {
		want[policy] = true
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the threads' policies are %v, not %v", got, want)
	}
}

// spareThread returns a thread that has these attributes, and ends with the test.
func spareThread(t *testing.T, attributes unix.SchedAttr) int {
	t.Helper()
	started := make(chan int)
	go func() {
		runtime.LockOSThread()
		started <- unix.Gettid()
		<-t.Context().Done()
	}()
	id := <-started
	if id == os.Getpid() { // The main thread never ends.
		return spareThread(t, attributes)
	}
	t.Cleanup(func() {
		for unix.Tgkill(os.Getpid(), id, 0) == nil {
			time.Sleep(time.Millisecond)
		}
	})
	if err := unix.SchedSetAttr(id, &attributes, 0); err != nil {
		t.Fatal(err)
	}
	return id
}

func TestEveryThreadFollowsTheRate(t *testing.T) {
	policy := New()
	for range 2 {
		policy.Follow(busyRate-1, false)
		expectPolicies(t, unix.SCHED_NORMAL)
		policy.Follow(busyRate, false)
		expectPolicies(t, unix.SCHED_BATCH)
	}
	policy.Follow(0, false)
	expectPolicies(t, unix.SCHED_NORMAL)
}

func TestSheddingEndsTheBatchPolicy(t *testing.T) {
	policy := New()
	policy.Follow(busyRate, false)
	policy.Follow(3*busyRate, true)
	expectPolicies(t, unix.SCHED_NORMAL)
}

func TestThePolicyThatAProcessWasStartedWithStays(t *testing.T) {
	moveThreads(unix.SCHED_NORMAL, unix.SCHED_BATCH)
	defer moveThreads(unix.SCHED_BATCH, unix.SCHED_NORMAL)
	policy := New()
	policy.Follow(busyRate, false)
	policy.Follow(0, false)
	expectPolicies(t, unix.SCHED_BATCH)
}

func TestAThreadKeepsItsNicenessAndAnyOtherPolicy(t *testing.T) {
	nice, idle := spareThread(t, unix.SchedAttr{Nice: 19}), spareThread(t, unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19})
	policy := New()
	for _, rate := range []float64{busyRate, 0} {
		policy.Follow(rate, false)
		if got, err := unix.SchedGetAttr(nice, 0); err != nil || got.Nice != 19 || (got.Policy == unix.SCHED_BATCH) != (rate > 0) {
			t.Errorf("at %v calls a second, the nice thread has %+v, %v", rate, got, err)
		}
		if got, err := unix.SchedGetAttr(idle, 0); err != nil || got.Policy != unix.SCHED_IDLE {
			t.Errorf("at %v calls a second, the idle thread has %+v, %v", rate, got, err)
		}
	}
}
