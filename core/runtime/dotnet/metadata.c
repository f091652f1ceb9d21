// From ECMA-335, II.22 and II.24, and dotnet/runtime's docs/design/specs/PortablePdb-Metadata.md.
#include "runtime/dotnet/metadata.h"

#include "base/memory.h"
#include "runtime/dotnet/store.h"

enum {
    MOST_STREAMS = 16,
    MOST_ROWS = 0xffffff,
    MOST_UNSORTED_METHODS = 1 << 18,
    MOST_UNSORTED_TYPES = 1 << 14, // one name can take many searches
    WIDE_STRINGS = 0x01,
    WIDE_GUIDS = 0x02,
    WIDE_BLOBS = 0x04,
    HAS_EXTRA_WORD = 0x40,
    ALL_WIDE = 0x100, // not stored with the other flags; set if there is a stream "#JTD"
};

// What a column holds.
enum {
    U16 = 1,
    U32,
    STRING,
    GUID,
    BLOB,
    // A row of one of several tables.
    TYPE,
    CONSTANT_OWNER,
    ATTRIBUTE_OWNER,
    MARSHALLED,
    SECURED,
    MEMBER_OWNER,
    EVENT_OR_PROPERTY,
    METHOD,
    FORWARDED,
    IMPLEMENTATION,
    CONSTRUCTOR,
    SCOPE,
    GENERIC_OWNER,
    FIRST_TABLE
};
#define ROW_OF(table) (FIRST_TABLE + (table))

static const struct {
    uint8_t tag_bits, count, tables[22];
} CHOICES[FIRST_TABLE] = {
    [TYPE] = {2, 3, {0x02, 0x01, 0x1b}},
    [CONSTANT_OWNER] = {2, 3, {0x04, 0x08, 0x17}},
    [ATTRIBUTE_OWNER] = {5, 22, {0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14,
                                 0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b}},
    [MARSHALLED] = {1, 2, {0x04, 0x08}},
    [SECURED] = {2, 3, {0x02, 0x06, 0x20}},
    [MEMBER_OWNER] = {3, 5, {0x02, 0x01, 0x1a, 0x06, 0x1b}},
    [EVENT_OR_PROPERTY] = {1, 2, {0x14, 0x17}},
    [METHOD] = {1, 2, {0x06, 0x0a}},
    [FORWARDED] = {1, 2, {0x04, 0x06}},
    [IMPLEMENTATION] = {2, 3, {0x26, 0x23, 0x27}},
    [CONSTRUCTOR] = {3, 2, {0x06, 0x0a}},
    [SCOPE] = {2, 4, {0x00, 0x1a, 0x23, 0x01}},
    [GENERIC_OWNER] = {1, 2, {0x02, 0x06}},
};

