// Where functions begin and end according to .eh_frame, which stripping leaves in place.
#pragma once

#include "elf/function_index.h"

// All zeros is one that has not been read yet.
struct eh_frame {
    int32_t (*pairs)[2]; // the header's table
    bool was_read;
    GElf_Shdr frames, header;
    uint32_t count;                   // of the entries in the table of .eh_frame_hdr
    VECTOR(struct fde_entry) entries; // made here for a file without that table
};

// The range of the FDE that covers `address`.
bool eh_frame_find(struct eh_frame *eh_frame, const struct elf_file *file, uint64_t address,
                   struct function_range *range);

void eh_frame_free(struct eh_frame *eh_frame);
