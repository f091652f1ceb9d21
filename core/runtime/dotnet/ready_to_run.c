#include "runtime/dotnet/ready_to_run.h"

#include "base/memory.h"
#include "base/search.h"
#include "runtime/dotnet/assembly_state.h"
#include "runtime/dotnet/bounds.h"
#include "runtime/dotnet/signature.h"

#define CORE_LIBRARY "System.Private.CoreLib"

// Versions of the format.
enum {
    MANIFEST_IS_MODULE_SINCE = 6 << 16 | 3,
    BOUNDS_IN_BITS_SINCE = 16 << 16,
    BOUNDS_UNKNOWN_SINCE = 17 << 16,
};

static struct region function_at(const struct entry_points *points, uint64_t function) {
    return region_from(points->functions, function * (points->is_arm64 ? 8 : 12));
}

static uint32_t start_of(const struct entry_points *points, uint32_t function) {
    return region_fixed_at(function_at(points, function), 0, 4);
}

// On arm64 the count of instructions is in the unwind data, which may be packed in place.
static uint32_t end_of(const struct assembly *image, uint32_t function) {
    const struct entry_points *points = image->entry_points;
    uint32_t second = region_fixed_at(function_at(points, function), 4, 4);
    if (!points->is_arm64)
        return second;
    uint32_t count = second & 3 ? second >> 2 & 0x7ff
                                : region_fixed_at(pe_at(&image->pe, second), 0, 4) & 0x3ffff;
    return start_of(points, function) + 4 * count;
}

// The end of a function together with its funclets.
static uint32_t end_of_run(const struct assembly *image, uint32_t function) {
    const struct entry_points *points = image->entry_points;
    while (!points->is_damaged && function + 1 < points->function_count &&
           points->entries[function + 1].kind == ENTRY_FUNCLET)
        function++;
    return end_of(image, function);
}

static bool find_range(const struct assembly *image, uint32_t rva, struct precompiled *found) {
    const struct entry_points *points = image->entry_points;
    uint32_t low = 0, high = points->function_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (start_of(points, middle) <= rva)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;
    uint32_t function = low - 1;
    while (!points->is_damaged && function && points->entries[function].kind == ENTRY_FUNCLET)
        function--;
    *found = (struct precompiled){.start = start_of(points, function),
                                  .end = end_of_run(image, function),
                                  .function = function};
    struct entry entry = points->entries[function];
    if (entry.kind == ENTRY_COLD && entry.number < function) {
        found->function = entry.number;
        found->start_in_method = end_of_run(image, entry.number) - start_of(points, entry.number);
    }
    return found->start <= rva && rva < found->end;
}

struct lookup {
    struct assembly *image;
    struct assembly_finder finder;
};

static const struct metadata *find_named(const struct lookup *lookup, const char *name) {
    if (strcmp(name, assembly_name(lookup->image)) == 0)
        return &lookup->image->metadata;
    struct assembly *found =
        lookup->finder.find ? lookup->finder.find(lookup->finder.context, name) : NULL;
    return found ? &found->metadata : NULL;
}

static const struct metadata *find_referred(const struct lookup *lookup,
                                            const struct metadata *metadata, uint32_t row) {
    SCOPED(buffer_free) struct buffer name = {0};
    if (!metadata_append_text(metadata, ASSEMBLY_REF_NAME, row, &name))
        return NULL;
    return find_named(lookup, buffer_text(&name));
}

// Finds a module by its number. The numbers count, in this order: the image itself, the assemblies
// that it refers to, its manifest, and the assemblies that the manifest refers to.
static const struct metadata *find_module(void *context, uint32_t number) {
    const struct lookup *lookup = context;
    const struct metadata *own = &lookup->image->metadata;
    const struct entry_points *points = lookup->image->entry_points;
    if (number <= metadata_rows(own, TABLE_ASSEMBLY_REF))
        return number ? find_referred(lookup, own, number) : own;
    number -= metadata_rows(own, TABLE_ASSEMBLY_REF);
    if (points->version >= MANIFEST_IS_MODULE_SINCE)
        number--;
    return number ? find_referred(lookup, &points->manifest, number) : &points->manifest;
}

// Returns `metadata`, or NULL where that or the name is missing.
static const struct metadata *name_owner(const struct metadata *metadata, uint32_t row,
                                         struct buffer *type) {
    if (!metadata ||
        !signature_append_definition(metadata, metadata_method_owner(metadata, row), type))
        return NULL;
    return metadata;
}

