// libFuzzer's entry points.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/memory.h"
#include "fuzz.h"

static const struct target {
    const char *name;
    void (*run)(struct fuzz_input input);
} targets[] = {
    {"perf_data", fuzz_perf_data},
    {"perf_map", fuzz_perf_map},
    {"jitdump", fuzz_jitdump},
    {"nettrace", fuzz_nettrace},
    {"symbols_tsv", fuzz_symbols_tsv},
    {"container_state", fuzz_container_state},
    {"agent_stream", fuzz_agent_stream},
    {"elf", fuzz_elf},
    {"kallsyms", fuzz_kallsyms},
    {"instructions", fuzz_instructions},
    {"bolt_bat", fuzz_bolt_bat},
    {"zip", fuzz_zip},
    {"j9ddr", fuzz_j9ddr},
    {"assembly", fuzz_assembly},
    {"clr", fuzz_clr},
};

void fuzz_fail(const char *condition, const char *file, int line) {
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

int fuzz_file(const void *bytes, size_t size) {
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && !io_write_all(fd, bytes, size) && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static const struct target *chosen_target(void) {
    const char *name = getenv("FUZZ_TARGET");
    for (size_t at = 0; name && at < COUNT_OF(targets); at++)
        if (strcmp(name, targets[at].name) == 0)
            return &targets[at];
    (void)fputs("set FUZZ_TARGET to one of:", stderr);
    for (size_t at = 0; at < COUNT_OF(targets); at++)
        (void)fprintf(stderr, " %s", targets[at].name);
    (void)fputs("\n", stderr);
    _exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size); // NOLINT(*-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const struct target *target;
    if (!target)
        target = chosen_target();
    int fd = fuzz_file(bytes, size);
    target->run((struct fuzz_input){(const char *)bytes, size, fd});
    close(fd);
    return 0;
}
