// From dotnet/runtime's docs/design/coreclr/botr/readytorun-format.md.
#include "runtime/dotnet/entry_points.h"

#include "base/memory.h"
#include "runtime/dotnet/signature.h"
#include "runtime/dotnet/store.h"

enum section {
    SECTION_FUNCTIONS = 102,
    SECTION_DEFINITIONS = 103,
    SECTION_DEBUG_INFO = 105,
    SECTION_INSTANCES = 109,
    SECTION_MANIFEST = 112,
    SECTION_COMPONENTS = 115,
    SECTION_COLD_PARTS = 120,
};

enum {
    LINUX_X86_64 = 0xfd1d,
    LINUX_ARM64 = 0xd11d,
    CLI_NATIVE_HEADER = 64, // in the CLI header
    BLOCK_ELEMENTS = 16,
    COMPONENT_BYTES = 16,
    MOST_SECTIONS = 64,
    MOST_COMPONENTS = 4096,
    MOST_METHODS = 1 << 22,
    LARGEST_TABLE = 64 << 20,
};

bool entry_points_are_composite(const struct pe *pe) {
    return !pe_export(pe, "RTR_HEADER").failed;
}

// An absent table is an empty region. A table that could not be read stays a failed region.
static struct region absent_unless_failed(struct region read) {
    return (struct region){.failed = read.failed};
}

// `list` has flags, a count, and the kind and place of each section.
static struct region find_section(const struct pe *pe, struct region list, enum section wanted) {
    region_skip(&list, 4);
    uint32_t count = region_fixed(&list, 4);
    for (uint32_t index = 0; index < count && index < MOST_SECTIONS; index++) {
        if (region_fixed(&list, 4) == wanted)
            return pe_follow(pe, list, 0);
        region_skip(&list, 8);
    }
    return absent_unless_failed(list);
}

// Each block of elements is a binary tree over the low bits of the index, without its empty parts.
struct region entry_points_element(struct region array, uint32_t index) {
    uint32_t header = region_native(&array);
    if ((header & 3) == 3)
        return NO_REGION;
    if (index >= header >> 2)
        return absent_unless_failed(array);
    uint64_t width = 1U << (header & 3);
    struct region block = region_from(array, index / BLOCK_ELEMENTS * width);
    struct region node = region_from(array, region_fixed(&block, width));
    if (block.failed)
        return NO_REGION;
    for (uint32_t bit = BLOCK_ELEMENTS / 2; bit; bit /= 2) {
        struct region next = node;
        uint32_t value = region_native(&next);
        if (!(value & 3))
            return value >> 2 == index % BLOCK_ELEMENTS ? next : absent_unless_failed(next);
        if (!(value & (index & bit ? 2 : 1)))
            return absent_unless_failed(next);
        node = index & bit ? region_from(node, value >> 2) : next;
    }
    return node;
}

static void set_entry(struct entry_points *points, uint32_t function, enum entry_kind kind,
                      uint64_t number) {
    if (function >= points->function_count || number >> 29) {
        points->is_damaged = true;
        return;
    }
    struct entry *entry = &points->entries[function];
    *entry = (struct entry){(entry->kind == ENTRY_FUNCLET ? kind : ENTRY_SHARED) & 7,
                            number & 0x1fffffff};
}

// Reads a function's number. The low bits say whether the method has fixups, and are dropped.
static uint32_t take_function(struct region *place) {
    uint32_t value = region_native(place);
    return place->failed ? UINT32_MAX : value >> (value & 1 ? 2 : 1);
}

// Returns the number for the first method of the next component.
static uint32_t add_definitions(struct entry_points *points, struct region array, uint32_t first) {
    struct region header = array;
    uint32_t count = region_native(&header) >> 2;
    vector_push(&points->components, (struct component){first});
    bool is_unreadable = array.failed || (array.left && header.failed);
    if (is_unreadable || count > MOST_METHODS - first || count / BLOCK_ELEMENTS > array.left) {
        points->is_damaged = true;
        return first;
    }
    for (uint32_t index = 0; index < count; index++) {
        struct region element = entry_points_element(array, index);
        if (element.left || element.failed)
            set_entry(points, take_function(&element), ENTRY_DEFINITION, first + index);
    }
    return first + count;
}