static const struct metadata *name_definition(struct lookup *lookup, uint32_t number, uint32_t *row,
                                              struct buffer *type) {
    const struct entry_points *points = lookup->image->entry_points;
    size_t component =
        COUNT_UP_TO(points->components.items, points->components.count, first_number, number);
    const struct metadata *metadata =
        points->is_composite ? find_referred(lookup, &points->manifest, (uint32_t)component)
                             : &lookup->image->metadata;
    *row = number - points->components.items[component - 1].first_number + 1;
    return name_owner(metadata, *row, type);
}

// Whether a type's text, with or without arguments, is that of the type that has the method.
static bool is_owner(const char *type, const struct metadata *metadata, uint32_t row) {
    SCOPED(buffer_free) struct buffer owner = {0};
    return name_owner(metadata, row, &owner) &&
           strncmp(type, buffer_text(&owner), owner.size) == 0 &&
           (!type[owner.size] || type[owner.size] == '[');
}

static const struct metadata *name_instance(struct lookup *lookup, uint32_t offset, uint32_t *row,
                                            struct buffer *type) {
    const struct entry_points *points = lookup->image->entry_points;
    struct signature_modules modules = {points->is_composite ? find_named(lookup, CORE_LIBRARY)
                                                             : &lookup->image->metadata,
                                        find_module, lookup};
    struct region signature = region_from(points->instances, offset);
    uint32_t flags = region_compressed(&signature);
    if (flags & (INSTANCE_BY_SLOT | INSTANCE_BY_REFERENCE))
        return NULL;
    const struct metadata *metadata = modules.home;
    if (flags & INSTANCE_HAS_MODULE)
        metadata = find_module(lookup, region_compressed(&signature));
    if (!(flags & INSTANCE_HAS_OWNER)) {
        *row = region_compressed(&signature);
        return name_owner(metadata, *row, type);
    }
    if (signature_take_primitive(&signature)) {
        *row = region_compressed(&signature);
        return name_owner(find_named(lookup, CORE_LIBRARY), *row, type);
    }
    size_t start = type->size;
    metadata = signature_append_type(modules, metadata, &signature, type);
    *row = region_compressed(&signature);
    return is_owner(buffer_text(type) + start, metadata, *row) ? metadata : NULL;
}

enum precompiled_finding ready_to_run_find(struct assembly *image, uint32_t rva,
                                           struct assembly_finder finder, struct precompiled *found,
                                           struct buffer *type) {
    if (!image->entry_points)
        image->entry_points = entry_points_read(&image->pe);
    if (!find_range(image, rva, found))
        return PRECOMPILED_NOTHING;
    struct lookup lookup = {image, finder};
    struct entry entry = image->entry_points->entries[found->function];
    const struct metadata *metadata = NULL;
    if (entry.kind == ENTRY_DEFINITION)
        metadata = name_definition(&lookup, entry.number, &found->row, type);
    else if (entry.kind == ENTRY_INSTANCE)
        metadata = name_instance(&lookup, entry.number, &found->row, type);
    if (metadata == &image->entry_points->manifest) // which is no assembly, and defines nothing
        metadata = NULL;
    found->assembly = (struct assembly *)metadata;
    return metadata ? PRECOMPILED_METHOD : PRECOMPILED_UNNAMED;
}

bool ready_to_run_find_il(struct assembly *image, const struct precompiled *method, uint32_t rva,
                          uint32_t *il_offset) {
    const struct entry_points *points = image->entry_points;
    struct region element = entry_points_element(points->debug_info, method->function);
    uint64_t start = element.at;
    uint32_t back = region_native(&element); // to an equal map that is stored earlier
    if (element.failed || points->version >= BOUNDS_UNKNOWN_SINCE)
        return false;
    return bounds_find_il(element.bytes, back ? start - back : element.at,
                          points->version >= BOUNDS_IN_BITS_SINCE ? BOUNDS_IN_BITS
                                                                  : BOUNDS_IN_NIBBLES,
                          rva - method->start + method->start_in_method, il_offset);
}

bool ready_to_run_rva(const struct assembly *image, uint64_t file_offset, uint32_t *rva) {
    return pe_rva_of_offset(&image->pe, file_offset - image->pe.all.at, rva);
}
