# Everything that the build needs beyond make, Go and Python is fetched into .toolchain/.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.NOTPARALLEL:

BUILD_TOOLS := $(CURDIR)/.toolchain/build
CHECK_TOOLS := $(CURDIR)/.toolchain/check
PMDK := $(CURDIR)/.toolchain/pmdk
STORAGE := node-agent/storage
VERSION := $(shell sed -n 's/^appVersion: *"\?\([^"]*\)"\?/\1/p' charts/kaiso/Chart.yaml)

export CC := $(BUILD_TOOLS)/bin/x86_64-conda-linux-gnu-gcc
export CXX := $(BUILD_TOOLS)/bin/x86_64-conda-linux-gnu-g++
export CGO_ENABLED := 1
export PATH := $(PATH):$(CHECK_TOOLS)/bin
# Findings are cached with their paths, so in a shared cache one checkout would report another's.
export GOLANGCI_LINT_CACHE := $(CURDIR)/build/golangci

CMAKE := $(BUILD_TOOLS)/bin/cmake
CONFIGURE := $(CMAKE) --log-level=WARNING -S $(STORAGE) -G Ninja -DCMAKE_MAKE_PROGRAM=$(BUILD_TOOLS)/bin/ninja \
	-DCMAKE_PREFIX_PATH='$(BUILD_TOOLS);$(PMDK)'
CTEST := $(BUILD_TOOLS)/bin/ctest --parallel "$$(nproc)" --output-on-failure --progress --test-dir
CPP_FILES = $(shell find $(STORAGE) -name '*.cc' -o -name '*.h')
E2E = go test -race -count=1 -p 1 -parallel 4 -timeout 20m ./e2e/...
SUITES := core tiers devices heat stall vlog cluster control overload bulk scale

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: demo
demo: build ## Start a cluster, load real files, kill a node, and show placement and speed
	@bin/kaiso-loadgen demo

.PHONY: build
build: storage ## Build the programs into bin/
	go build -ldflags=-X=kaiso.dev/kaiso/internal/version.release=$(VERSION) -o bin/ ./cli/cmd/... ./node-agent/cmd/... ./placement-controller/cmd/... ./operator/cmd/... ./loadgen/cmd/...

.PHONY: storage
storage: build/storage/build.ninja ## Build the C++ storage library alone
	@$(CMAKE) --build build/storage --target kaiso_storage

.PHONY: test
test: lint-quickly test-storage test-go fuzz test-e2e-beside-tidy ## Run the linters and every test

.PHONY: test-storage
test-storage: build/storage/build.ninja ## Test the C++ storage library
	@$(CMAKE) --build build/storage
	$(CTEST) build/storage

.PHONY: test-go
test-go: storage ## Test the Go packages, with the race detector
	go test -race -parallel 4 $$(go list ./... | grep -v /e2e)

.PHONY: test-e2e e2e-programs
test-e2e: e2e-programs ## Test real processes on loopback
	$(E2E)

e2e-programs: build faults peers .toolchain/check/.done

# Those tests mostly wait, so clang-tidy gets the time that they leave.
.PHONY: test-e2e-beside-tidy
test-e2e-beside-tidy: e2e-programs
	@nice -n 19 $(MAKE) tidy >build/tidy.log 2>&1 & tidy=$$!; \
	$(E2E) && status=0 || status=$$?; \
	wait $$tidy || { cat build/tidy.log; exit 1; }; \
	exit $$status

