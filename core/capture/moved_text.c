#include "capture/moved_text.h"

#include "base/memory.h"
#include "linux/proc_scan.h"
#include "unwind/remote.h"

enum {
    SMALLEST_HUGE_PAGE = 2 << 20,
    PIECE_SIZE = 64 << 10,
};

// The nearest mappings of files below and above a range.
struct neighbours {
    const struct mmap_record *around;
    struct mmap_record sides[2];
    struct buffer paths[2];
};

static void note_neighbour(void *context, const struct proc_mapping *mapping) {
    struct neighbours *found = context;
    bool is_above = mapping->start >= found->around->start + found->around->length;
    bool is_nearer =
        is_above ? !found->sides[is_above].inode : mapping->end <= found->around->start;
    if (!mapping->inode || !is_nearer)
        return;
    struct buffer *path = &found->paths[is_above];
    path->size = 0;
    buffer_append_text(path, mapping->path);
    found->sides[is_above] = (struct mmap_record){.start = mapping->start,
                                                  .length = mapping->end - mapping->start,
                                                  .offset = mapping->offset,
                                                  .major = mapping->major,
                                                  .minor = mapping->minor,
                                                  .inode = mapping->inode,
                                                  .path = buffer_text(path)};
}

static bool holds_same_bytes(uint32_t tid, const struct elf_file *file, uint64_t address,
                             uint64_t offset, uint64_t size) {
    SCOPED(remote_process_close) struct remote_process process = {.memory_file = -1};
    error_free(remote_process_open(&process, (pid_t)tid));
    SCOPED_FREE uint8_t *loaded = xcalloc(2, PIECE_SIZE);
    uint8_t *stored = loaded + PIECE_SIZE;
    for (uint64_t done = 0; done < size; done += PIECE_SIZE) {
        size_t piece = size - done < PIECE_SIZE ? size - done : PIECE_SIZE;
        if (!remote_read(&process.remote, address + done, loaded, piece) ||
            !elf_file_read(file, offset + done, stored, piece) ||
            memcmp(loaded, stored, piece) != 0)
            return false;
    }
    return true;
}

static bool next_segment(const struct elf_image *image, int *index, GElf_Phdr *segment) {
    while (gelf_getphdr(elf_image_handle(image), (*index)++, segment))
        if (segment->p_type == PT_LOAD)
            return true;
    return false;
}

// Narrows the record to the code that the file has there when it is loaded with this bias.
static bool match_code(const struct elf_image *image, uint64_t bias, struct record *record) {
    struct mmap_record *mmap = &record->mmap;
    GElf_Phdr code;
    for (int index = 0; next_segment(image, &index, &code);) {
        uint64_t first = bias + code.p_vaddr, start = first, end = first + code.p_filesz;
        if (start < mmap->start)
            start = mmap->start;
        if (end > mmap->start + mmap->length)
            end = mmap->start + mmap->length;
        // A small overlap proves little, and would stand in for the segment that was moved.
        if (!(code.p_flags & PF_X) || end <= start || end - start < SMALLEST_HUGE_PAGE / 8)
            continue;
        mmap->start = start;
        mmap->length = end - start;
        mmap->offset = code.p_offset + (start - first);
        return holds_same_bytes(record->tid, elf_image_file(image), start, mmap->offset,
                                mmap->length);
    }
    return false;
}

// The neighbour's last page tells which of the file's segments it maps, and so where the others
// are.
static bool match_neighbour(struct modules *modules, const struct record *record,
                            struct mmap_record neighbour, struct moved_text *moved) {
    moved->record = *record;
    moved->record.mmap = neighbour;
    moved->image = neighbour.inode ? modules_find(modules, &moved->record) : NULL;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), end = neighbour.offset + neighbour.length;
    GElf_Phdr segment;
    for (int index = 0; moved->image && next_segment(moved->image, &index, &segment);) {
        if (segment.p_offset >= end || segment.p_offset + segment.p_filesz + page <= end)
            continue;
        uint64_t bias = neighbour.start - neighbour.offset + segment.p_offset - segment.p_vaddr;
        moved->record.mmap.start = record->mmap.start;
        moved->record.mmap.length = record->mmap.length;
        if (match_code(moved->image, bias, &moved->record)) {
            buffer_append_text(&moved->path, neighbour.path);
            moved->record.mmap.path = buffer_text(&moved->path);
            return true;
        }
    }
    return false;
}

bool moved_text_find(struct modules *modules, const struct process *process,
                     const struct record *record, struct moved_text *moved) {
    const struct mmap_record *mmap = &record->mmap;
    const struct mapping *known = process_mapping(process, mmap->start);
    // A JIT's heap is reported anew each time that it grows.
    bool has_grown = known && !known->image && known->end < mmap->start + mmap->length;
    if (mmap->length < SMALLEST_HUGE_PAGE || has_grown)
        return false;
    struct neighbours found = {.around = mmap};
    proc_each_mapping(record->tid, note_neighbour, &found);
    bool is_found = match_neighbour(modules, record, found.sides[0], moved) ||
                    match_neighbour(modules, record, found.sides[1], moved);
    buffer_free(&found.paths[0]);
    buffer_free(&found.paths[1]);
    return is_found;
}
