// From dotnet/runtime's src/installer/managed/Microsoft.NET.HostModel/Bundle.
#include "runtime/dotnet/bundle.h"

#include <elf.h>

#include "base/compare.h"
#include "base/memory.h"

// The host executable has this mark in its data, just after the file offset of the list.
static const uint8_t MARK[] = {0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38, 0x72, 0x7b, 0x93,
                               0x02, 0x14, 0xd7, 0xa0, 0x32, 0x13, 0xf5, 0xb9, 0xe6, 0xef, 0xae,
                               0x33, 0x18, 0xee, 0x3b, 0x2d, 0xce, 0x24, 0xb3, 0x6a, 0xae};

enum {
    KNOWN_VERSION = 6, // since .NET 6
    MOST_SEGMENTS = 32,
    LARGEST_DATA = 8 << 20,
    MOST_ENTRIES = 1 << 16,
    LONGEST_PATH = 4096
};

static uint64_t take_u64(struct region *region) {
    uint64_t value;
    region_read(region, &value, sizeof value);
    return value;
}

static uint64_t find_list_in(struct region data) {
    uint64_t offset = 0, size = data.left;
    if (size <= sizeof offset || size > LARGEST_DATA)
        return 0;
    SCOPED_FREE char *bytes = xreallocarray(NULL, size, 1);
    region_read(&data, bytes, size);
    const char *mark = memmem(bytes + sizeof offset, size - sizeof offset, MARK, sizeof MARK);
    if (mark)
        memcpy(&offset, mark - sizeof offset, sizeof offset);
    return offset;
}

static struct region find_list(struct region file) {
    Elf64_Ehdr header;
    struct region start = file;
    if (!region_read(&start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NO_REGION;
    // The variables are in the last segment, after the much larger tables of pointers.
    for (size_t index = lesser(header.e_phnum, MOST_SEGMENTS); index--;) {
        Elf64_Phdr segment;
        struct region place =
            region_from(region_from(file, header.e_phoff), index * sizeof segment);
        region_read(&place, &segment, sizeof segment);
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W))
            continue;
        uint64_t offset = find_list_in(region_part(file, segment.p_offset, segment.p_filesz));
        if (offset)
            return region_from(file, offset);
    }
    return NO_REGION;
}

// The size comes first, seven bits to a byte.
static const char *take_text(struct bundle *bundle, struct region *list) {
    uint32_t size = region_fixed(list, 1);
    if (size & 0x80)
        size = (size & 0x7f) | region_fixed(list, 1) << 7;
    if (size > LONGEST_PATH || size > list->left) {
        *list = NO_REGION;
        return "";
    }
    char *text = arena_allocate(&bundle->paths, size + 1);
    region_read(list, text, size);
    return text;
}

void bundle_read(struct bundle *bundle, struct region file) {
    struct region list = find_list(file);
    if (region_fixed(&list, 4) != KNOWN_VERSION)
        return;
    region_skip(&list, 4); // the minor version
    uint32_t count = region_fixed(&list, 4);
    take_text(bundle, &list); // its id
    region_skip(&list, 40);   // where two JSON files are, and flags
    for (uint32_t index = 0; index < count && index < MOST_ENTRIES; index++) {
        uint64_t offset = take_u64(&list), size = take_u64(&list), packed_size = take_u64(&list);
        region_skip(&list, 1); // the kind of file
        struct bundle_entry entry = {take_text(bundle, &list),
                                     region_part(file, offset, packed_size ? packed_size : size),
                                     packed_size != 0};
        if (list.failed)
            return;
        vector_push(&bundle->entries, entry);
    }
}

void bundle_free(struct bundle *bundle) {
    vector_free(&bundle->entries);
    arena_free(&bundle->paths);
}
