# The chart, and the tests on Kubernetes. The Makefile includes this.

CHART_SCHEMA := go run ./tools/chartschema charts/kaiso/crds/kaiso.dev_kaisoclusters.yaml
# The real definitions of what the chart can make for other operators.
CERT_MANAGER := github.com/cert-manager/cert-manager@v1.21.3
PROMETHEUS_OPERATOR := github.com/prometheus-operator/prometheus-operator@v0.92.1
module-folder = $$(cd / && go mod download $1 && go list -m -f '{{.Dir}}' $1)

e2e-programs: k8s-programs
lint-quickly: lint-chart

.PHONY: test-k8s k8s-programs
test-k8s: k8s-programs ## Test the image's files, the chart and the operator: the part of test-e2e that is for Kubernetes
	go test -race -count=1 -p 1 -timeout 20m ./e2e/image ./e2e/kube ./e2e/chart ./e2e/k8s

k8s-programs: image-tree build/kube/names.so .toolchain/kube/.done .toolchain/crds/.done

.PHONY: generate-chart lint-chart
generate-chart: ## Generate the chart's values schema from tools/chartschema and the KaisoCluster's
	schema=$$($(CHART_SCHEMA)) && echo "$$schema" >charts/kaiso/values.schema.json

lint-chart:
	$(CHART_SCHEMA) | diff - charts/kaiso/values.schema.json || { echo "The values schema is stale: run make generate-chart."; exit 1; }

build/kube/names.so: e2e/kube/names/names.c .toolchain/build/.done
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra -Werror -shared -fPIC -o $@ $< -ldl

.toolchain/crds/.done: e2e/kube/kube.mk | prerequisites
	@mkdir -p $(@D)
	install -m 644 -t $(@D) "$(call module-folder,$(CERT_MANAGER))"/deploy/crds/cert-manager.io_{certificates,issuers}.yaml
	install -m 644 -t $(@D) "$(call module-folder,$(PROMETHEUS_OPERATOR))"/example/prometheus-operator-crd/*_{servicemonitors,prometheusrules}.yaml
	@touch $@
