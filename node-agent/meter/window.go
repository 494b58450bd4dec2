package meter

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// span is how far back a report looks, if the scheme has been in force for that long.
const span = 5 * time.Second

// Window turns a meter's totals into reports of the last seconds. One caller at a time.
type Window struct {
	// readings are all under one scheme, oldest first.
	readings   []reading
	version    uint64
	lastCallAt time.Time
}

type reading struct {
	at              time.Time
	calls, migrated uint64
	spent           time.Duration
}

// Report is nil if there has been no call for a while.
func (w *Window) Report(m *Meter, storage *kaisov1.StorageReport, now time.Time) *kaisov1.CallReport {
	last := reading{at: now, migrated: storage.GetMigratedBytes()}
	last.calls, last.spent = m.Totals()
	if len(w.readings) > 0 && last.calls > w.readings[len(w.readings)-1].calls {
		w.lastCallAt = now
	}
	if version := storage.GetScheme().GetVersion(); version != w.version {
		w.readings, w.version = nil, version
	}
	w.readings = append(w.readings, last)
	for len(w.readings) > 1 && now.Sub(w.readings[1].at) >= span {
		w.readings = w.readings[1:]
	}
	if now.Sub(w.lastCallAt) >= span {
		return nil
	}
	first := w.readings[0]
	report := &kaisov1.CallReport{Until: timestamppb.New(now), Seconds: now.Sub(first.at).Seconds()}
	if calls := float64(last.calls - first.calls); calls > 0 && report.Seconds > 0 {
		report.CallsPerSecond = calls / report.Seconds
		report.MeanLatencyMicros = float64(last.spent-first.spent) / float64(time.Microsecond) / calls
		report.MigratedBytesPerSecond = float64(max(last.migrated, first.migrated)-first.migrated) / report.Seconds
	}
	return report
}
