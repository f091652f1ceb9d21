// The PE container of an assembly, in which places are given as relative virtual addresses (RVAs).
#pragma once

#include "runtime/dotnet/region.h"

enum pe_directory {
    PE_EXPORTS = 0,
    PE_DEBUG = 6,
    PE_CLI_HEADER = 14
};

enum {
    PE_MOST_SECTIONS = 32
};

// All zeros is an image with nothing in it.
struct pe {
    struct region all, directories;
    uint32_t machine, section_count;
    struct pe_section {
        uint32_t rva, size, offset;
    } sections[PE_MOST_SECTIONS];
};

// In a mapped image each section lies at its RVA.
bool pe_parse(struct pe *pe, struct region all, bool is_mapped);

// From `rva` to the end of its section.
struct region pe_at(const struct pe *pe, uint32_t rva);

// What an RVA and a size, `offset` bytes into `holder`, stand for.
struct region pe_follow(const struct pe *pe, struct region holder, uint64_t offset);

struct region pe_directory(const struct pe *pe, enum pe_directory which);
struct region pe_export(const struct pe *pe, const char *name);

bool pe_rva_of_offset(const struct pe *pe, uint64_t offset, uint32_t *rva);
