#include "runtime/dotnet/code.h"

#include "base/search.h"
#include "runtime/dotnet/bounds.h"

enum {
    SECTION_END = 8,
    SECTION_NEXT = 24,
    FRAGMENT_SECTION = 24,
    IS_COLLECTIBLE = 1,
    IS_HEAP = 2,
    IS_RANGE_LIST = 4, // before .NET 8, it marks an image
    LONGEST_LIST = 1 << 16,
    MOST_SECTIONS = 1 << 16,

    // The tree of sections is indexed by bits 56 to 17 of an address.
    TOP_SHIFT = 49,
    LEAF_SHIFT = 17,
    LEVEL_BITS = 8,

    // Each nibble of a heap's map covers 32 bytes. It is 0 if no body starts there, and otherwise 1
    // plus the body's offset in units of 4 bytes.
    BYTES_PER_NIBBLE = 32,
    BYTES_PER_WORD = 8 * BYTES_PER_NIBBLE,
    CODE_ALIGNMENT = 4,
    FIRST_POINTER_NIBBLE = 9,
    LARGEST_BODY = 16 << 20,

    LAST_STUB_KIND = 15,
    UNWIND_RECORD_SIZE = FOR_THIS_MACHINE(12, 8),
    ARM64_LENGTH_MASK = 0x3ffff,

    HAS_PATCHPOINTS = 1,
    HAS_RICH_INFO = 2,
};

static size_t sections_up_to(const struct clr *clr, uint64_t pc) {
    return COUNT_UP_TO(clr->sections.items, clr->sections.count, start, pc);
}

const struct clr_section *clr_recall_section(const struct clr *clr, uint64_t pc) {
    size_t count = sections_up_to(clr, pc);
    if (!count || pc >= clr->sections.items[count - 1].end)
        return NULL;
    return &clr->sections.items[count - 1];
}

static bool holds(struct reader *reader, uint64_t section, uint64_t pc) {
    return pc >= read_word(reader, section) && pc < read_word(reader, section + SECTION_END);
}

static uint64_t search_list(struct reader *reader, uint64_t root, uint64_t pc) {
    uint64_t section = read_word(reader, root);
    for (int count = 0; section && count < LONGEST_LIST; count++) {
        if (holds(reader, section, pc))
            return section;
        section = read_word(reader, section + SECTION_NEXT);
    }
    return 0;
}

// The lowest bit of a link marks what is collectible.
static uint64_t read_link(struct reader *reader, uint64_t address) {
    return read_word(reader, address) & ~UINT64_C(1);
}

static uint64_t search_tree(struct reader *reader, uint64_t node, uint64_t pc) {
    for (int shift = TOP_SHIFT; node && shift >= LEAF_SHIFT; shift -= LEVEL_BITS)
        node = read_link(reader, node + (pc >> shift) % (1 << LEVEL_BITS) * WORD);
    for (int count = 0; node && count < LONGEST_LIST; count++) {
        uint64_t section = read_word(reader, node + FRAGMENT_SECTION);
        if (holds(reader, section, pc))
            return section;
        node = read_link(reader, node);
    }
    return 0;
}

static void remember(struct clr *clr, const struct clr_section *section) {
    size_t index = sections_up_to(clr, section->start);
    vector_push(&clr->sections, *section);
    struct clr_section *place = &clr->sections.items[index];
    memmove(place + 1, place, (clr->sections.count - 1 - index) * sizeof *place);
    *place = *section;
}

bool clr_find_section(struct clr *clr, uint64_t pc, struct clr_section *section) {
    const struct clr_section *known = clr_recall_section(clr, pc);
    if (known) {
        *section = *known;
        return true;
    }
    const struct clr_layout *layout = &clr->layout;
    struct reader reader = clr_reader(clr);
    bool has_tree = layout->version >= 8;
    uint64_t address = has_tree ? search_tree(&reader, layout->ranges, pc)
                                : search_list(&reader, layout->ranges, pc);
    if (!address)
        return false;
    uint64_t flags = read_integer(&reader, address + layout->section.flags, sizeof(uint32_t));
    uint32_t owner = flags & IS_HEAP ? layout->section.heap : layout->section.module;
    *section = (struct clr_section){.start = read_word(&reader, address),
                                    .end = read_word(&reader, address + SECTION_END),
                                    .owner = read_word(&reader, address + owner),
                                    .kind = CLR_IMAGE,
                                    .is_collectible = flags & IS_COLLECTIBLE};
    if (flags & IS_HEAP)
        section->kind = CLR_HEAP;
    else if (has_tree && flags & IS_RANGE_LIST)
        section->kind = CLR_PRECODES;
    if (reader.failed)
        return false;
    if (!section->is_collectible && clr->sections.count < MOST_SECTIONS)
        remember(clr, section);
    return true;
}

