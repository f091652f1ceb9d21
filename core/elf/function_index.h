// The functions of one program or library by address, from the symbol tables of any number of ELF
// files that describe it. Names stay in the files until asked for. All zeros is an empty index.
#pragma once

#include "base/vector.h"
#include "elf/elf_file.h"

struct function_index {
    VECTOR(struct indexed_function) functions;
    VECTOR(struct function_source) sources;
    bool is_sorted;
};

struct function_range {
    uint64_t start, end;
};

// Adds the file's .symtab and .dynsym. The file must stay open, and in place, for the index.
void function_index_add_file(struct function_index *index, const struct elf_file *file);

// Finds the innermost function that holds `address`, and puts its mangled name in `name`, unless
// that is NULL. `range` is the stretch around the address that gives the same answer: it stops at a
// nested function.
bool function_index_find(struct function_index *index, uint64_t address,
                         struct function_range *range, struct buffer *name);

void function_index_free(struct function_index *index);
