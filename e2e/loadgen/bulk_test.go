package loadgen_test

import "testing"

func TestQuickSuiteBulk(t *testing.T) {
	t.Parallel()
	table, rounds := loadgen(t, 0, "bench", "bulk", "--quick", "--verbose", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "\nload ", "\nbeside ")
	requireText(t, rounds, "round 2 of 2, bulk", "MultiGets")
}
