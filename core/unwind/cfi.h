// Unwinds by an ELF file's .eh_frame or .debug_frame. libdw decodes each row once.
#pragma once

#include "elf/elf_image.h"
#include "unwind/frame.h"

struct cfi_table;
struct cfi_row;

enum cfi_outcome {
    CFI_STEPPED,
    CFI_ROOT,
    CFI_FAILED
};

// The image must outlive the table.
struct cfi_table *cfi_table_new(struct elf_image *image);
// From the image's own .debug_frame, or else that of its debug file.
struct cfi_table *cfi_table_new_for_debugging(struct elf_image *image);
void cfi_table_free(struct cfi_table *table);

// The row for one of the file's own addresses, or NULL.
const struct cfi_row *cfi_table_find(struct cfi_table *table, uint64_t address);

// Whether the row is that of the trampoline that a signal handler returns to.
bool cfi_row_is_signal_frame(const struct cfi_row *row);

// Whether the return address is still, or again, in the link register alone.
bool cfi_row_returns_by_link(const struct cfi_row *row);

// On x86-64, whether the frame pointer points at the function's own frame record.
bool cfi_row_has_frame_record(const struct cfi_row *row);

enum cfi_outcome cfi_step(const struct cfi_table *table, const struct cfi_row *row,
                          const struct frame *frame, struct stack_copy *stack,
                          struct frame *caller);
