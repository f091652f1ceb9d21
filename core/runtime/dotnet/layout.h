// Where one build of CoreCLR keeps the data from which methods are named. Members are offsets in
// bytes, unless they say otherwise.
#pragma once

#include "elf/elf_image.h"
#include "unwind/remote.h"

enum {
    CLR_OLDEST = 6,
    CLR_NEWEST = 10
};

struct clr_layout {
    unsigned version, minor, patch;
    uint64_t bias;              // of the runtime's file
    uint64_t dac_table, ranges; // addresses
    uint32_t row_bits;          // how many low bits of its row a MethodDesc holds
    struct {
        uint32_t flags, heap, module;
    } section;
    struct {
        uint32_t base, map;
    } heap;
    struct {
        uint32_t method, unwind_count, unwind_records;
    } header;
    struct {
        uint32_t row, chunk_index, flags, signature, signature_size, name;
    } method;
    struct {
        uint32_t size, type, row;
    } chunk;
    struct {
        uint32_t module, arguments, pointee;
    } type;
    struct {
        uint32_t assembly, importer, loaded_image;
    } module;
    struct {
        uint32_t size, local_count;
    } patchpoints;
    struct {
        uint32_t tables, table_size, strings, blobs;
    } emitted;
};

// Whether the file is libcoreclr.so, or a single-file program, which has the runtime linked in.
bool clr_is_runtime(const struct elf_image *image, const char *file_name);

// Fails with the code "starting" until the runtime has filled its tables, or with "unsupported".
MUST_CHECK struct error *clr_layout_read(const struct elf_image *image, struct remote *memory,
                                         uint64_t bias, struct clr_layout *layout);

// The offsets of a major version, with no addresses.
struct clr_layout clr_layout_built_in(unsigned version);

// Takes the offsets that the JSON text of a contract descriptor has.
MUST_CHECK struct error *clr_layout_take_descriptor(struct clr_layout *layout, const char *text);

// The address of one of the variables that the runtime lists for debuggers, or 0.
uint64_t clr_dac_variable(const struct clr_layout *layout, struct remote *memory, unsigned slot);
