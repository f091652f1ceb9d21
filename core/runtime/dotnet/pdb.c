// From dotnet/runtime's docs/design/specs/PortablePdb-Metadata.md and PE-COFF.md.
#include "runtime/dotnet/pdb.h"

#include "base/memory.h"
#include "runtime/dotnet/assembly_state.h"

enum {
    // Kinds of entry in an image's debug directory.
    DEBUG_CODEVIEW = 2,
    DEBUG_EMBEDDED_PDB = 17,
    DEBUG_ENTRY_BYTES = 28,
    MOST_DEBUG_ENTRIES = 16,
    LONGEST_PATH = 4096,
    MOST_POINTS = 1 << 20,
};

// The data of an entry, if it is of that kind and begins with `mark`.
static struct region debug_data(const struct pe *pe, uint64_t index, uint32_t kind,
                                const char *mark, uint32_t *stamp) {
    struct region entry =
        region_part(pe_directory(pe, PE_DEBUG), index * DEBUG_ENTRY_BYTES, DEBUG_ENTRY_BYTES);
    struct region data =
        region_part(pe_at(pe, region_fixed_at(entry, 20, 4)), 0, region_fixed_at(entry, 16, 4));
    *stamp = region_fixed_at(entry, 4, 4);
    if (region_fixed_at(entry, 12, 4) != kind || !region_take_mark(&data, mark, strlen(mark)))
        return NO_REGION;
    return data;
}

// A PDB's id is a GUID and a stamp. A precompiled image names a second, native PDB.
static bool is_of_build(const struct pe *pe, const struct metadata *pdb) {
    for (uint32_t index = 0, stamp; index < MOST_DEBUG_ENTRIES; index++) {
        struct region data = debug_data(pe, index, DEBUG_CODEVIEW, "RSDS", &stamp);
        if (region_take_mark(&data, pdb->build_id, BUILD_ID_BYTES) &&
            stamp == region_fixed_at(pdb->build, BUILD_ID_BYTES, 4))
            return true;
    }
    return false;
}

// Takes over `store`, which may be NULL.
static bool try_pdb(struct assembly *assembly, struct store *store, struct region bytes) {
    struct metadata *pdb = xcalloc(1, sizeof *pdb);
    if (metadata_parse(pdb, bytes) && is_of_build(&assembly->pe, pdb)) {
        assembly->pdb = pdb;
        assembly->pdb_store = store;
        return true;
    }
    free(pdb);
    store_free(store);
    return false;
}

static bool try_store(struct assembly *assembly, struct store *store) {
    return try_pdb(assembly, store, store_all(store));
}

static bool try_embedded(struct assembly *assembly) {
    for (uint32_t index = 0, stamp; index < MOST_DEBUG_ENTRIES; index++) {
        struct region data = debug_data(&assembly->pe, index, DEBUG_EMBEDDED_PDB, "MPDB", &stamp);
        uint32_t size = region_fixed(&data, 4);
        if (!data.failed)
            return try_store(assembly, store_of_deflated(data, size));
    }
    return false;
}

bool pdb_open(struct assembly *assembly, int beside) {
    SCOPED_FD int fd = beside;
    if (assembly->pdb)
        return true;
    if (fd >= 0 && try_store(assembly, store_of_file(take_fd(&fd))))
        return true;
    return try_pdb(assembly, NULL, assembly->bundled_pdb) || try_embedded(assembly);
}

// A separator, then the parts that it joins.
static bool append_path(const struct metadata *pdb, uint32_t document, struct buffer *out) {
    struct region parts = metadata_blob(pdb, DOCUMENT_NAME, document);
    char separator = (char)region_fixed(&parts, 1);
    size_t limit = out->size + LONGEST_PATH;
    if (parts.left > LONGEST_PATH)
        return false;
    while (parts.left) {
        struct region part = metadata_blob_at(pdb, region_compressed(&parts));
        size_t size = part.left;
        if (out->size + size > limit || !region_read(&part, buffer_reserve(out, size), size))
            return false;
        out->size += size;
        if (parts.left && separator)
            buffer_append_char(out, separator);
    }
    return !parts.failed;
}

// Each sequence point is stored as its difference from the one before. Code that the compiler has
// hidden counts as the statement before it, or else as the first.
bool pdb_find_line(struct assembly *assembly, uint32_t row, uint32_t il_offset, struct buffer *file,
                   uint32_t *line) {
    const struct metadata *pdb = assembly->pdb;
    if (!pdb)
        return false;
    struct region points = metadata_blob(pdb, METHOD_LINES_POINTS, row);
    uint32_t document = metadata_number(pdb, METHOD_LINES_DOCUMENT, row), found = 0;
    region_compressed(&points); // the signature of its variables
    if (!document)
        document = region_compressed(&points);
    for (uint32_t count = 0, at = 0; points.left && count < MOST_POINTS; count++) {
        uint32_t step = region_compressed(&points);
        if (count && !step) {
            document = region_compressed(&points);
            continue;
        }
        at += step;
        if (found && at > il_offset)
            break;
        uint32_t height = region_compressed(&points), width = region_compressed(&points);
        if (!height && !width)
            continue;
        *line = found ? *line + (uint32_t)region_compressed_signed(&points)
                      : region_compressed(&points);
        region_compressed(&points); // the column
        found = document;
    }
    return !points.failed && append_path(pdb, found, file) && metadata_is_unchanged(pdb);
}