.PHONY: fuzz soak-fuzz
fuzz: FUZZ_INPUTS := 10000
soak-fuzz: FUZZ_INPUTS := 2000000
fuzz: ## Fuzz each Go parser briefly
# `go test -fuzz` would compile every dependency again, with coverage. This instruments the one package.
fuzz soak-fuzz: storage
	@for package in $$(grep -rl --include='*_test.go' '^func Fuzz' cli internal node-agent | xargs dirname | sort -u); do \
		go test -c -gcflags=-d=libfuzzer -o build/fuzz/test ./$$package; \
		for name in $$(build/fuzz/test -test.list '^Fuzz'); do \
			echo "$$package: $$name"; \
			env -C $$package $(CURDIR)/build/fuzz/test -test.run '^$$' -test.fuzz "^$$name$$" -test.fuzztime $(FUZZ_INPUTS)x \
				-test.fuzzminimizetime 50x -test.fuzzcachedir $(CURDIR)/build/fuzz/corpus/$$package; \
		done; \
	done

.PHONY: faults
faults: build/storage/build.ninja
	@$(CMAKE) --build build/storage --target kaiso_faults

.PHONY: peers
peers: .toolchain/peers/bin/etcd ## Fetch Kvrocks and build etcd, for the benchmark suite cluster

.PHONY: lint lint-quickly tidy
lint: lint-quickly tidy ## Run every linter
lint-quickly: lint-proto lint-go lint-cpp lint-python ## Run every linter but clang-tidy
tidy: tidy-storage

.PHONY: lint-proto
lint-proto: .toolchain/build/.done .toolchain/check/.done
	cd proto && $(CHECK_TOOLS)/bin/buf lint && $(CHECK_TOOLS)/bin/buf format --diff --exit-code
	cd proto && $(CHECK_TOOLS)/bin/buf breaking --against released.binpb
	rm -rf build/_generated && cd proto && $(CHECK_TOOLS)/bin/buf generate --output ../build/_generated
	diff -r -x '*.proto' build/_generated/kaiso proto/kaiso || { echo "Generated code is stale: run make generate."; exit 1; }

.PHONY: lint-go
lint-go: storage .toolchain/check/.done
	go mod tidy -diff
	$(CHECK_TOOLS)/bin/golangci-lint run

.PHONY: lint-cpp
lint-cpp: .toolchain/check/.done
	@$(CHECK_TOOLS)/bin/clang-format --dry-run --Werror $(CPP_FILES)

# In a folder of its own, since clang cannot read GCC's precompiled headers.
.PHONY: tidy-storage
tidy-storage: .toolchain/build/.done .toolchain/pmdk/.done .toolchain/check/.done
	@$(CONFIGURE) -B build/tidy -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DKAISO_CLANG_TIDY=$(CHECK_TOOLS)/bin/clang-tidy
	@$(CMAKE) --build build/tidy --target tidy --parallel "$$(nproc)"

.PHONY: lint-python
lint-python: .toolchain/check/.done
	$(CHECK_TOOLS)/bin/ruff check --no-cache --line-length 120 tools
	$(CHECK_TOOLS)/bin/mypy --strict --cache-dir build/mypy tools

.PHONY: format
format: .toolchain/check/.done ## Format all code
	$(CHECK_TOOLS)/bin/clang-format -i $(CPP_FILES)
	$(CHECK_TOOLS)/bin/golangci-lint fmt
	cd proto && $(CHECK_TOOLS)/bin/buf format --write

.PHONY: generate
generate: .toolchain/build/.done .toolchain/check/.done ## Generate Go code from proto/
	cd proto && $(CHECK_TOOLS)/bin/buf generate

.PHONY: freeze
freeze: build lint-proto test-library ## Record the API and a data set named SET, which every later version must accept
	@test -n "$(SET)" || { echo "Name the data set, as in: make freeze SET=2"; exit 1; }
	KAISO_KEEP_SET='$(SET)' go test -count=1 ./e2e ./e2e/released -run 'TestDataOfThisVersionOpensWhole|TestNoReleasedNameIsGone'
	KAISO_KEEP_SET='$(SET)' build/library/library_test --gtest_filter=Stored.DataOfThisVersionOpensWhole
	cd proto && $(CHECK_TOOLS)/bin/buf build --exclude-source-info --output released.binpb

