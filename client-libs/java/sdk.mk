# The Java SDK, and the programs that are built on it. The Makefile includes this.

JAVA_SDK := client-libs/java
JAVA_BUILD := $(CURDIR)/build/java
# What Maven fetches and installs goes to a repository of the checkout's own. Its runs are too short to repay the JIT.
MAVEN := MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC $${MAVEN_OPTS:-}" \
	mvn --batch-mode --no-transfer-progress -Dmaven.repo.local=$(CURDIR)/.toolchain/maven
# Folders count too, so that a file's removal is a change.
JAVA_SDK_INPUTS := $(JAVA_SDK)/pom.xml $(shell find $(JAVA_SDK)/src) $(patsubst %,proto/kaiso/v1/%.proto,error kv routes)
JAVA_LOADGEN_INPUTS := loadgen/java/pom.xml $(shell find loadgen/java/src)
JAVA_PROGRAMS := build/java/ycsb build/java/kaiso-sdk-load build/java/run-test-class build/conformance/java-driver

test: test-java
lint-quickly: lint-java
e2e-programs conformance-drivers: $(JAVA_PROGRAMS)
bench: sdk-loads
SUITES += sdk

.PHONY: java
java: build/java/client/.done ## Build the Java SDK and its Javadoc into build/java/client/

.PHONY: install-java
install-java: | java-prerequisites ## Install the Java SDK in your own Maven repository
	mvn --batch-mode --no-transfer-progress --file $(JAVA_SDK) install -DskipTests

.PHONY: test-java
test-java: java ## Test the parts of the Java SDK that need no cluster
	$(MAVEN) --file $(JAVA_SDK) surefire:test

.PHONY: lint-java
lint-java: | java-prerequisites
	$(MAVEN) --quiet --file $(JAVA_SDK) checkstyle:check

.PHONY: ycsb
ycsb: build build/java/ycsb ## Run YCSB's workloads A to F on a new cluster; YCSB_FLAGS go to kaiso-loadgen ycsb
	@bin/kaiso-loadgen ycsb $(YCSB_FLAGS)

.PHONY: sdk-loads
sdk-loads: cpp-programs build/java/kaiso-sdk-load

.PHONY: java-prerequisites
java-prerequisites:
	@[[ $$("$${JAVA_HOME:+$$JAVA_HOME/bin/}javac" -version 2>&1) =~ javac\ ([0-9]+) ]] && (( BASH_REMATCH[1] >= 17 )) || \
		{ echo "The JDK is missing or too old: install JDK 17 or later, then run make again."; exit 1; }
	@command -v mvn >/dev/null || { echo "Maven is missing: install Maven 3.8 or later, then run make again."; exit 1; }

build/java/client/.done: $(JAVA_SDK_INPUTS) | java-prerequisites
	$(MAVEN) --quiet --file $(JAVA_SDK) install -DskipTests
	@touch $@

build/java/loadgen/.done: $(JAVA_LOADGEN_INPUTS) build/java/client/.done
	@rm -rf $(@D)/lib
	$(MAVEN) --quiet --file loadgen/java test-compile
	@touch $@

build/java/ycsb: JAVA_ARGUMENTS := site.ycsb.Client -db dev.kaiso.ycsb.KaisoBinding
build/java/kaiso-sdk-load: JAVA_ARGUMENTS := dev.kaiso.loadgen.SdkLoad
build/java/run-test-class: JAVA_ARGUMENTS := -XX:TieredStopAtLevel=1
build/conformance/java-driver: JAVA_ARGUMENTS := -XX:TieredStopAtLevel=1 dev.kaiso.programs.ConformanceDriver
build/conformance/java-driver: JAVA_EXPORTERS = :$(file <$(JAVA_BUILD)/client/test-classpath)
$(JAVA_PROGRAMS): JAVA_CLASSES := $(patsubst %,$(JAVA_BUILD)/%:,loadgen/classes loadgen/test-classes client/test-classes)
$(JAVA_PROGRAMS): build/java/loadgen/.done $(JAVA_SDK)/sdk.mk
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nexec "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -cp "%s" %s "$$@"\n' \
		'$(subst : ,:,$(JAVA_CLASSES))$(JAVA_BUILD)/loadgen/lib/*$(JAVA_EXPORTERS)' '$(JAVA_ARGUMENTS)' >$@
	@chmod +x $@