// Tables follow each other with no offsets, so each is needed to find the next. Those after
// NestedClass are left out, since a PDB's tables are never in one stream with them.
static const uint8_t COLUMNS[TABLE_COUNT][MOST_COLUMNS] = {
    [0x00] = {U16, STRING, GUID, GUID, GUID},                         // Module
    [0x01] = {SCOPE, STRING, STRING},                                 // TypeRef
    [0x02] = {U32, STRING, STRING, TYPE, ROW_OF(0x04), ROW_OF(0x06)}, // TypeDef
    [0x03] = {ROW_OF(0x04)},                                          // FieldPtr
    [0x04] = {U16, STRING, BLOB},                                     // Field
    [0x05] = {ROW_OF(0x06)},                                          // MethodPtr
    [0x06] = {U32, U16, U16, STRING, BLOB, ROW_OF(0x08)},             // MethodDef
    [0x07] = {ROW_OF(0x08)},                                          // ParamPtr
    [0x08] = {U16, U16, STRING},                                      // Param
    [0x09] = {ROW_OF(0x02), TYPE},                                    // InterfaceImpl
    [0x0a] = {MEMBER_OWNER, STRING, BLOB},                            // MemberRef
    [0x0b] = {U16, CONSTANT_OWNER, BLOB},                             // Constant
    [0x0c] = {ATTRIBUTE_OWNER, CONSTRUCTOR, BLOB},                    // CustomAttribute
    [0x0d] = {MARSHALLED, BLOB},                                      // FieldMarshal
    [0x0e] = {U16, SECURED, BLOB},                                    // DeclSecurity
    [0x0f] = {U16, U32, ROW_OF(0x02)},                                // ClassLayout
    [0x10] = {U32, ROW_OF(0x04)},                                     // FieldLayout
    [0x11] = {BLOB},                                                  // StandAloneSig
    [0x12] = {ROW_OF(0x02), ROW_OF(0x14)},                            // EventMap
    [0x13] = {ROW_OF(0x14)},                                          // EventPtr
    [0x14] = {U16, STRING, TYPE},                                     // Event
    [0x15] = {ROW_OF(0x02), ROW_OF(0x17)},                            // PropertyMap
    [0x16] = {ROW_OF(0x17)},                                          // PropertyPtr
    [0x17] = {U16, STRING, BLOB},                                     // Property
    [0x18] = {U16, ROW_OF(0x06), EVENT_OR_PROPERTY},                  // MethodSemantics
    [0x19] = {ROW_OF(0x02), METHOD, METHOD},                          // MethodImpl
    [0x1a] = {STRING},                                                // ModuleRef
    [0x1b] = {BLOB},                                                  // TypeSpec
    [0x1c] = {U16, FORWARDED, STRING, ROW_OF(0x1a)},                  // ImplMap
    [0x1d] = {U32, ROW_OF(0x04)},                                     // FieldRVA
    [0x1e] = {U32, U32},                                              // EncLog
    [0x1f] = {U32},                                                   // EncMap
    [0x20] = {U32, U32, U32, U32, BLOB, STRING, STRING},              // Assembly
    [0x21] = {U32},                                                   // AssemblyProcessor
    [0x22] = {U32, U32, U32},                                         // AssemblyOS
    [0x23] = {U32, U32, U32, BLOB, STRING, STRING, BLOB},             // AssemblyRef
    [0x24] = {U32, ROW_OF(0x23)},                                     // AssemblyRefProcessor
    [0x25] = {U32, U32, U32, ROW_OF(0x23)},                           // AssemblyRefOS
    [0x26] = {U32, STRING, BLOB},                                     // File
    [0x27] = {U32, U32, STRING, STRING, IMPLEMENTATION},              // ExportedType
    [0x28] = {U32, U32, STRING, IMPLEMENTATION},                      // ManifestResource
    [0x29] = {ROW_OF(0x02), ROW_OF(0x02)},                            // NestedClass
    [0x30] = {BLOB, GUID, BLOB, GUID},                                // Document
    [0x31] = {ROW_OF(0x30), BLOB},                                    // MethodDebugInformation
};

static bool is_wide(const struct metadata *metadata, uint8_t holds, uint32_t flags) {
    if (flags & ALL_WIDE)
        return holds != U16;
    if (holds >= FIRST_TABLE)
        return metadata->layouts[holds - FIRST_TABLE].rows > UINT16_MAX;
    for (size_t index = 0; index < CHOICES[holds].count; index++)
        if (metadata->layouts[CHOICES[holds].tables[index]].rows >> (16 - CHOICES[holds].tag_bits))
            return true;
    return holds == U32 || (holds == STRING && flags & WIDE_STRINGS) ||
           (holds == GUID && flags & WIDE_GUIDS) || (holds == BLOB && flags & WIDE_BLOBS);
}

static bool parse_tables(struct metadata *metadata, struct region stream, uint32_t flags) {
    flags |= region_fixed_at(stream, 6, 1);
    uint64_t present, offset = 0;
    region_skip(&stream, 8);
    region_read(&stream, &present, sizeof present);
    region_skip(&stream, 8); // which tables are sorted
    for (; present; present &= present - 1) {
        int table = __builtin_ctzll(present);
        uint32_t rows = region_fixed(&stream, 4);
        if (rows > MOST_ROWS)
            return false;
        if (table < TABLE_COUNT)
            metadata->layouts[table].rows = rows;
    }
    region_skip(&stream, flags & HAS_EXTRA_WORD ? 4 : 0);
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        struct table_layout *layout = &metadata->layouts[table];
        unsigned size = 0;
        for (size_t column = 0; column < MOST_COLUMNS; column++) {
            if (COLUMNS[table][column])
                size += is_wide(metadata, COLUMNS[table][column], flags) ? 4 : 2;
            layout->column_offsets[column + 1] = (uint8_t)size;
        }
        layout->offset = offset;
        offset += (uint64_t)layout->rows * size;
    }
    metadata->tables = region_split(&stream, offset);
    return !stream.failed;
}

