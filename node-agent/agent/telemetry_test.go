package agent

import (
	"os"
	"testing"
)

func TestBadTelemetrySettingsLeaveTheTiersUntouched(t *testing.T) {
	other, _ := start(t, configOn(t.TempDir()))
	blank := t.TempDir()
	config := configOn(blank)
	for address, complaint := range map[string]string{
		"7490": "not an address", "0.0.0.0:0": "not a loopback address", other.Address(): "another program already listens",
	} {
		config.Metrics.Listen = address
		requireRefusal(t, config, "metrics.listen", complaint)
	}
	t.Setenv("OTEL_SDK_DISABLED", "")
	t.Setenv("OTEL_METRICS_EXPORTER", "prometheus")
	requireRefusal(t, configOn(blank), "OTEL_METRICS_EXPORTER", "use otlp or none")
	if files, _ := os.ReadDir(blank); len(files) > 0 {
		t.Errorf("the tier holds %v", files)
	}
}