.PHONY: bench
bench: build peers ## Run the benchmark suites, and put their figures in docs/benchmarks.md
	@mkdir -p build/bench
	for suite in $(SUITES); do bin/kaiso-loadgen bench $$suite $(BENCH_FLAGS) --json build/bench/$$suite.json; done
	python3 -B tools/figures.py $(SUITES:%=build/bench/%.json)

.PHONY: soak
soak: soak-cluster soak-fuzz soak-seeds soak-address soak-thread soak-histories ## Run the fault tests with many seeds, and the C++ tests under the sanitizers

.PHONY: soak-cluster
soak-cluster: build faults
	KAISO_SOAK=1 go test -count=1 -timeout 2h ./e2e/chaos

.PHONY: soak-seeds
soak-seeds: build/storage/build.ninja
	@$(CMAKE) --build build/storage
	KAISO_SOAK=1 $(CTEST) build/storage

.PHONY: soak-address soak-thread
soak-address: SANITIZERS := address,undefined
soak-thread: SANITIZERS := thread
# RocksDB is not instrumented, so TSan cannot see the atomics that order its own memory accesses.
soak-thread: export TSAN_OPTIONS := ignore_noninstrumented_modules=1
soak-address soak-thread: .toolchain/build/.done .toolchain/pmdk/.done
	@$(CONFIGURE) -B build/$@ -DKAISO_SANITIZE=$(SANITIZERS)
	@$(CMAKE) --build build/$@
	$(CTEST) build/$@

# An agent looks for its library in ../build/lib. A report goes to a file, since the tests kill agents on purpose.
.PHONY: soak-histories
soak-histories: TREE := $(CURDIR)/build/soak-histories
soak-histories: REPORTS = log_path=$(TREE)/report
soak-histories: build faults
	@$(CONFIGURE) -B build/soak-address -DKAISO_SANITIZE=address,undefined
	@$(CMAKE) --build build/soak-address --target kaiso_storage
	rm -rf $(TREE) && install -D -t $(TREE)/build/lib build/soak-address/libkaiso_storage.so && cp -r bin $(TREE)
	go build -ldflags=-extldflags=-fsanitize=address,undefined -o $(TREE)/bin/ ./node-agent/cmd/kaiso-agent
	KAISO_BIN=$(TREE)/bin ASAN_OPTIONS=$(REPORTS):verify_asan_link_order=0:use_sigaltstack=0 UBSAN_OPTIONS=$(REPORTS) \
		go test -count=1 -timeout 1h ./e2e/chaos -run TestSeededFaultsKeepHistoriesLinearizable
	@! cat $(TREE)/report.* 2>/dev/null

-include cli/backup/backup.mk client-libs/cpp/sdk.mk client-libs/java/sdk.mk e2e/telemetry/telemetry.mk placement-controller/dashboard/dashboard.mk
-include tools/image.mk e2e/kube/kube.mk operator/operator.mk library/library.mk packaging/packaging.mk

.PHONY: clean
clean: ## Remove what was built, and keep the toolchain
	rm -rf bin build

.PHONY: prerequisites
prerequisites:
	@command -v go >/dev/null || { echo "Go is missing: install Go 1.26 or later, then run make again."; exit 1; }
	@command -v python3 >/dev/null || { echo "Python is missing: install Python 3.9 or later, then run make again."; exit 1; }

.toolchain/%/.done: tools/%-packages.txt | prerequisites
	@python3 tools/toolchain.py conda $< $(@D)
	@touch $@

.toolchain/peers/bin/etcd: .toolchain/peers/.done go.mod
	go build -o $@ go.etcd.io/etcd/server/v3
	@touch $@

.toolchain/pmdk/.done: | prerequisites
	@python3 tools/toolchain.py pmdk $(@D)
	@touch $@

build/storage/build.ninja: .toolchain/build/.done .toolchain/pmdk/.done
	@$(CONFIGURE) -B build/storage -DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$(CURDIR)/build/lib
	@touch $@
