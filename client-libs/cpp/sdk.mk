# The C++ SDK, and the conformance cases that all SDKs run. The Makefile includes this.

SDK_TOOLS := $(CURDIR)/.toolchain/sdk
CPP_SDK := client-libs/cpp
CPP_SDK_FILES = $(shell find $(CPP_SDK) -name '*.cc' -o -name '*.h')
PREFIX ?= /usr/local

test: test-cpp
e2e-programs: conformance-drivers cpp-programs
bench: cpp-programs
lint-quickly: lint-cpp-sdk
tidy: tidy-cpp-sdk
format: format-cpp-sdk
conformance-drivers: cpp-programs go-driver

.PHONY: cpp
cpp: build/cpp/build.ninja ## Build the C++ SDK
	@$(CMAKE) --build build/cpp --target kaiso

.PHONY: install-cpp
install-cpp: cpp ## Install the C++ SDK under PREFIX, /usr/local by default
	@$(CMAKE) --install build/cpp --prefix '$(PREFIX)'

.PHONY: test-cpp
test-cpp: build/cpp/build.ninja ## Test the parts of the C++ SDK that need no cluster
	@$(CMAKE) --build build/cpp --target sdk_test
	build/cpp/sdk_test --gtest_brief=1

.PHONY: test-conformance
test-conformance: build conformance-drivers ## Run the conformance cases on every SDK
	go test -count=1 ./e2e/conformance

.PHONY: conformance-drivers cpp-programs go-driver
cpp-programs: build/cpp/build.ninja
	@$(CMAKE) --build build/cpp --target cpp-driver kaiso-sdk-load

go-driver:
	go build -o build/conformance/go-driver ./e2e/conformance/godriver

.PHONY: lint-cpp-sdk
lint-cpp-sdk: .toolchain/check/.done
	@$(CHECK_TOOLS)/bin/clang-format --dry-run --Werror $(CPP_SDK_FILES)

.PHONY: tidy-cpp-sdk
tidy-cpp-sdk: build/cpp/build.ninja .toolchain/check/.done
	@$(CMAKE) --build build/cpp --target tidy --parallel "$$(nproc)"

.PHONY: format-cpp-sdk
format-cpp-sdk: .toolchain/check/.done
	$(CHECK_TOOLS)/bin/clang-format -i $(CPP_SDK_FILES)

build/cpp/build.ninja: .toolchain/build/.done .toolchain/sdk/.done
	@$(CMAKE) --log-level=WARNING -S $(CPP_SDK) -B build/cpp -G Ninja -DCMAKE_MAKE_PROGRAM=$(BUILD_TOOLS)/bin/ninja \
		-DCMAKE_PREFIX_PATH='$(SDK_TOOLS);$(BUILD_TOOLS)' -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG' -DKAISO_DEVELOP=ON \
		-DKAISO_CLANG_TIDY=$(CHECK_TOOLS)/bin/clang-tidy -DKAISO_DRIVER_FOLDER=$(CURDIR)/build/conformance
	@touch $@
