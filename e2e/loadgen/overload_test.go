package loadgen_test

import "testing"

func TestQuickOverloadSuite(t *testing.T) {
	table, rounds := loadgen(t, 0, "bench", "overload", "--quick", "--verbose", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "goodput", "neighbour", "tls", "<= 3", "with a deadline of 250ms")
	requireText(t, rounds, "overload of round 2 of 2", "round 2 of 2, beside the flood", "agent-tls")
}
