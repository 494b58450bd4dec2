package chaos

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
)

// startStalls stops all compactions until writes go to an overflow. From then on it lets each agent's run and stops
// them again, at random.
func startStalls(t *testing.T, c *rig.Cluster, seed uint64) (finish func()) {
	t.Helper()
	for _, agent := range c.Agents {
		rig.Must(t, agent.Faults.StopCompaction())
	}
	rig.Eventually(t, "an overflow to take writes", func() error {
		for _, node := range c.Status().GetNodes() {
			if node.GetStorage().GetOverflow().GetBytes() > 0 {
				return nil
			}
		}
		return errors.New("none has")
	})
	finished := make(chan struct{})
	var running sync.WaitGroup
	for i, agent := range c.Agents {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			wait := func(longest time.Duration) bool {
				select {
				case <-finished:
					return false
				case <-time.After(time.Duration(random.Int64N(int64(longest)))):
					return true
				}
			}
			// An agent may be killed meanwhile, and then obeys as it starts again.
			for wait(8 * time.Second) {
				_ = agent.Faults.Heal()
				wait(time.Second)
				_ = agent.Faults.StopCompaction()
			}
			_ = agent.Faults.Heal()
		})
	}
	finish = sync.OnceFunc(func() {
		close(finished)
		running.Wait()
	})
	t.Cleanup(finish)
	return finish
}
