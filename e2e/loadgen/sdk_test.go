package loadgen_test

import "testing"

func TestQuickSuiteSDK(t *testing.T) {
	t.Parallel()
	table, rounds := loadgen(t, 0, "bench", "sdk", "--quick", "--verbose", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "\ncpp ", "\njava ", "asynchronous calls", "blocking threads")
	requireText(t, rounds, "round 2 of 2")
}

func TestYCSBStartsAClusterAndRemovesIt(t *testing.T) {
	t.Parallel()
	report, _ := loadgen(t, 0, "ycsb", "--phases", "load", "--records", "200", "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, report, "Started 3 agents", "200 inserts", "No operation failed")
}

func TestYCSBRefusesBadInput(t *testing.T) {
	t.Parallel()
	for want, arguments := range map[string][]string{
		"choose from load, a": {"--phases", "g"},
		"out of range":        {"--threads", "0"},
		"after --":            {"a"},
	} {
		_, problems := loadgen(t, 2, append([]string{"ycsb"}, arguments...)...)
		requireText(t, problems, want)
	}
}
