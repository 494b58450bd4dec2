package meter

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// span is how far back a report looks, if the scheme has been in force for that long.
	span = 5 * time.Second
	// leastSpan is the shortest time that gives a rate. Until a scheme is that old, rates reach back before it.
	leastSpan = time.Second / 2
)

// Window turns a meter's totals into reports of the last seconds. One caller at a time.
type Window struct {
	readings   []reading // Oldest first.
	lastCallAt time.Time
}

type reading struct {
	at              time.Time
	version         uint64 // The scheme's.
	calls, migrated uint64
	spent           time.Duration
}

// Report is nil if there has been no call for a while.
func (w *Window) Report(m *Meter, storage *kaisov1.StorageReport, now time.Time) *kaisov1.CallReport {
	last := reading{at: now, version: storage.GetScheme().GetVersion(), migrated: storage.GetMigratedBytes()}
	last.calls, last.spent = m.Totals()
	if len(w.readings) > 0 && last.calls > w.readings[len(w.readings)-1].calls {
		w.lastCallAt = now
	}
	w.readings = append(w.readings, last)
	for len(w.readings) > 1 && now.Sub(w.readings[1].at) >= span {
		w.readings = w.readings[1:]
	}
	if now.Sub(w.lastCallAt) >= span {
		return nil
	}
	first := last
	for i := len(w.readings) - 1; i >= 0 && w.readings[i].version == last.version; i-- {
		first = w.readings[i]
	}
	report := &kaisov1.CallReport{Until: timestamppb.New(now), Seconds: now.Sub(first.at).Seconds()}
	if now.Sub(first.at) < leastSpan {
		first = w.readings[0]
	}
	if calls, seconds := float64(last.calls-first.calls), now.Sub(first.at).Seconds(); calls > 0 && seconds > 0 {
		report.CallsPerSecond = calls / seconds
		report.MeanLatencyMicros = float64(last.spent-first.spent) / float64(time.Microsecond) / calls
		report.MigratedBytesPerSecond = float64(max(last.migrated, first.migrated)-first.migrated) / seconds
	}
	return report
}
