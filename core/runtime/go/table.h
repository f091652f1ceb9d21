// The function table that Go's linker writes into every program, stripped or not. Addresses are
// the file's own. The file is not trusted.
#pragma once

#include "base/interner.h"
#include "elf/elf_image.h"

struct go_table;

// NULL if the file has none that is understood. The image must outlast it.
struct go_table *go_table_open(const struct elf_image *image);
void go_table_close(struct go_table *table);

struct go_call {
    const char *name, *file;
    uint32_t line;
};

enum {
    GO_DEEPEST_INLINING = 64
};

// What the table says of one instruction.
struct go_place {
    uint32_t frame_size; // how far its function has moved the stack pointer
    uint32_t count;
    struct go_call calls[GO_DEEPEST_INLINING]; // the inlined ones first, and then the function
};

// The texts are kept in `texts`. False where the address is not in Go's code.
bool go_table_describe(struct go_table *table, uint64_t address, struct interner *texts,
                       struct go_place *place);

// The entry of one of the runtime's functions, or 0.
uint64_t go_table_find(struct go_table *table, const char *name);

bool go_table_read(struct go_table *table, uint64_t address, void *bytes, size_t size);

// Whether the file is a 64-bit one that Go has linked.
bool go_is_program(const struct elf_image *image);

// Appends the release that built such a file, such as "go1.22.3", if it says so.
void go_append_version(const struct elf_image *image, struct buffer *version);
