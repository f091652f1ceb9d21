// The tables and heaps of ECMA-335 metadata, which portable PDBs use too.
#pragma once

#include "runtime/dotnet/region.h"

// The tables that are read.
enum metadata_table {
    TABLE_TYPE_REF = 0x01,
    TABLE_TYPE_DEF = 0x02,
    TABLE_METHOD_PTR = 0x05,
    TABLE_METHOD_DEF = 0x06,
    TABLE_TYPE_SPEC = 0x1b,
    TABLE_ASSEMBLY = 0x20,
    TABLE_ASSEMBLY_REF = 0x23,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_LINES = 0x31,
    TABLE_COUNT
};

#define COLUMN(table, index) ((table) << 4 | (index))

enum metadata_column {
    TYPE_REF_SCOPE = COLUMN(TABLE_TYPE_REF, 0),
    TYPE_REF_NAME = COLUMN(TABLE_TYPE_REF, 1),
    TYPE_REF_NAMESPACE = COLUMN(TABLE_TYPE_REF, 2),
    TYPE_DEF_FLAGS = COLUMN(TABLE_TYPE_DEF, 0),
    TYPE_DEF_NAME = COLUMN(TABLE_TYPE_DEF, 1),
    TYPE_DEF_NAMESPACE = COLUMN(TABLE_TYPE_DEF, 2),
    TYPE_DEF_METHODS = COLUMN(TABLE_TYPE_DEF, 5),
    METHOD_PTR_METHOD = COLUMN(TABLE_METHOD_PTR, 0),
    METHOD_DEF_NAME = COLUMN(TABLE_METHOD_DEF, 3),
    METHOD_DEF_SIGNATURE = COLUMN(TABLE_METHOD_DEF, 4),
    TYPE_SPEC_SIGNATURE = COLUMN(TABLE_TYPE_SPEC, 0),
    ASSEMBLY_NAME = COLUMN(TABLE_ASSEMBLY, 5),
    ASSEMBLY_REF_NAME = COLUMN(TABLE_ASSEMBLY_REF, 4),
    NESTED_CLASS_INNER = COLUMN(TABLE_NESTED_CLASS, 0),
    NESTED_CLASS_OUTER = COLUMN(TABLE_NESTED_CLASS, 1),
    DOCUMENT_NAME = COLUMN(TABLE_DOCUMENT, 0),
    METHOD_LINES_DOCUMENT = COLUMN(TABLE_METHOD_LINES, 0),
    METHOD_LINES_POINTS = COLUMN(TABLE_METHOD_LINES, 1),
};

enum {
    MOST_COLUMNS = 7,
    BUILD_ID_BYTES = 16
};

// All zeros is metadata with no rows.
struct metadata {
    struct region tables, strings, blobs;
    // Identifies the build: a PDB's id, or else the first GUID, which is the module's.
    struct region build;
    char build_id[BUILD_ID_BYTES];
    struct table_layout {
        uint64_t offset;
        uint32_t rows;
        uint8_t column_offsets[MOST_COLUMNS + 1]; // the last is the size of a row
    } layouts[TABLE_COUNT];
};

// `all` begins with "BSJB".
bool metadata_parse(struct metadata *metadata, struct region all);

// False once its bytes have been replaced by another build's. It must be part of a store.
bool metadata_is_unchanged(const struct metadata *metadata);

static inline uint32_t metadata_rows(const struct metadata *metadata, enum metadata_table table) {
    return metadata->layouts[table].rows;
}

// Rows count from 1. For one that is not there, these give 0, a failed region and false.
uint32_t metadata_number(const struct metadata *metadata, enum metadata_column column,
                         uint32_t row);
struct region metadata_blob(const struct metadata *metadata, enum metadata_column column,
                            uint32_t row);
bool metadata_append_text(const struct metadata *metadata, enum metadata_column column,
                          uint32_t row, struct buffer *out);

struct region metadata_blob_at(const struct metadata *metadata, uint32_t offset);

// The row of TypeDef that has a method, or that encloses a nested type; or 0.
uint32_t metadata_method_owner(const struct metadata *metadata, uint32_t method);
uint32_t metadata_enclosing_type(const struct metadata *metadata, uint32_t type);
