package loadgen_test

import "testing"

func TestQuickTelemetrySuite(t *testing.T) {
	table, rounds := loadgen(t, 0, "bench", "telemetry", "--quick", "--verbose", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "overhead", ">= 0.95", "the servers exported")
	requireText(t, rounds, "round 2 of 2", "agent-observed")
}
