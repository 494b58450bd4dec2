package telemetry_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"kaiso.dev/kaiso/e2e/rig"
)

const (
	rulesFile     = "charts/kaiso/alerts/kaiso.rules.yaml"
	rulesTestFile = "charts/kaiso/alerts/kaiso.rules_test.yaml"
)

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(checkout, path))
	rig.Must(t, err)
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(inCheckout(t, path))
	rig.Must(t, err)
	return text
}

func tool(t *testing.T, path string) string {
	t.Helper()
	path = inCheckout(t, ".toolchain/"+path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make prometheus`", err)
	}
	return path
}

type alert struct {
	Alert, Expr string
	Annotations struct{ Summary, Runbook string }
}

func alerts(t *testing.T) (all []alert) {
	var file struct{ Groups []struct{ Rules []alert } }
	rig.Must(t, yaml.Unmarshal(read(t, rulesFile), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func TestAlerts(t *testing.T) {
	for _, arguments := range [][]string{{"check", "rules", inCheckout(t, rulesFile)}, {"test", "rules", inCheckout(t, rulesTestFile)}} {
		if output, err := exec.CommandContext(t.Context(), tool(t, "promtool/promtool"), arguments...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", arguments[0], err, output)
		}
	}
	runbook, tests := string(read(t, "docs/alerts.md")), string(read(t, rulesTestFile))
	for _, a := range alerts(t) {
		if !strings.Contains(runbook, "\n## "+a.Alert+"\n") || a.Annotations.Runbook != "docs/alerts.md#"+strings.ToLower(a.Alert) {
			t.Errorf("%s has no runbook entry", a.Alert)
		}
		if !strings.Contains(tests, `alertname="`+a.Alert+`"`) {
			t.Errorf("%s has no test", a.Alert)
		}
	}
}

// query is an expression, and the text that shows its labels.
type query struct{ expression, caption string }

var labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)

// queries returns those of the alerts and the dashboards, with Grafana's variables filled in.
func queries(t *testing.T) (all []query) {
	for _, a := range alerts(t) {
		all = append(all, query{a.Expr, a.Annotations.Summary})
	}
	files, err := filepath.Glob(inCheckout(t, "charts/kaiso/dashboards/*.json"))
	if err != nil || len(files) == 0 {
		t.Fatal("there is no dashboard", err)
	}
	fill := strings.NewReplacer("$__rate_interval", "5m", "$namespace", ".*", "$node", "agent-1").Replace
	for _, file := range files {
		var dashboard struct {
			Templating struct {
				List []struct{ Type, Query string }
			}
			Panels []struct {
				Targets []struct{ Expr, LegendFormat string }
			}
		}
		rig.Must(t, json.Unmarshal(read(t, "charts/kaiso/dashboards/"+filepath.Base(file)), &dashboard))
		for _, variable := range dashboard.Templating.List {
			if variable.Type == "query" {
				all = append(all, query{expression: fill(labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)"))})
			}
		}
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				all = append(all, query{fill(target.Expr), target.LegendFormat})
			}
		}
	}
	return all
}

var (
	grouping     = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	selector     = regexp.MustCompile(`\b[a-z_]\w*(?:\{[^}]*\}|\()?`)
	captionLabel = regexp.MustCompile(`(?:\{\{|\$labels\.)(\w+)`)
	operators    = []string{"sum", "max", "count", "or", "and", "unless"}
)

// names returns a query's selectors, and the labels by which it groups or which it shows.
// Whatever word is neither a function nor an operator counts as a metric.
func (q query) names() (selectors, labels []string) {
	for _, found := range slices.Concat(grouping.FindAllStringSubmatch(q.expression, -1), captionLabel.FindAllStringSubmatch(q.caption, -1)) {
		labels = append(labels, strings.Split(found[1], ", ")...)
	}
	return slices.DeleteFunc(selector.FindAllString(grouping.ReplaceAllString(q.expression, ""), -1), func(word string) bool {
		return strings.HasSuffix(word, "(") || slices.Contains(operators, word)
	}), labels
}
