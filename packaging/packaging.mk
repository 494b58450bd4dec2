# The install and the archive. The Makefile includes this.

DIST := kaiso-$(VERSION)-linux-x86_64
DIST_COMPRESSOR ?= gzip
# The shell expands no ~ within quotes.
install_prefix = $(abspath $(patsubst ~/%,$(HOME)/%,$(PREFIX)))

soak: soak-install
e2e-programs: dist
e2e-programs: DIST_COMPRESSOR := gzip -1

.PHONY: install dist
install: build library .toolchain/stage/.done ## Install the programs and the library under PREFIX, /usr/local by default
	@test $(words $(PREFIX)) = 1 || { echo "PREFIX must be one path, without spaces."; exit 1; }
	python3 -B tools/package.py install build/install
	sed -i 's|^ExecStart=|&$(install_prefix)/bin/|' build/install/lib/systemd/system/*.service
	umask 022 && mkdir -p '$(DESTDIR)$(install_prefix)' && cp -R --remove-destination build/install/. '$(DESTDIR)$(install_prefix)'

dist: build library plugin cpp java .toolchain/stage/.done ## Make an archive of all that, the SDKs and the chart in build/dist/
	rm -rf build/dist
	python3 -B tools/package.py dist build/dist/$(DIST)
	tar -C build/dist --owner=0 --group=0 --sort=name -I '$(DIST_COMPRESSOR)' -cf build/dist/$(DIST).tar.gz $(DIST)
	@rm -r build/dist/$(DIST)

.PHONY: soak-install
soak-install: ## Install from a clone of the last commit, remove the clone, and run a cluster from the install
	work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	git clone --quiet 'file://$(CURDIR)' "$$work/clone"; \
	make -C "$$work/clone" install PREFIX="$$work/prefix" DESTDIR=; \
	rm -rf "$$work/clone"; \
	KAISO_IMAGE_TREE="$$work/prefix" go test -count=1 -run 'TestFilesLookForLibrariesOnlyInTheTree|TestACopyServesWithNothingElse' ./e2e/image
