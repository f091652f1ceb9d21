// The layout is that of ECMA-335, II.25.
#include "runtime/dotnet/pe.h"

enum {
    MAGIC_64_BITS = 0x20b,
    SECTION_BYTES = 40,
    MOST_EXPORTS = 64
};

bool pe_parse(struct pe *pe, struct region all, bool is_mapped) {
    *pe = (struct pe){.all = all};
    struct region start = all, header = region_from(all, region_fixed_at(all, 0x3c, 4));
    if (!region_take_mark(&start, "MZ", 2) || !region_take_mark(&header, "PE\0", 4))
        return false;
    struct region coff = region_split(&header, 20);
    struct region optional = region_split(&header, region_fixed_at(coff, 16, 2));
    uint32_t count = region_fixed_at(coff, 2, 2);
    pe->machine = region_fixed_at(coff, 0, 2);
    pe->directories =
        region_from(optional, region_fixed_at(optional, 0, 2) == MAGIC_64_BITS ? 112 : 96);
    for (; pe->section_count < count && pe->section_count < PE_MOST_SECTIONS; pe->section_count++) {
        struct region section = region_split(&header, SECTION_BYTES);
        pe->sections[pe->section_count] =
            (struct pe_section){.rva = region_fixed_at(section, 12, 4),
                                .size = region_fixed_at(section, 16, 4),
                                .offset = region_fixed_at(section, is_mapped ? 12 : 20, 4)};
    }
    return !header.failed;
}

struct region pe_at(const struct pe *pe, uint32_t rva) {
    for (uint32_t index = 0; index < pe->section_count; index++) {
        const struct pe_section *section = &pe->sections[index];
        if (rva >= section->rva && rva - section->rva < section->size)
            return region_from(region_part(pe->all, section->offset, section->size),
                               rva - section->rva);
    }
    return NO_REGION;
}

struct region pe_follow(const struct pe *pe, struct region holder, uint64_t offset) {
    return region_part(pe_at(pe, region_fixed_at(holder, offset, 4)), 0,
                       region_fixed_at(holder, offset + 4, 4));
}

struct region pe_directory(const struct pe *pe, enum pe_directory which) {
    return pe_follow(pe, pe->directories, UINT64_C(8) * which);
}

struct region pe_export(const struct pe *pe, const char *name) {
    struct region exports = pe_directory(pe, PE_EXPORTS);
    struct region addresses = pe_at(pe, region_fixed_at(exports, 28, 4));
    struct region names = pe_at(pe, region_fixed_at(exports, 32, 4));
    struct region ordinals = pe_at(pe, region_fixed_at(exports, 36, 4));
    uint32_t count = region_fixed_at(exports, 24, 4);
    for (uint32_t index = 0; index < count && index < MOST_EXPORTS; index++) {
        struct region text = pe_at(pe, region_fixed(&names, 4));
        uint64_t ordinal = region_fixed(&ordinals, 2);
        if (region_take_mark(&text, name, strlen(name) + 1))
            return pe_at(pe, region_fixed_at(addresses, 4 * ordinal, 4));
    }
    return NO_REGION;
}

bool pe_rva_of_offset(const struct pe *pe, uint64_t offset, uint32_t *rva) {
    for (uint32_t index = 0; index < pe->section_count; index++) {
        const struct pe_section *section = &pe->sections[index];
        if (offset >= section->offset && offset - section->offset < section->size) {
            *rva = section->rva + (uint32_t)(offset - section->offset);
            return true;
        }
    }
    return false;
}
