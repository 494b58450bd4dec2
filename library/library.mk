# The tiers as a library for other programs. The Makefile includes this.

LIBRARY_TOOLS := $(CURDIR)/.toolchain/library
DEBIAN_ROCKSDB := $(CURDIR)/.toolchain/debian-rocksdb
LIBRARY_FILES = $(shell find library -name '*.cc' -o -name '*.h')
CONFIGURE_LIBRARY := $(CMAKE) --log-level=WARNING -S library -G Ninja -DCMAKE_MAKE_PROGRAM=$(BUILD_TOOLS)/bin/ninja

build: rocksdb-tool
test: test-library
e2e-programs bench: library-loads
SUITES += library
lint-quickly: lint-library
tidy: tidy-library
format: format-library

.PHONY: library rocksdb-tool plugin library-loads test-library lint-library tidy-library format-library
library: storage build/library/build.ninja ## Build the library for RocksDB and LevelDB programs into build/lib/
	@$(CMAKE) --build build/library --target kaiso_tiers kaiso_leveldb

rocksdb-tool: storage build/library/build.ninja
	@$(CMAKE) --build build/library --target kaiso-rocksdb
	@install -D --compare -t bin build/library/kaiso-rocksdb

plugin: build/plugin/build.ninja ## Build the library for Debian's RocksDB into build/plugin/
	@$(CMAKE) --build build/plugin

library-loads: plugin library
	@$(CMAKE) --build build/library --target kaiso-leveldb-load

test-library: storage build/library/build.ninja ## Test the library for RocksDB and LevelDB programs
	@$(CMAKE) --build build/library
	build/library/library_test --gtest_brief=1

lint-library: .toolchain/check/.done
	@$(CHECK_TOOLS)/bin/clang-format --dry-run --Werror $(LIBRARY_FILES)

tidy-library: build/library/build.ninja .toolchain/check/.done
	@$(CMAKE) --build build/library --target tidy --parallel "$$(nproc)"

format-library: .toolchain/check/.done
	$(CHECK_TOOLS)/bin/clang-format -i $(LIBRARY_FILES)

build/library/build.ninja: .toolchain/build/.done .toolchain/pmdk/.done .toolchain/library/.done
	@$(CONFIGURE_LIBRARY) -B $(@D) -DCMAKE_PREFIX_PATH='$(BUILD_TOOLS);$(PMDK);$(LIBRARY_TOOLS)' \
		-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$(CURDIR)/build/lib -DKAISO_STORAGE_LIBRARY=$(CURDIR)/build/lib/libkaiso_storage.so \
		-DKAISO_CLANG_TIDY=$(CHECK_TOOLS)/bin/clang-tidy
	@touch $@

build/plugin/build.ninja: .toolchain/build/.done .toolchain/pmdk/.done .toolchain/library/.done .toolchain/debian-rocksdb/.done
	@$(CONFIGURE_LIBRARY) -B $(@D) -DCMAKE_PREFIX_PATH='$(DEBIAN_ROCKSDB);$(BUILD_TOOLS);$(PMDK);$(LIBRARY_TOOLS)' -DCMAKE_CXX_FLAGS=-Werror
	@touch $@

.toolchain/debian-rocksdb/.done: | prerequisites
	@python3 tools/toolchain.py rocksdb $(@D)
	@touch $@
