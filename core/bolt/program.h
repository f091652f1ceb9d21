// The functions of a binary, as BOLT sees and numbers them.
#pragma once

#include "base/id_map.h"
#include "base/interner.h"
#include "elf/elf_file.h"

struct bolt_function {
    uint64_t address, size;
    const char *name;
    uint32_t number;   // the N of BOLT's `name/N` for a local symbol, or else 0
    uint32_t identity; // the same for this symbol in a binary and in what BOLT makes of it
    uint32_t index;    // in the symbol table
    uint16_t section;
    bool is_local, is_function;
};

// All zeros is an empty one.
struct bolt_program {
    VECTOR(GElf_Phdr) segments;             // the executable ones
    VECTOR(struct bolt_function) functions; // by address; aliases in the symbol table's order
};

// What programs must share for their identities to be comparable. It owns the functions' names.
struct bolt_names {
    struct interner texts, identities;
};

MUST_CHECK struct error *bolt_program_read(struct bolt_program *program,
                                           const struct elf_file *file, struct bolt_names *names);
void bolt_program_free(struct bolt_program *program);

// False if no code is loaded from that place in the file.
bool bolt_program_address(const struct bolt_program *program, uint64_t file_offset,
                          uint64_t *address);

// The first alias of the function that holds `address`, or NULL.
const struct bolt_function *bolt_program_find(const struct bolt_program *program, uint64_t address);

// The contents of a section, with a NUL after them.
MUST_CHECK struct error *bolt_read_section(const struct elf_file *file, const GElf_Shdr *section,
                                           struct buffer *contents);
