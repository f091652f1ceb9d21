# One libFuzzer program holds every target; the variable FUZZ_TARGET chooses among them.

FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= perf_data perf_map jitdump nettrace symbols_tsv container_state \
	agent_stream elf kallsyms instructions bolt_bat zip j9ddr assembly clr
FUZZ_FLAGS := $(SANITIZE) -gline-tables-only -pthread

# The parsers and what they feed. The rest is linked as it is, which keeps the build short.
FUZZED := $(wildcard tests/fuzz/*.c $(patsubst %,core/%/*.c,base perf symbols)) core/bind/json.c \
	core/bolt/bat.c core/bind/zip.c core/runtime/openj9/blob.c \
	$(patsubst %,core/runtime/dotnet/%.c,assembly bounds bundle entry_points metadata pdb pe) \
	$(patsubst %,core/runtime/dotnet/%.c,ready_to_run region signature store) \
	$(patsubst %,core/runtime/dotnet/%.c,code describe emitted method_desc modules) \
	$(patsubst %,core/profile/%.c,chain_cache folded gaps load local_files profile resolver survey totals) \
	$(patsubst %,core/unwind/%.c,cfi dwarf_expression frame instruction_arm64 instruction_x86 trace)

$(BUILD)/fuzz/%.o: %.c | build-packages
	@mkdir -p $(@D)
	clang $(C_DIALECT) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(BUILD)/fuzz/fuzzer: $(FUZZED:%.c=$(BUILD)/fuzz/%.o) \
		$(filter-out $(FUZZED:%.c=$(BUILD)/plain/%.o),$(OBJECTS))
	clang $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

.PHONY: fuzz
fuzz: $(BUILD)/fuzz/fuzzer lua-test-programs
	@FUZZ_SEEDS=$(BUILD)/fuzz/corpus $(BUILD)/tests/host tests/run.lua tests/fuzz/seeds_test.lua
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

ifneq ($(and $(filter tests/fuzz/%,$(TESTS)),$(shell command -v clang)),)
lua-test-programs: $(BUILD)/fuzz/fuzzer
endif
