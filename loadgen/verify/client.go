package verify

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// Half of the calls go to a few hot groups, where they collide. In the others,
	// a write stands long enough for a fault to lose it.
	hotGroups = 4
	// LiveGroups is how many groups are in use at a time.
	LiveGroups = 64
	// callsPerGeneration is when fresh groups take over, since the cost of a check grows faster than its history.
	callsPerGeneration = 100 * LiveGroups
	// numberSpacing keeps increments from turning one put's number into another's.
	numberSpacing = 1_000_000
	maxBatchSteps = 4
)

// client makes one call at a time.
type client struct {
	run    *Run
	id     int
	store  Store
	random *rand.Rand
}

func (c *client) work(ctx context.Context) {
	for {
		var pause time.Duration
		if rate := c.run.options.CallsPerSecond; rate > 0 {
			pause = time.Duration(2 * c.random.Float64() * float64(time.Second) * float64(len(c.run.options.Stores)) / float64(rate))
		}
		select {
		case <-c.run.stopping.Done():
			return
		case <-time.After(pause):
		}
		serial := c.run.serial.Add(1)
		if serial > MaxCalls {
			c.run.stop(nil)
			return
		}
		if err := c.call(ctx, serial); err != nil && !passing(err) {
			c.run.stop(err)
		}
	}
}

func (c *client) call(ctx context.Context, serial int64) error {
	group := c.random.IntN(LiveGroups)
	if c.random.IntN(2) == 0 {
		group -= group % (LiveGroups / hotGroups)
	}
	to := caller{c.run.layout, c.store, int(serial/callsPerGeneration)*LiveGroups + group}

	var w write
	switch roll := c.random.IntN(100); {
	case roll < 25:
		return c.run.history.record(c.id, to.group, func() (any, error) { return to.get(ctx, c.random.IntN(to.keysInGroup())) })
	case roll < 45:
		return c.run.history.record(c.id, to.group, func() (any, error) { return to.readGroup(ctx) })
	case roll < 80:
		w.steps = []step{c.step(to.group, serial*maxBatchSteps)}
	default:
		w.batch = true
		for i := range 2 + c.random.Int64N(maxBatchSteps-1) {
			w.steps = append(w.steps, c.step(to.group, serial*maxBatchSteps+i))
		}
	}
	return c.run.history.record(c.id, to.group, func() (any, error) { return to.write(ctx, w) })
}

// step makes a write whose value no other has. A group's first key is mostly a counter.
func (c *client) step(group int, unique int64) step {
	s := step{key: c.random.IntN(c.run.layout.keysInGroup())}
	switch roll := c.random.IntN(100); {
	case roll < 15:
		s.action = remove
	case roll < 40:
		s.action, s.key, s.value = increment, 0, value{counter, 1 + c.random.Int64N(9)}
	case s.key == 0 && roll < 90:
		s.value = value{counter, unique * numberSpacing}
	default:
		s.value = value{padded, unique * numberSpacing}
	}
	switch roll := c.random.IntN(100); {
	case roll < 8:
		s.condition = ifAbsent
	case roll < 16:
		s.condition = ifPresent
	case roll < 36:
		if s.version = c.run.history.versionSeen(group, s.key); s.version != 0 {
			s.condition = ifVersion
		}
	}
	return s
}
