// What the fuzz targets share. A target aborts when a promise of its parser is broken.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "symbols/table.h"

struct fuzz_input {
    const char *bytes;
    size_t size;
    int fd; // a file of the same bytes, at its start
};

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

// A new, unnamed file that holds `bytes`.
int fuzz_file(const void *bytes, size_t size);

void fuzz_perf_data(struct fuzz_input input);
void fuzz_perf_map(struct fuzz_input input);
void fuzz_jitdump(struct fuzz_input input);
void fuzz_nettrace(struct fuzz_input input);
void fuzz_symbols_tsv(struct fuzz_input input);
void fuzz_container_state(struct fuzz_input input);
void fuzz_agent_stream(struct fuzz_input input);
void fuzz_bolt_bat(struct fuzz_input input);
void fuzz_elf(struct fuzz_input input);
void fuzz_kallsyms(struct fuzz_input input);
void fuzz_instructions(struct fuzz_input input);
void fuzz_zip(struct fuzz_input input);
void fuzz_j9ddr(struct fuzz_input input);
void fuzz_assembly(struct fuzz_input input);
void fuzz_clr(struct fuzz_input input);
