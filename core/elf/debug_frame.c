#include "elf/debug_frame.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/memory.h"

enum {
    LARGEST_TABLE = 64 << 20,
    COMPRESSED_BY_ZSTD = 2, // newer than some C libraries' elf.h
};

#define SECTION_NAMES "\0.eh_frame\0.shstrtab"

// The table follows this.
struct wrapper {
    Elf64_Ehdr header;
    Elf64_Shdr none, table, names;
    char name_bytes[24];
};

static bool unpack(uint32_t method, struct cursor packed, uint64_t size, struct buffer *out) {
    if (packed.failed || !size || size > LARGEST_TABLE)
        return false;
    void *bytes = buffer_reserve(out, size);
    out->size += size;
    if (method == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(bytes, size, packed.at, packed.left) == size;
    uLongf unpacked = size;
    return method == ELFCOMPRESS_ZLIB &&
           uncompress(bytes, &unpacked, packed.at, packed.left) == Z_OK && unpacked == size;
}

static bool append_section(const struct elf_file *file, struct buffer *out) {
    GElf_Shdr section;
    bool has_plain_name = elf_file_find_section(file, ".debug_frame", &section);
    if ((!has_plain_name && !elf_file_find_section(file, ".zdebug_frame", &section)) ||
        section.sh_type == SHT_NOBITS || !section.sh_size || section.sh_size > LARGEST_TABLE)
        return false;
    SCOPED_FREE void *bytes = xcalloc(1, section.sh_size);
    if (!elf_file_read(file, section.sh_offset, bytes, section.sh_size))
        return false;
    struct cursor stored = cursor_over(bytes, section.sh_size);
    if (!has_plain_name) {
        cursor_take(&stored, strlen("ZLIB"));
        uint64_t size = cursor_u64(&stored);
        return unpack(ELFCOMPRESS_ZLIB, stored, be64toh(size), out);
    }
    if (section.sh_flags & SHF_COMPRESSED) {
        Elf64_Chdr header = {0};
        if (cursor_take(&stored, sizeof header))
            memcpy(&header, bytes, sizeof header);
        return unpack(header.ch_type, stored, header.ch_size, out);
    }
    buffer_append(out, bytes, section.sh_size);
    return true;
}

// The two formats differ in one field of each record. It marks a CIE, or else leads to one: from
// the section's start in .debug_frame, and back from the field itself in .eh_frame.
static void convert(uint8_t *table, size_t size) {
    for (struct cursor records = cursor_over(table, size); records.left && !records.failed;) {
        uint64_t length = cursor_u32(&records);
        size_t width = length == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
        if (width == sizeof(uint64_t))
            length = cursor_u64(&records);
        size_t place = size - records.left;
        struct cursor record = cursor_split(&records, length);
        uint64_t link = cursor_unsigned(&record, width);
        if (record.failed)
            continue;
        bool is_cie = link == UINT64_MAX >> (64 - 8 * width);
        link = is_cie ? 0 : place - link;
        memcpy(table + place, &link, width);
        // A function that the linker dropped keeps its rules, at address 0. They would cover the
        // first real functions, so its length is cleared.
        if (!is_cie && cursor_u64(&record) == 0 && cursor_take(&record, sizeof(uint64_t)))
            memset(table + place + width + sizeof(uint64_t), 0, sizeof(uint64_t));
    }
}

bool debug_frame_extract(const struct elf_file *file, struct buffer *elf) {
    struct wrapper wrapper = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = file->machine,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct wrapper, none),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 3,
                   .e_shstrndx = 2},
        .table = {.sh_name = 1, .sh_type = SHT_PROGBITS, .sh_offset = sizeof wrapper},
        .names = {.sh_name = 1 + sizeof ".eh_frame",
                  .sh_type = SHT_STRTAB,
                  .sh_offset = offsetof(struct wrapper, name_bytes),
                  .sh_size = sizeof SECTION_NAMES},
        .name_bytes = SECTION_NAMES,
    };
    buffer_append(elf, &wrapper, sizeof wrapper);
    if (!file->is_64_bit || !append_section(file, elf) || !elf_file_is_unchanged(file)) {
        buffer_free(elf);
        return false;
    }
    wrapper.table.sh_size = elf->size - sizeof wrapper;
    memcpy(elf->bytes, &wrapper, sizeof wrapper);
    convert((uint8_t *)elf->bytes + sizeof wrapper, wrapper.table.sh_size);
    return true;
}
