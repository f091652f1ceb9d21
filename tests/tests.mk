# Rules that build and run the tests. The top-level Makefile includes this file.

TESTS ?= $(sort $(wildcard tests/core/*_test.c tests/runtime/*/*_test.c)) \
	$(sort $(wildcard $(patsubst %,tests/%/*_test.lua,fuzz lua recipes runtime/*)))
C_FILES := $(sort $(shell find core tests -name '*.[ch]'))

export JITPROF_BUILD := $(BUILD)
export JITPROF_TOOLS := $(shell JITPROF_TOOLS='$(JITPROF_TOOLS)' vendor/packages.sh tools)
JITPROF_TEST_DATA ?= $(realpath ../shared/data)
ifneq ($(JITPROF_TEST_DATA),)
export JITPROF_TEST_DATA
endif

# The script starts makes of its own, with their own number of jobs.
RUN_STAGES = MAKE='$(MAKE)' MAKEFLAGS= JOBS=$(JOBS) TESTS='$(TESTS)' \
	C_FILES='$(C_FILES)' tests/run.sh

.PHONY: bench test test-vm lint check format tidy workloads lua-test-programs
test:
	@$(RUN_STAGES) install lint sudo check

# Emulated guests need the CPUs to themselves, and minutes to download and boot.
VM_TESTS ?= $(sort $(wildcard tests/vm/*_test.lua))
test-vm:
	@vendor/packages.sh install vm
	@TEST_JOBS=1 TEST_TIMEOUT=1200 TEST_FILE_TIMEOUT=3600 \
		$(MAKE) --no-print-directory check TESTS='$(VM_TESTS)'

lint check:
	@$(RUN_STAGES) $@

BENCHES ?= $(sort $(wildcard tests/bench/*_bench.lua))
bench: lua-test-programs
	$(BUILD)/tests/host tests/run.lua $(BENCHES) tests/bench/table.lua

format:
	@clang-format -i $(C_FILES)
	@$(JITPROF_TOOLS)/npm/node_modules/.bin/stylua docs/tools lua recipes tests

tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter-out %.bpf.c,$(filter %.c,$(C_FILES))))

$(BUILD)/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	$(CC) $(C_DIALECT) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	clang-tidy --quiet $< -- $(C_DIALECT) -fno-caret-diagnostics
	@touch $@

CORE_TEST_SUPPORT := $(filter-out %_test.c,$(wildcard tests/core/*.c))

$(BUILD)/sanitized/libcore.a: $(filter-out $(BUILD)/sanitized/core/bind/% %/bind.o,$(SANITIZED_OBJECTS))
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/tests/%_test: $(BUILD)/sanitized/tests/%_test.o \
		$(CORE_TEST_SUPPORT:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/libcore.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SANITIZE) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS) -lcmocka

REPLAY_TESTS := $(wildcard tests/runtime/*/replay_test.c tests/runtime/*/*_damage_test.c)
$(REPLAY_TESTS:%.c=$(BUILD)/%): $(BUILD)/sanitized/tests/runtime/replay.o | workloads
$(BUILD)/tests/runtime/hotspot/jvm_unloading_test: | workloads

# Runs a Lua file on jitprof's own runtime, under the sanitizers.
$(BUILD)/tests/host: $(BUILD)/sanitized/tests/host.o $(SANITIZED_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS)

# Programs to profile. They keep frame pointers in every function, and no call becomes a jump.
WORKLOAD_FLAGS := -std=c11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -pthread -fno-omit-frame-pointer \
	-mno-omit-leaf-frame-pointer -fno-optimize-sibling-calls
WORKLOADS := $(BUILD)/workloads/libburn.so $(patsubst tests/%,$(BUILD)/%, \
	$(basename $(wildcard tests/workloads/*.c)) $(wildcard tests/workloads/*.js) \
	$(if $(shell command -v javac),$(patsubst %.java,%.class,$(wildcard tests/workloads/*.java))))

workloads: $(WORKLOADS)

$(BUILD)/workloads/%: tests/workloads/%.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

# As distributions build programs, and as some build them for musl.
$(BUILD)/workloads/%-no-fp: tests/workloads/%.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -fomit-frame-pointer -o $@ $<

$(BUILD)/workloads/%-no-tables: tests/workloads/%.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -fomit-frame-pointer -fno-asynchronous-unwind-tables -o $@ $<

workloads: $(BUILD)/workloads/shapes-no-fp $(BUILD)/workloads/shapes-no-tables

$(BUILD)/workloads/libburn.so: tests/workloads/burn.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -DBURN_LIBRARY -shared -fPIC -o $@ $<

$(BUILD)/workloads/%.class: tests/workloads/%.java
	javac --release 8 -Xlint:-options -sourcepath $(<D) -implicit:none -d $(@D) $<

$(BUILD)/workloads/%.js: tests/workloads/%.js
	install -D -m 644 $< $@

include tests/fuzz/fuzz.mk
include tests/runtime/openj9/recording.mk
include tests/workloads/go/go.mk
include tests/vm/arm64.mk
include tests/workloads/dotnet/dotnet.mk
include tests/runtime/dotnet/assemblies.mk
include tests/workloads/jni/jni.mk
include tests/workloads/tomcat/tomcat.mk
include tests/workloads/openj9-standin/standin.mk

# Whatever a Lua test runs is a prerequisite of this.
lua-test-programs: $(BUILD)/tests/host workloads $(BUILD)/jitprof
