package loadgen_test

import "testing"

func TestQuickLibrarySuite(t *testing.T) {
	t.Parallel()
	table, _ := loadgen(t, 0, "bench", "library", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "\nrocksdb ", "\nleveldb ")
}