bool metadata_parse(struct metadata *metadata, struct region all) {
    *metadata = (struct metadata){0};
    struct region header = all, tables = NO_REGION;
    if (!region_take_mark(&header, "BSJB", 4))
        return false;
    region_skip(&header, 8);
    region_skip(&header, region_fixed(&header, 4) + UINT64_C(2)); // the version's text, and flags
    uint32_t count = region_fixed(&header, 2), flags = 0;
    SCOPED(buffer_free) struct buffer name = {0};
    for (uint32_t index = 0; index < count && index < MOST_STREAMS; index++) {
        uint32_t offset = region_fixed(&header, 4);
        struct region stream = region_part(all, offset, region_fixed(&header, 4));
        name.size = 0;
        if (!region_append_text(header, &name))
            return false;
        region_skip(&header, name.size / 4 * 4 + 4);
        const char *text = buffer_text(&name);
        if (strcmp(text, "#~") == 0 || strcmp(text, "#-") == 0)
            tables = stream;
        else if (strcmp(text, "#JTD") == 0)
            flags = ALL_WIDE;
        else if (strcmp(text, "#Strings") == 0)
            metadata->strings = stream;
        else if (strcmp(text, "#Blob") == 0)
            metadata->blobs = stream;
        else if (strcmp(text, "#Pdb") == 0 || (strcmp(text, "#GUID") == 0 && !metadata->build.left))
            metadata->build = stream;
    }
    struct region build = metadata->build;
    region_read(&build, metadata->build_id, BUILD_ID_BYTES);
    if (parse_tables(metadata, tables, flags))
        return true;
    *metadata = (struct metadata){0};
    return false;
}

bool metadata_is_unchanged(const struct metadata *metadata) {
    if (metadata->build.left < BUILD_ID_BYTES)
        return true;
    struct region now = store_uncached(metadata->build);
    return region_take_mark(&now, metadata->build_id, BUILD_ID_BYTES);
}

static bool read_cell(const struct metadata *metadata, enum metadata_column column, uint32_t row,
                      uint32_t *value) {
    const struct table_layout *layout = &metadata->layouts[column >> 4];
    const uint8_t *offsets = &layout->column_offsets[column & 0xf];
    *value = 0;
    if (!row || row > layout->rows)
        return false;
    uint64_t start = layout->offset + (uint64_t)(row - 1) * layout->column_offsets[MOST_COLUMNS];
    struct region cell = region_from(metadata->tables, start + offsets[0]);
    *value = region_fixed(&cell, (size_t)(offsets[1] - offsets[0]));
    return !cell.failed;
}

uint32_t metadata_number(const struct metadata *metadata, enum metadata_column column,
                         uint32_t row) {
    uint32_t value;
    read_cell(metadata, column, row, &value);
    return value;
}

struct region metadata_blob_at(const struct metadata *metadata, uint32_t offset) {
    struct region blob = region_from(metadata->blobs, offset);
    return region_split(&blob, region_compressed(&blob));
}

struct region metadata_blob(const struct metadata *metadata, enum metadata_column column,
                            uint32_t row) {
    uint32_t offset;
    return read_cell(metadata, column, row, &offset) ? metadata_blob_at(metadata, offset)
                                                     : NO_REGION;
}

bool metadata_append_text(const struct metadata *metadata, enum metadata_column column,
                          uint32_t row, struct buffer *out) {
    uint32_t offset;
    return read_cell(metadata, column, row, &offset) &&
           region_append_text(region_from(metadata->strings, offset), out);
}

// The last row with at most `limit` in a column by which its table is sorted.
static uint32_t last_up_to(const struct metadata *metadata, enum metadata_column column,
                           uint32_t limit) {
    uint32_t low = 0, high = metadata->layouts[column >> 4].rows, value;
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        if (!read_cell(metadata, column, middle, &value))
            return 0;
        if (value <= limit)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

// Tries the row `guess` before all others.
static uint32_t find_row(const struct metadata *metadata, enum metadata_column column,
                         uint32_t wanted, uint32_t guess, uint32_t last) {
    uint32_t value;
    if (metadata_number(metadata, column, guess) == wanted)
        return guess;
    for (uint32_t row = 1; row <= last && read_cell(metadata, column, row, &value); row++)
        if (value == wanted)
            return row;
    return 0;
}

// Each type owns a range of rows of MethodDef. If the methods were not defined type by type, the
// range is one of MethodPtr instead.
uint32_t metadata_method_owner(const struct metadata *metadata, uint32_t method) {
    if (!method || method > metadata_rows(metadata, TABLE_METHOD_DEF))
        return 0;
    if (metadata_rows(metadata, TABLE_METHOD_PTR))
        method = find_row(metadata, METHOD_PTR_METHOD, method, method, MOST_UNSORTED_METHODS);
    return method ? last_up_to(metadata, TYPE_DEF_METHODS, method) : 0;
}

// The table is sorted, except in an assembly that is still being built.
uint32_t metadata_enclosing_type(const struct metadata *metadata, uint32_t type) {
    uint32_t guess = last_up_to(metadata, NESTED_CLASS_INNER, type);
    return metadata_number(
        metadata, NESTED_CLASS_OUTER,
        find_row(metadata, NESTED_CLASS_INNER, type, guess, MOST_UNSORTED_TYPES));
}
