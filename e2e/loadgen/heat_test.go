package loadgen_test

import "testing"

func TestQuickHeatSuite(t *testing.T) {
	t.Parallel()
	table, _ := loadgen(t, 0, "bench", "heat", "--quick", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "zipf-hits", "after-compaction", "slow-writes", "zipf-files", "hdd-mixed", "nvme-sata-blocks")
}
