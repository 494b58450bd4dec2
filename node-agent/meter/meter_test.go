package meter

import (
	"testing"
	"testing/synctest"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestReportsCoverTheSchemeInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		var w Window
		var tally Tally
		storage := &kaisov1.StorageReport{Scheme: &kaisov1.Scheme{Version: 1}}
		// In a second, two calls arrive together, and take a latency and three times that.
		second := func(latency time.Duration) *kaisov1.CallReport {
			tally.Begin(2)
			time.Sleep(latency)
			tally.End(1)
			time.Sleep(2 * latency)
			tally.End(1)
			tally.MoveTo(&m)
			time.Sleep(time.Second - 3*latency)
			return w.Report(&m, storage, time.Now())
		}
		expect := func(got *kaisov1.CallReport, seconds, micros float64) {
			t.Helper()
			if got.GetSeconds() != seconds || got.GetMeanLatencyMicros() != micros || got.GetCallsPerSecond() != 2 {
				t.Errorf("got %v; want %v seconds of %v µs", got, seconds, micros)
			}
		}
		for range 9 {
			second(time.Millisecond)
		}
		expect(second(time.Millisecond), 5, 2000)
		storage.Scheme.Version++
		expect(second(time.Millisecond), 0, 2000) // A new scheme is no pause in the calls.
		if got := w.Report(&m, storage, time.Now().Add(time.Millisecond)); got.GetSeconds() != 0.001 || got.GetCallsPerSecond() < 1.9 {
			t.Errorf("a moment later, it reports %v", got)
		}
		expect(second(5*time.Millisecond), 1, 10_000)
		if got := w.Report(&m, storage, time.Now().Add(span)); got != nil {
			t.Errorf("an idle node reports %v", got)
		}
	})
}
