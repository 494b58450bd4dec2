package loadgen_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestQuickControlSuite(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "results.json")
	table, rounds := loadgen(t, 0, "bench", "control", "--quick", "--verbose", "--json", file, "--fast-dir", memoryFolder(t), "--slow-dir", diskFolder(t))
	requireText(t, table, "best-scheme", "prediction", "<= 0.15", "shift", "the planner's last scheme")
	requireText(t, rounds, "the planner's scheme", "predicted", "shift 3 of 3")

	var report struct {
		Rows []struct{ Value, Min, Max, Ours, Baseline float64 }
	}
	text, _ := os.ReadFile(file)
	if err := json.Unmarshal(text, &report); err != nil || len(report.Rows) != 3 {
		t.Fatalf("got %v from %s", err, text)
	}
	for _, row := range report.Rows {
		if row.Value < row.Min || row.Value > row.Max || row.Ours <= 0 || row.Baseline <= 0 {
			t.Errorf("a row does not add up: %+v", row)
		}
	}
}
