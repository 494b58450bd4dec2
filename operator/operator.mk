# The operator's generated files and its OLM bundle. The Makefile includes this.

OPERATOR_TOOLS := build/operator-tools
BUNDLE_IMAGE ?= kaiso:$(VERSION)
# It writes the copy functions, the definitions and the roles into three folders.
controller-gen = $(OPERATOR_TOOLS)/controller-gen paths=./operator/api/... object crd output:object:dir=$1 output:crd:dir=$2 && \
	$(OPERATOR_TOOLS)/controller-gen paths=./operator/internal/controller rbac:roleName=kaiso-operator output:rbac:dir=$3

lint-quickly: lint-operator

.PHONY: operator-tools
operator-tools: | prerequisites
	go build -C operator/hack -o $(CURDIR)/$(OPERATOR_TOOLS)/ ./bundle sigs.k8s.io/controller-tools/cmd/controller-gen

.PHONY: manifests
manifests: operator-tools ## Generate the resource definitions, the operator's roles and the values schema from operator/
	$(call controller-gen,operator/api/v1alpha1,charts/kaiso/crds,charts/kaiso/files)
	$(MAKE) generate-chart

.PHONY: bundle
bundle: operator-tools ## Make and validate the OLM bundle in build/bundle/, for the image BUNDLE_IMAGE
	rm -rf build/bundle && $(OPERATOR_TOOLS)/bundle . $(BUNDLE_IMAGE) build/bundle

.PHONY: lint-operator
lint-operator: MADE := build/_manifests
lint-operator: bundle
	cd operator/hack && go mod tidy -diff && test -z "$$(gofmt -l .)"
	rm -rf $(MADE) && $(call controller-gen,$(MADE),$(MADE)/crds,$(MADE))
	diff -r $(MADE)/crds charts/kaiso/crds && diff $(MADE)/role.yaml charts/kaiso/files && diff $(MADE)/zz_*.go operator/api/v1alpha1 || \
		{ echo "The operator's generated files are stale: run make manifests."; exit 1; }
