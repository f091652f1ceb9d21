# What the arm64 guests run. tests/vm/arm64.lua makes it with ARCH=arm64.

.PHONY: arm64-workloads
arm64-workloads: $(addprefix $(BUILD)/workloads/,burn burn-no-fp shapes-no-fp shapes-no-tables \
	shapes-signed calls calls-no-fp calls-no-tables calls-signed calls-go libscenes.so to-optimise \
	through-jit $(foreach each,scenes cgo,$(GO_RELEASES:%=go/$(each)-%)))

# The sysroot has no shared C library.
ifdef SYSROOT
$(BUILD)/workloads/%: override CC := $(TRIPLET)-gcc
endif

# With pointer authentication, as Debian 13, Fedora and Ubuntu build everything.
$(BUILD)/workloads/%-signed: tests/workloads/%.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -mbranch-protection=standard -o $@ $<

$(BUILD)/workloads/to-optimise: $(wildcard tests/workloads/bolt/*.c)
	@mkdir -p $(@D)
	$(CC) -O2 -Wl,-q -o $@ $^

$(BUILD)/workloads/through-jit: tests/vm/through_jit.c
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

$(BUILD)/workloads/%-go: tests/workloads/%.go
	GOARCH=arm64 CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/go-cache go build -o $@ $<
