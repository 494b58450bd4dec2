# What the tests of metrics, traces, alerts and dashboards need. The Makefile includes this.

e2e-programs: prometheus
SUITES += telemetry

.PHONY: test-telemetry
test-telemetry: build conformance-drivers prometheus ## Test metrics, traces, alerts and Grafana's queries
	go test -count=1 ./e2e/telemetry

.PHONY: prometheus
prometheus: .toolchain/telemetry/.done .toolchain/promtool/promtool

.toolchain/promtool/promtool: | prerequisites
	@python3 tools/toolchain.py promtool $(@D)
