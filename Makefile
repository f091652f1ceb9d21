# make           builds build/jitprof and installs nothing
# make static    leaves it stripped in build/dist, as make does; ARCH=arm64 or x86_64 cross-builds
# make dynamic   builds build/dynamic/jitprof, which links the shared libraries
# make install   installs it under PREFIX (/usr/local) in DESTDIR; make uninstall removes it
# make dist      builds a release for both architectures in build/dist
# make demo      installs what it needs, then profiles a sample JVM
# make test      installs what it needs, then runs the linters and every test
# make test-vm   installs what it needs, then runs the tests that boot other kernels in QEMU
# make lint      runs the linters
# make check     runs the tests, or only those in TESTS="FILE..."
# make bench     runs the benchmarks, or only those in BENCHES="FILE..."
# make fuzz      fuzzes the parsers in FUZZ_TARGETS="NAME...", each for FUZZ_SECONDS
# make format    formats the C and Lua code
# make docs      writes docs/api.md and docs/troubleshooting.md

BUILD ?= build
NATIVE_BUILD := $(BUILD)
DIST := $(BUILD)/dist
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:

# Only the command line sets ARCH: other tools put their own spellings of it in the environment.
NATIVE_ARCH := $(patsubst aarch64,arm64,$(shell uname -m))
ARCH := $(NATIVE_ARCH)
ARCHES := x86_64 arm64
DEBIAN_ARCH_x86_64 := amd64
DEBIAN_ARCH_arm64 := arm64
TRIPLET_x86_64 := x86_64-linux-gnu
TRIPLET_arm64 := aarch64-linux-gnu
ifeq ($(TRIPLET_$(ARCH)),)
$(error ARCH is "$(ARCH)", but jitprof builds for x86_64 and arm64)
endif

STRIP ?= strip
ifneq ($(ARCH),$(NATIVE_ARCH))
override BUILD := $(BUILD)/$(ARCH)
SYSROOT := $(BUILD)/sysroot
TRIPLET := $(TRIPLET_$(ARCH))
# The compiler has a C library of its own, which gets no security updates: the sysroot's goes first.
override CC := $(TRIPLET)-gcc --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/$(TRIPLET) \
	-isystem $(SYSROOT)/usr/include/$(TRIPLET) -isystem $(SYSROOT)/usr/include
override STRIP := $(TRIPLET)-strip
endif

LIBRARIES := lua5.4 libuv libelf libdw liblzma nettle zlib libzstd libdeflate
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wno-format-nonliteral -Wvla
INCLUDES := -Icore \
	$(patsubst -I%,-isystem $(SYSROOT)%,$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null))