static void skip_method(struct region *signature) {
    uint32_t flags = region_compressed(signature);
    if (flags & INSTANCE_HAS_MODULE)
        region_compressed(signature);
    if (flags & INSTANCE_HAS_OWNER)
        signature_skip_type(signature);
    region_compressed(signature);
    uint32_t count = flags & INSTANCE_HAS_ARGUMENTS ? region_compressed(signature) : 0;
    for (count += !!(flags & INSTANCE_IS_CONSTRAINED); count && !signature->failed; count--)
        signature_skip_type(signature);
}

// A hash table, whose buckets follow each other. An item has a byte of its hash, and the distance
// to its signature.
static void add_instances(struct entry_points *points, struct region table) {
    if (!table.left) {
        points->is_damaged |= table.failed;
        return;
    }
    struct region buckets = table;
    uint32_t header = region_fixed(&buckets, 1);
    uint64_t width = header & 2 ? 4 : 1 + (header & 1), count = UINT64_C(1) << (header >> 2 & 31);
    uint32_t first = region_fixed_at(buckets, 0, width);
    uint32_t end = region_fixed_at(buckets, count * width, width);
    struct region items = region_part(buckets, first, end - first);
    // Signatures do not overlap, so together they are no longer than the table.
    for (uint64_t allowed = table.left; items.left;) {
        region_skip(&items, 1);
        uint64_t offset = items.at - table.at;
        offset += (uint64_t)region_native_signed(&items);
        struct region start = region_from(table, offset), rest = start;
        skip_method(&rest);
        if (rest.failed || rest.at - start.at > allowed)
            break;
        allowed -= rest.at - start.at;
        set_entry(points, take_function(&rest), ENTRY_INSTANCE, offset);
        if (!items.left && !items.failed)
            return;
    }
    points->is_damaged |= items.failed || end > first;
}

static void add_cold_parts(struct entry_points *points, struct region pairs) {
    while (pairs.left) {
        uint32_t cold = region_fixed(&pairs, 4);
        set_entry(points, cold, ENTRY_COLD, region_fixed(&pairs, 4));
    }
    points->is_damaged |= pairs.failed;
}

// Reads all the tables of methods. The reads are scattered, so they go through a large, temporary
// cache.
static void add_entries(struct entry_points *points, struct pe pe, struct region list) {
    struct remote_cache pages = remote_cache_new(store_uncached(pe.all).bytes, LARGEST_TABLE);
    pe.all.bytes = &pages.remote;
    struct region components = find_section(&pe, list, SECTION_COMPONENTS);
    if (!points->is_composite)
        add_definitions(points, find_section(&pe, list, SECTION_DEFINITIONS), 0);
    for (uint32_t first = 0; points->is_composite && components.left;) {
        struct region own = pe_follow(&pe, region_split(&components, COMPONENT_BYTES), 8);
        points->is_damaged |= own.failed || points->components.count == MOST_COMPONENTS;
        if (points->is_damaged)
            break;
        first = add_definitions(points, find_section(&pe, own, SECTION_DEFINITIONS), first);
    }
    add_instances(points, find_section(&pe, list, SECTION_INSTANCES));
    add_cold_parts(points, find_section(&pe, list, SECTION_COLD_PARTS));
    remote_cache_free(&pages);
}

struct entry_points *entry_points_read(const struct pe *pe) {
    struct entry_points *points = xcalloc(1, sizeof *points);
    points->is_composite = entry_points_are_composite(pe);
    points->is_arm64 = pe->machine == LINUX_ARM64;
    struct region header = points->is_composite
                               ? pe_export(pe, "RTR_HEADER")
                               : pe_follow(pe, pe_directory(pe, PE_CLI_HEADER), CLI_NATIVE_HEADER);
    if (!region_take_mark(&header, "RTR", 4) || (!points->is_arm64 && pe->machine != LINUX_X86_64))
        return points;
    points->version = region_fixed(&header, 2) << 16;
    points->version |= region_fixed(&header, 2);
    points->functions = find_section(pe, header, SECTION_FUNCTIONS);
    points->instances = find_section(pe, header, SECTION_INSTANCES);
    points->debug_info = find_section(pe, header, SECTION_DEBUG_INFO);
    uint64_t count = points->functions.left / (points->is_arm64 ? 8 : 12);
    if (!count || count > MOST_METHODS)
        return points;
    metadata_parse(&points->manifest, find_section(pe, header, SECTION_MANIFEST));
    points->function_count = (uint32_t)count;
    points->entries = xcalloc(count, sizeof *points->entries);
    add_entries(points, *pe, header);
    return points;
}

void entry_points_free(struct entry_points *points) {
    if (!points)
        return;
    vector_free(&points->components);
    free(points->entries);
    free(points);
}
