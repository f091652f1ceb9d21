// One ELF file, shared by every process that maps it. The file is not trusted.
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "elf/debug_file.h"

struct elf_image;

// Addresses are the file's own virtual addresses. Where another function is nested in this one, the
// range stops short of it, so every address in the range has this name.
struct elf_function {
    uint64_t start, end;
    const char *name; // demangled; lasts until the next lookup in the image
};

// Takes over `fd`, also on failure. Reads only the headers: symbols load at the first lookup.
MUST_CHECK struct error *elf_image_open(int fd, struct elf_image **image);

// The running kernel's vDSO, which every 64-bit process shares with this one.
MUST_CHECK struct error *elf_image_open_vdso(struct elf_image **image);

void elf_image_close(struct elf_image *image);

// An image serves one thread. Each other thread has a number below MOST_TWINS, and by it a twin:
// the same file, with tables of its own. It is closed with the image. NULL if it cannot be opened.
#define MOST_TWINS 3
struct elf_image *elf_image_twin(struct elf_image *image, unsigned number);

// Whether the file still holds what it did when it was opened.
bool elf_image_is_current(struct elf_image *image);

// A file's first bytes hold its layout and build id, so they tell it from another.
#define ELF_HEAD_SIZE 1024
bool elf_image_has_head(const struct elf_image *image, const uint8_t head[ELF_HEAD_SIZE]);

const struct elf_file *elf_image_file(const struct elf_image *image);
// The first lookup that the file's own tables cannot answer asks `finder` for a debug file, and
// failing that reads MiniDebugInfo. Without a finder there is only the latter.
void elf_image_set_debug_finder(struct elf_image *image, struct debug_finder finder);
// NULL if there is none.
const struct elf_file *elf_image_debug_file(struct elf_image *image);

// Remembers that a sample had the image on its stack, until that is asked.
void elf_image_mark_hit(struct elf_image *image);
bool elf_image_take_hit(struct elf_image *image);

// What another part of jitprof has worked out for this file. It is released with the image, and is
// found by the function that releases it.
void elf_image_add_companion(struct elf_image *image, void *companion, void (*release)(void *));
void *elf_image_companion(const struct elf_image *image, void (*release)(void *));

Elf *elf_image_handle(const struct elf_image *image);

// Returns the id's size: 0 when the file has none.
size_t elf_image_build_id(const struct elf_image *image, const uint8_t **id);

// The virtual address of the loaded byte at file offset `offset`.
bool elf_image_address_of_offset(const struct elf_image *image, uint64_t offset, uint64_t *address);
bool elf_image_offset_of_address(const struct elf_image *image, uint64_t address, uint64_t *offset);

// What to add to the file's own addresses, given an executable mapping of it.
bool elf_image_bias(const struct elf_image *image, uint64_t start, uint64_t length, uint64_t offset,
                    uint64_t *bias);

// The function or PLT entry whose own range holds `address`; never merely the nearest one.
// Finds nothing once the file has been truncated or overwritten.
bool elf_image_find_function(struct elf_image *image, uint64_t address,
                             struct elf_function *function);

// The start of what that would find, if it is among the symbols read so far. This reads no file.
bool elf_image_recall_function(struct elf_image *image, uint64_t address, uint64_t *start);

// The bounds of the function that holds `address`, from .eh_frame, which needs no symbol.
bool elf_image_find_bounds(struct elf_image *image, uint64_t address, uint64_t *start,
                           uint64_t *end);

// The address of a defined function or variable, by its mangled name. The first looks only in
// .dynsym, and the second also in .symtab and the debug file.
bool elf_image_find_export(const struct elf_image *image, const char *name, uint64_t *address);
bool elf_image_find_symbol(struct elf_image *image, const char *name, uint64_t *address);
