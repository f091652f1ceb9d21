// What decides whether BOLT can optimise a binary, and whether its result is whole.
#pragma once

#include "base/vector.h"
#include "elf/elf_file.h"

struct bolt_section {
    char name[128]; // cut short if it is longer
    GElf_Shdr header;
};

struct bolt_traits {
    bool bolted, has_symbols, has_relocations;
    uint64_t end; // of all that the headers account for; the rest of the file was appended
    VECTOR(struct bolt_section) sections;
};

// Takes over `fd`.
MUST_CHECK struct error *bolt_traits_read(int fd, struct bolt_traits *traits);
void bolt_traits_free(struct bolt_traits *traits);
