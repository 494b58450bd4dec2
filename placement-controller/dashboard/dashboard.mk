# The dashboard's scripts, which kaiso-controller embeds. The Makefile includes this.

DASHBOARD := placement-controller/dashboard
NPM := PATH="$(CURDIR)/.toolchain/node/bin:$$PATH" npm --prefix $(DASHBOARD)/web --loglevel=error
DASHBOARD_PACKAGES := $(DASHBOARD)/web/node_modules/.package-lock.json

build test-go: dashboard
lint-quickly: lint-dashboard
format: format-dashboard

.PHONY: dashboard lint-dashboard format-dashboard
dashboard: $(DASHBOARD)/static/app.js ## Bundle the dashboard's scripts and styles

lint-dashboard: $(DASHBOARD_PACKAGES)
	$(NPM) run lint

format-dashboard: $(DASHBOARD_PACKAGES)
	$(NPM) run format

# Folders count too, so that a file's removal is a change.
$(DASHBOARD)/static/app.js: $(DASHBOARD_PACKAGES) $(shell find $(DASHBOARD)/web/src)
	$(NPM) run build
	cd $(DASHBOARD)/web/node_modules && tail -n +1 preact/LICENSE uplot/LICENSE >../../static/licenses.txt

$(DASHBOARD_PACKAGES): $(DASHBOARD)/web/package.json $(DASHBOARD)/web/package-lock.json .toolchain/node/.done
	$(NPM) ci
	@touch $@

export PATH := $(PATH):$(CURDIR)/.toolchain/chromium/bin

.PHONY: browser
e2e-programs: browser
browser:
	@test -n "$${KAISO_CHROMIUM:-}" || command -v chromium >/dev/null || python3 tools/toolchain.py chromium .toolchain/chromium
