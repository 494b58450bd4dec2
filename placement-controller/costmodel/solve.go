package costmodel

import "math"

// The solver stops when the mean numbers of callers and threads in each place have settled.
const (
	maxSteps  = 40
	tolerance = 0.001
)

// crowd is the mean number of callers, or of background threads, in each place.
type crowd struct {
	computing, logging, syncing float64
	reading, streaming, writing [MaxTiers]float64
}

// solution is a node's steady state.
type solution struct {
	rate float64 // Operations a second.
	crowd
	stalled bool // Writes wait for compactions.
	log     int
}

// solve is a mean-value analysis. Each place's crowd gives the time that an operation spends there, those
// times give the rate, and by Little's law the rate and the times give the crowds again.
func (m *Model) solve(tr traffic) (s solution) {
	operations := tr.reads + tr.writes
	if operations == 0 {
		return s
	}
	s.log = tr.log
	for range maxSteps {
		times := m.times(&tr, &s.crowd)
		waiting, background := times.computing+times.logging, 0.0
		for t := range m.last + 1 {
			waiting += times.reading[t]
			background += times.streaming[t] + times.writing[t]
		}
		// How many seconds of the load pass in one second.
		byCallers, byThreads := m.Callers/waiting, float64(m.BackgroundThreads)/background
		pace := min(byCallers, byThreads)
		s.rate, s.stalled = pace*operations, pace == byThreads
		if m.move(&s.crowd, &times, pace) < tolerance {
			break
		}
	}
	return s
}

// move sets the crowds from the times, and returns by how much they changed.
func (m *Model) move(c, times *crowd, pace float64) (change float64) {
	set := func(count *float64, seconds, population float64) {
		change += math.Abs(seconds*pace-*count) / population
		*count = seconds * pace
	}
	threads := float64(m.BackgroundThreads)
	set(&c.computing, times.computing, m.Callers)
	set(&c.logging, times.logging, m.Callers)
	c.syncing = min(times.syncing*pace, 1)
	for t := range m.last + 1 {
		set(&c.reading[t], times.reading[t], m.Callers)
		set(&c.streaming[t], times.streaming[t], threads)
		set(&c.writing[t], times.writing[t], threads)
	}
	return change
}

// times returns the seconds that the traffic spends in each place, among the given crowds.
func (m *Model) times(tr *traffic, c *crowd) (times crowd) {
	// One who arrives finds the crowd less its own part of it.
	callers, threads := max(1-1/m.Callers, 0), 1-1/float64(m.BackgroundThreads)
	times.computing = (tr.reads + tr.writes) * m.CallSeconds * max(1, (1+c.computing*callers)/float64(m.Cores))
	for t := range m.last + 1 {
		tier := &m.Tiers[t]
		if tier.CapacityBytes == 0 {
			continue
		}
		each, limit := 1/float64(tier.Devices), math.Inf(1)
		if tier.WriterLimit > 0 {
			limit = float64(tier.WriterLimit)
		}
		reading, streaming, writing, syncing := c.reading[t]*each, c.streaming[t]*each, c.writing[t]*each, 0.0
		if t == tr.log {
			syncing = c.syncing * each
		}
		if tr.fetched[t] > 0 {
			n := 1 + reading*callers + streaming + tier.Contention*(min(writing, limit)+syncing)
			latency, perByte := transfer(&tier.Reads, tier.StreamRead, n)
			times.reading[t] = tr.fetched[t] * n * (latency + max(m.RecordBytes, PageBytes)*perByte)
		}
		if tr.streamed[t] > 0 {
			n := 1 + reading + streaming*threads + tier.Contention*(min(writing*threads, limit)+syncing)
			times.streaming[t] = tr.streamed[t] * streamTime(&tier.Reads, tier.StreamRead, n, n)
		}
		if tr.written[t] > 0 {
			beside := syncing + tier.Contention*(reading+streaming*threads)
			n := 1 + writing*threads
			times.writing[t] = tr.written[t] * streamTime(&tier.Writes, tier.StreamWrite, n+beside, min(n, limit)+beside)
		}
		if t == tr.log && tr.writes > 0 {
			n := 1 + min(writing, limit) + tier.Contention*(reading*callers+streaming)
			times.logging, times.syncing = m.logTimes(tier, n, c.logging*callers)
			calls := tr.writes / max(m.WritesPerCall, 1)
			times.logging, times.syncing = times.logging*calls, times.syncing*calls
		}
	}
	return times
}

// logTimes returns how long a call waits for the log, and its part of the device's time. It waits out
// the sync under way, if there is one, and then shares the next with the calls that came meanwhile.
func (m *Model) logTimes(tier *Tier, inDevice, waiting float64) (wait, sync float64) {
	group := max(1, (1+waiting)/2)
	bytes := group * max(m.WritesPerCall, 1) * m.RecordBytes
	if !tier.ByteAddressable {
		bytes = max(bytes, PageBytes)
	}
	latency, perByte := transfer(&tier.Writes, tier.StreamWrite, inDevice)
	sync = inDevice * (latency + bytes*perByte)
	return sync * (1 + waiting/(1+waiting)), sync / group
}

func (m *Model) describe(s solution) string {
	most, what := s.computing, "the processors"
	consider := func(count float64, work string, tier int) {
		if count > most {
			most, what = count, work+" on "+m.Tiers[tier].Name
		}
	}
	if s.stalled {
		most = 0
		for t := range m.Tiers {
			consider(s.streaming[t]+s.writing[t], "compactions", t)
		}
		return what
	}
	consider(s.logging, "the log", s.log)
	for t := range m.Tiers {
		consider(s.reading[t], "reads", t)
	}
	return what
}