RUNTIMES := $(sort $(patsubst core/runtime/%/runtime.c,%,$(wildcard core/runtime/*/runtime.c)))
C_DIALECT := -std=c11 -D_GNU_SOURCE $(INCLUDES) '-DEACH_RUNTIME(DO)=$(foreach name,$(RUNTIMES),DO($(name)))'
COMPILE = $(CC) $(C_DIALECT) $(WARNINGS) $(CFLAGS) -pthread -MMD -MP
# For core/unwind/allowance.c, which sees libdw's allocations only if that is linked statically.
# --undefined takes it out of an archive that comes before the libraries that allocate.
LIMITED_LIBDW := -Wl,--wrap=malloc,--wrap=realloc,--undefined=__wrap_malloc -l:libdw.a
# core/bind/locale.c and zip.c replace these, which also takes a static link of their callers.
# Dropping unused sections drops libarchive's other formats, with the libraries that they need.
ALWAYS_UTF8 := nl_langinfo iswprint wcwidth wctomb wcrtomb mbstowcs _archive_entry_copy_pathname_l
UTF8_LIBRARIES := $(ALWAYS_UTF8:%=-Wl,--wrap=%) -Wl,--gc-sections \
	-l:libedit.a -ltinfo -lbsd -l:libarchive.a -lbz2
LDLIBS = -l:libbpf.a $(LIMITED_LIBDW) $(UTF8_LIBRARIES) \
	$(shell pkg-config --libs $(filter-out libdw,$(LIBRARIES))) -liberty -lunistring -lresolv -lm -pthread
# core/bind/static_link.c replaces these. glibc warns of any others like them, which stops the link.
REPLACED := dlopen __libc_dlopen_mode getpwuid_r
STATIC_LDFLAGS := -static-pie -Wl,--gc-sections,--fatal-warnings,-z,now $(REPLACED:%=-Wl,--wrap=%)
STATIC_LDLIBS := -llua5.4 -luv_a -lbpf $(LIMITED_LIBDW) $(UTF8_LIBRARIES) -lelf -llzma \
	-lnettle -lz -lzstd -ldeflate -liberty -lunistring -lresolv -lm -pthread
SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

MAIN := core/bind/main.c
SOURCES := $(filter-out $(MAIN) %.bpf.c,$(wildcard core/*/*.c core/runtime/*/*.c))
EMBEDDED := $(sort $(shell find lua recipes -type f ! -path '*/web/*config.*' 2>/dev/null))
# Parsing the modules at each start would be a fifth of a short capture's cost. Both architectures
# have the same bytecode.
LUAC ?= luac5.4
COMPILED := $(patsubst lua/%.lua,compiled/%,$(filter lua/jitprof/%.lua,$(EMBEDDED)))
BPF_OBJECTS := $(BUILD)/copier.o $(BUILD)/probe.o $(BUILD)/probe_copier.o
OBJECTS := $(SOURCES:%.c=$(BUILD)/plain/%.o) $(BUILD)/plain/cJSON.o $(BUILD)/embedded.o $(BPF_OBJECTS)
SANITIZED_OBJECTS := $(SOURCES:%.c=$(BUILD)/sanitized/%.o) $(BUILD)/sanitized/cJSON.o \
	$(BUILD)/embedded.o $(BPF_OBJECTS)

.PHONY: all dynamic demo docs clean build-packages always
all: $(BUILD)/jitprof static

# Linked again when packages change, so that it has their fixes and the notices' versions are true.
$(BUILD)/jitprof: $(BUILD)/plain/$(MAIN:.c=.o) $(OBJECTS) $(wildcard $(SYSROOT)/var/lib/dpkg/status)
	$(CC) $(CFLAGS) $(STATIC_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(STATIC_LDLIBS)

dynamic: $(BUILD)/dynamic/jitprof
$(BUILD)/dynamic/jitprof: $(BUILD)/plain/$(MAIN:.c=.o) $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/sanitized/jitprof: $(BUILD)/sanitized/$(MAIN:.c=.o) $(SANITIZED_OBJECTS)
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LDLIBS)

build-packages:
	@vendor/packages.sh check build

ifdef SYSROOT
build-packages: $(SYSROOT)/var/lib/dpkg/status
$(SYSROOT)/var/lib/dpkg/status: vendor/packages.txt
	@command -v $(TRIPLET)-gcc >/dev/null || { echo "Building for $(ARCH) takes the Debian" \
		"packages gcc-$(subst _,-,$(TRIPLET)) and libc6-dev-$(DEBIAN_ARCH_$(ARCH))-cross." >&2; exit 1; }
	@vendor/sysroot.sh $(DEBIAN_ARCH_$(ARCH)) $(SYSROOT)
endif

# Debian has no static cJSON, so its source package is compiled here. CJSON may name a copy of it.
# The lock is for `make test`, whose linters and tests both ask for it at once.
CJSON ?= $(BUILD)/cjson
$(CJSON)/cJSON.c: | build-packages
	@mkdir -p $(BUILD)
	@flock $(BUILD) sh -c '[ -e $@ ] || vendor/source.sh cjson $(@D)' || \
		{ echo "cJSON's source is missing. Unpack it anywhere, and name that folder:" \
		"make CJSON=FOLDER" >&2; exit 1; }

$(BUILD)/sanitized/cJSON.o: CJSON_FLAGS := $(SANITIZE)
$(BUILD)/plain/cJSON.o $(BUILD)/sanitized/cJSON.o: $(CJSON)/cJSON.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CJSON_FLAGS) -ffunction-sections -c -o $@ $<

CJSON_USERS := $(foreach user,core/bind/json core/runtime/dotnet/layout, \
	$(patsubst %,$(BUILD)/%/$(user).o,plain sanitized fuzz) $(BUILD)/tidy/$(user).ok)
$(CJSON_USERS): $(CJSON)/cJSON.c
$(CJSON_USERS): C_DIALECT += -isystem $(CJSON)

# These two list the runtimes by the names of their folders.
$(filter %/registry.o %/bind/runtime.o,$(OBJECTS) $(SANITIZED_OBJECTS)): core/runtime

$(BUILD)/plain/%.o: %.c | build-packages
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c | build-packages
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZE) -c -o $@ $<

# The HotSpot agent must load under any C library, so it uses none, and takes no CFLAGS or LDFLAGS
# that might bring one in. A JVM may unload an agent whose threads still run; nodelete prevents it.
$(BUILD)/agent.so: $(wildcard core/runtime/hotspot/agent/*.[ch]) | build-packages
	@mkdir -p $(@D)
	$(CC) -std=c11 -Icore $(WARNINGS) -O2 -ffreestanding -fno-stack-protector -fPIC \
		-fno-omit-frame-pointer -fvisibility=hidden -shared -nostdlib \
		$(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),-mno-outline-atomics) \
		-Wl,-z,defs,-z,nodelete,-z,noexecstack,--hash-style=both -o $@ $(filter %.c,$^)

# One object serves both architectures. Its debug information gives libbpf the types to relocate.
$(BUILD)/probe_copier.bpf.o: BPF_FLAGS := -DWITH_COPIER
$(BPF_OBJECTS:.o=.bpf.o): $(BUILD)/%.bpf.o: $(wildcard core/source/*.bpf.c) core/source/snapshot.h \
		core/source/probe_site.h | build-packages
	@mkdir -p $(@D)
	clang -target bpf -O2 -g -fdebug-compilation-dir=. -Wall -Werror -Icore $(BPF_FLAGS) \
		-idirafter /usr/include/$(TRIPLET_$(NATIVE_ARCH)) -c -o $@ core/source/$(*:_copier=).bpf.c

$(BPF_OBJECTS): $(BUILD)/%.o: $(BUILD)/%.bpf.o
	printf '%s\n' '.section .rodata' '.globl $*_object, $*_object_end' \
		'$*_object: .incbin "$<"' '$*_object_end:' '.section .note.GNU-stack, "", %progbits' | \
		$(CC) -c -x assembler -o $@ -

# Rewritten only when the list of files changes, so that a removed file leaves the binary too.
$(BUILD)/embedded.s: always
	@mkdir -p $(@D)
	@core/bind/embed.sh agent.so=$(BUILD)/agent.so $(EMBEDDED) \
		$(foreach name,$(COMPILED),$(name)=$(BUILD)/$(name).luac) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(BUILD)/compiled/%.luac: lua/%.lua | build-packages
	@mkdir -p $(@D)
	$(LUAC) -o $@ $<

$(BUILD)/embedded.o: $(BUILD)/embedded.s $(BUILD)/agent.so $(EMBEDDED) \
		$(COMPILED:%=$(BUILD)/%.luac) | build-packages
	$(CC) -c -o $@ $<

# A second make builds, because this one asked pkg-config before the packages were there.
demo:
	@vendor/packages.sh install demo
	@echo "Building $(BUILD)/jitprof"
	@$(MAKE) --silent --no-print-directory --jobs=$(JOBS) all $(BUILD)/workloads/BurnCPU.class
	@tests/demo.sh $(BUILD)

docs: $(BUILD)/jitprof
	$< eval 'dofile "docs/tools/write_pages.lua"'

clean:
	rm -rf $(BUILD)

include vendor/dist.mk
include tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