// Gives the nearest start at or before `offset`. A word's first nibble is its highest.
static bool search_map(struct reader *reader, uint64_t map, uint64_t offset, uint64_t *start) {
    for (uint64_t first = offset - offset % BYTES_PER_WORD;
         !reader->failed && first <= offset && offset - first < LARGEST_BODY;
         first -= BYTES_PER_WORD) {
        uint64_t word =
            read_integer(reader, map + first / BYTES_PER_WORD * sizeof(uint32_t), sizeof(uint32_t));
        // From .NET 10, a word that lies wholly inside a body gives its start.
        if (word % 16 >= FIRST_POINTER_NIBBLE) {
            *start = word - word % 16 + (word % 16 - FIRST_POINTER_NIBBLE) * CODE_ALIGNMENT;
            return true;
        }
        for (uint64_t at = first + BYTES_PER_WORD; word; word /= 16) {
            at -= BYTES_PER_NIBBLE;
            *start = at + (word % 16 - 1) * CODE_ALIGNMENT;
            if (word % 16 && *start <= offset)
                return true;
        }
    }
    return false;
}

// A body has an unwind record for itself and one for each funclet. On arm64 a record has no end,
// but leads to data that begins with a length.
static uint64_t read_end(struct reader *reader, const struct clr_layout *layout,
                         const struct clr_body *body) {
    uint64_t count = read_integer(reader, body->header + layout->header.unwind_count, 4);
    uint64_t first = body->header + layout->header.unwind_records;
    uint64_t last = first + (count - 1) * UNWIND_RECORD_SIZE;
    uint64_t base = body->start - read_integer(reader, first, 4);
    uint64_t second_field = base + read_integer(reader, last + 4, 4);
    if (!HAS_LINK_REGISTER)
        return second_field;
    return base + read_integer(reader, last, 4) +
           (read_integer(reader, second_field, 4) & ARM64_LENGTH_MASK) * CODE_ALIGNMENT;
}

bool clr_find_body(const struct clr *clr, const struct clr_section *heap, uint64_t pc,
                   struct clr_body *body) {
    const struct clr_layout *layout = &clr->layout;
    struct reader reader = clr_reader(clr);
    uint64_t base = read_word(&reader, heap->owner + layout->heap.base), offset;
    if (!search_map(&reader, read_word(&reader, heap->owner + layout->heap.map), pc - base,
                    &offset))
        return false;
    *body = (struct clr_body){.start = base + offset};
    body->header = read_word(&reader, body->start - WORD);
    if (body->header <= LAST_STUB_KIND) {
        body->stub_kind = (unsigned)body->header;
        return body->stub_kind != 0;
    }
    body->method = read_word(&reader, body->header + layout->header.method);
    body->end = read_end(&reader, layout, body);
    return !reader.failed && body->method && body->start <= pc && pc < body->end &&
           body->end <= heap->end;
}

bool clr_find_il(const struct clr *clr, const struct clr_body *body, uint64_t pc,
                 uint32_t *il_offset) {
    const struct clr_layout *layout = &clr->layout;
    struct reader reader = clr_reader(clr);
    uint64_t at = read_word(&reader, body->header), flags = 0;
    // The byte of flags came with on-stack replacement, which arm64 has from .NET 7.
    if (!HAS_LINK_REGISTER || layout->version > 6)
        flags = read_integer(&reader, at++, 1);
    if (flags & HAS_PATCHPOINTS)
        at += layout->patchpoints.size +
              4 * read_integer(&reader, at + layout->patchpoints.local_count, 4);
    if (flags & HAS_RICH_INFO)
        at += 4 + read_integer(&reader, at, 4);
    return !reader.failed && flags <= (HAS_PATCHPOINTS | HAS_RICH_INFO) &&
           bounds_find_il(clr->pages, at, layout->version < 10 ? BOUNDS_IN_NIBBLES : BOUNDS_IN_BITS,
                          (uint32_t)(pc - body->start), il_offset);
}
