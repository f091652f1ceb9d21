#include "elf/eh_frame.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "base/memory.h"

enum {
    RECORD_PEEK = 64, // all that matters of a CIE or an FDE comes first
    MOST_SCANNED = 1 << 18,
    FORMAT_BITS = 0x0f,
};

struct fde_entry {
    uint64_t start, offset; // of the code, and of its FDE within .eh_frame
};

// The start of .eh_frame_hdr as every linker writes it. Pairs of offsets from it follow.
struct table_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    uint32_t frames, count;
};

struct frame_record {
    uint8_t bytes[RECORD_PEEK];
    uint32_t length, cie_distance; // the distance is 0 in a CIE
    struct cursor body;
};

static bool read_record(const struct eh_frame *eh_frame, const struct elf_file *file,
                        uint64_t offset, struct frame_record *record) {
    if (offset >= eh_frame->frames.sh_size)
        return false;
    uint64_t left = eh_frame->frames.sh_size - offset;
    size_t size = left < RECORD_PEEK ? left : RECORD_PEEK;
    if (!elf_file_read(file, eh_frame->frames.sh_offset + offset, record->bytes, size))
        return false;
    struct cursor bytes = cursor_over(record->bytes, size);
    record->length = cursor_u32(&bytes);
    record->body = cursor_split(&bytes, record->length < bytes.left ? record->length : bytes.left);
    record->cie_distance = cursor_u32(&record->body);
    return !record->body.failed && record->length < left;
}

static uint64_t read_number(struct cursor *cursor, const struct elf_file *file, uint8_t encoding) {
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return file->is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

// How the FDEs of this CIE write their addresses.
static bool read_encoding(struct cursor cie, const struct elf_file *file, uint8_t *encoding) {
    uint8_t version = cursor_u8(&cie);
    const char *letters = cursor_string(&cie);
    *encoding = DW_EH_PE_absptr;
    if (*letters != 'z')
        return !*letters && !cie.failed;
    cursor_uleb128(&cie); // code alignment
    cursor_uleb128(&cie); // data alignment
    if (version == 1)     // the column of the return address
        cursor_u8(&cie);
    else
        cursor_uleb128(&cie);
    cursor_uleb128(&cie); // the size of what the letters announce
    for (letters++; *letters && *letters != 'R'; letters++) {
        if (*letters == 'P')
            read_number(&cie, file, cursor_u8(&cie));
        else if (*letters == 'L')
            cursor_u8(&cie);
        else if (*letters != 'S' && *letters != 'B')
            return false;
    }
    if (*letters)
        *encoding = cursor_u8(&cie);
    return !cie.failed;
}

static bool read_fde(const struct eh_frame *eh_frame, const struct elf_file *file, uint64_t offset,
                     struct function_range *range) {
    struct frame_record fde, cie;
    uint8_t encoding;
    if (!read_record(eh_frame, file, offset, &fde) || !fde.cie_distance ||
        !read_record(eh_frame, file, offset + sizeof fde.length - fde.cie_distance, &cie) ||
        cie.cie_distance || !read_encoding(cie.body, file, &encoding))
        return false;
    range->start = read_number(&fde.body, file, encoding);
    if ((encoding & ~FORMAT_BITS) == DW_EH_PE_pcrel)
        range->start += eh_frame->frames.sh_addr + offset + 2 * sizeof(uint32_t);
    else if (encoding & ~FORMAT_BITS)
        return false;
    range->end = range->start + read_number(&fde.body, file, encoding);
    return !fde.body.failed && range->start < range->end;
}

static int compare_entries(const void *left, const void *right) {
    return COMPARE(((const struct fde_entry *)left)->start,
                   ((const struct fde_entry *)right)->start);
}

// Static programs are often linked without the table.
static void scan(struct eh_frame *eh_frame, const struct elf_file *file) {
    struct frame_record record;
    uint64_t offset = 0;
    for (int count = 0; count < MOST_SCANNED && read_record(eh_frame, file, offset, &record);
         count++) {
        struct function_range range;
        if (read_fde(eh_frame, file, offset, &range))
            vector_push(&eh_frame->entries, (struct fde_entry){range.start, offset});
        offset += sizeof record.length + record.length;
    }
    vector_sort(&eh_frame->entries, compare_entries);
    eh_frame->count = (uint32_t)eh_frame->entries.count;
}

// A table that is too large to hold is searched in the file.
static void read_table(struct eh_frame *eh_frame, const struct elf_file *file, uint32_t count) {
    eh_frame->count = count;
    if (count > MOST_SCANNED)
        return;
    eh_frame->pairs = xcalloc(count, sizeof *eh_frame->pairs);
    if (!elf_file_read(file, eh_frame->header.sh_offset + sizeof(struct table_header),
                       eh_frame->pairs, count * sizeof *eh_frame->pairs))
        eh_frame->count = 0;
}

static void find_table(struct eh_frame *eh_frame, const struct elf_file *file) {
    struct table_header header;
    if (!elf_file_find_section(file, ".eh_frame", &eh_frame->frames))
        return;
    if (elf_file_find_section(file, ".eh_frame_hdr", &eh_frame->header) &&
        elf_file_read(file, eh_frame->header.sh_offset, &header, sizeof header) &&
        header.version == 1 && header.frames_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
        header.count_encoding == DW_EH_PE_udata4 &&
        header.table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        read_table(eh_frame, file, header.count);
    else
        scan(eh_frame, file);
}

static bool read_entry(const struct eh_frame *eh_frame, const struct elf_file *file, size_t index,
                       struct fde_entry *entry) {
    if (eh_frame->entries.count) {
        *entry = eh_frame->entries.items[index];
        return true;
    }
    int32_t pair[2];
    uint64_t offset = sizeof(struct table_header) + index * sizeof pair;
    if (eh_frame->pairs)
        memcpy(pair, eh_frame->pairs[index], sizeof pair);
    else if (!elf_file_read(file, eh_frame->header.sh_offset + offset, pair, sizeof pair))
        return false;
    entry->start = eh_frame->header.sh_addr + (uint64_t)pair[0];
    entry->offset = eh_frame->header.sh_addr + (uint64_t)pair[1] - eh_frame->frames.sh_addr;
    return true;
}

bool eh_frame_find(struct eh_frame *eh_frame, const struct elf_file *file, uint64_t address,
                   struct function_range *range) {
    if (!eh_frame->was_read)
        find_table(eh_frame, file);
    eh_frame->was_read = true;
    uint64_t offset = UINT64_MAX;
    for (size_t low = 0, high = eh_frame->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct fde_entry entry;
        if (!read_entry(eh_frame, file, middle, &entry))
            return false;
        if (entry.start <= address) {
            offset = entry.offset;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return read_fde(eh_frame, file, offset, range) && range->start <= address &&
           address < range->end && elf_file_is_unchanged(file);
}

void eh_frame_free(struct eh_frame *eh_frame) {
    vector_free(&eh_frame->entries);
    free(eh_frame->pairs);
    eh_frame->pairs = NULL;
}
