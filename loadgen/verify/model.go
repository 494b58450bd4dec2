package verify

import "github.com/anishathalye/porcupine"

// keysPerGroup is few, so that calls collide.
const keysPerGroup = 3

// value is what a key holds. Its bytes follow from it: see encode.
type value struct {
	form   form
	number int64
}

type form uint8

const (
	absent  form = iota
	counter      // The number in decimal.
	padded       // The number, and bytes that make it no counter.
	garbled      // Bytes that no client wrote.
)

type action uint8

const (
	put action = iota
	remove
	increment
)

type condition uint8

const (
	always condition = iota
	ifAbsent
	ifPresent
	ifVersion
)

// step is one write of one key.
type step struct {
	action    action
	key       int
	value     value // What a put stores. An increment adds its number.
	condition condition
	// version is one that an answer gave for this key before the call began.
	version uint64
}

// write is a call that applies all of its steps or none.
type write struct {
	steps []step
	batch bool

	outcome outcome
	// results has one for each step of an applied write.
	results []sighting
	// refusedAt is the step that made a write fail, and currentVersion what its condition met.
	refusedAt      int
	currentVersion uint64
}

type outcome uint8

const (
	applied outcome = iota
	conditionFailed
	notCounter
	// open is the outcome of a write that may take effect at any time after its call, or never.
	open
)

// read is a Get of one key, or a scan page of all keys of a group.
type read []sighting

// sighting is what an answer says of a key. An absent key's version is 0.
type sighting struct {
	key     int
	value   value
	version uint64
}

// cell is the model of a key.
type cell struct {
	value value
	// version outlives a delete, since the next one must be greater.
	version uint64
	// unseen is set after an open write, until an answer gives its version. Till then, version is the least that it can be.
	unseen bool
}

// group is the model's state. Groups are independent, so each one's history is checked alone.
type group [keysPerGroup]cell

// An operation's Input is a read or a write, with its answer.
var model = porcupine.Model{
	Init: func() any { return group{} },
	Step: func(state, input, _ any) (bool, any) {
		g := state.(group)
		var legal bool
		switch call := input.(type) {
		case read:
			legal = g.read(call)
		case write:
			legal = g.write(call)
		}
		return legal, g
	},
	DescribeOperation: describeOperation,
	DescribeState:     describeState,
}

func (g *group) read(r read) bool {
	for _, seen := range r {
		if c := &g[seen.key]; c.value != seen.value || !c.showsVersion(seen.version) {
			return false
		}
	}
	return true
}

// showsVersion tells whether the cell can be at a version, and settles it there.
func (c *cell) showsVersion(version uint64) bool {
	if c.value.form == absent {
		return version == 0
	}
	if c.unseen && version >= c.version {
		c.version, c.unseen = version, false
	}
	return version == c.version
}

func (g *group) write(w write) bool {
	after := *g
	for i, s := range w.steps {
		c := &after[s.key]
		if refusal := c.apply(s); refusal != applied {
			if w.outcome != refusal || w.refusedAt != i {
				return w.outcome == open
			}
			if *c == g[s.key] {
				c = &g[s.key] // No earlier step changed it, so the answer tells of the stored key.
			}
			return refusal == notCounter || c.showsVersion(w.currentVersion)
		}
		if w.outcome == applied {
			result := w.results[i]
			if !c.showsVersion(result.version) || s.action == increment && result.value != c.value {
				return false
			}
		}
	}
	*g = after
	return w.outcome == applied || w.outcome == open
}

func (c *cell) apply(s step) outcome {
	if !c.meets(s) {
		return conditionFailed
	}
	switch s.action {
	case remove:
		c.value = value{}
		return applied
	case increment:
		if c.value.form == padded {
			return notCounter
		}
		c.value = value{counter, c.value.number + s.value.number}
	case put:
		c.value = s.value
	}
	c.version, c.unseen = c.version+1, true
	return applied
}

func (c *cell) meets(s step) bool {
	present := c.value.form != absent
	switch s.condition {
	case ifAbsent:
		return !present
	case ifPresent:
		return present
	case ifVersion:
		// The step's version was seen before its call, so it is not an unseen one.
		return present && !c.unseen && c.version == s.version
	default:
		return true
	}
}
