package loadgen_test

import "testing"

func TestQuickStallSuite(t *testing.T) {
	t.Parallel()
	table, _ := loadgen(t, 0, "bench", "stall", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "\nburst ", "\np99 ", "\nfloor ", "\nscans ")
}

func TestQuickVlogSuite(t *testing.T) {
	t.Parallel()
	table, _ := loadgen(t, 0, "bench", "vlog", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "\nycsb-a ", "\nycsb-c ", "\nycsb-e ", "\nslow-writes ", "\ncombining ")
}

func TestQuickScaleSuite(t *testing.T) {
	t.Parallel()
	table, _ := loadgen(t, 0, "bench", "scale", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "speed-up", "tenfold", "\nterabyte ", "\nmemory ", "the files of the fast tier reached", "restart")
}
