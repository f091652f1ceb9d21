#include "runtime/dotnet/assembly_state.h"

#include "base/memory.h"
#include "runtime/dotnet/bundle.h"
#include "runtime/dotnet/signature.h"

enum {
    CLI_METADATA = 8 // in the CLI header
};

static struct error *parse(struct assembly *assembly, struct region all,
                           enum assembly_layout layout) {
    if (layout != ASSEMBLY_METADATA) {
        if (!pe_parse(&assembly->pe, all, layout == ASSEMBLY_MAPPED))
            return error_new("malformed", "it is not a PE image");
        if (entry_points_are_composite(&assembly->pe))
            return NULL;
        all = pe_follow(&assembly->pe, pe_directory(&assembly->pe, PE_CLI_HEADER), CLI_METADATA);
    }
    if (!metadata_parse(&assembly->metadata, all))
        return error_new("malformed", "its .NET metadata is missing or damaged");
    SCOPED(buffer_free) struct buffer name = {0};
    if (metadata_append_text(&assembly->metadata, ASSEMBLY_NAME, 1, &name))
        assembly->name = xstrdup(buffer_text(&name));
    return NULL;
}

static struct error *finish(struct assembly *assembly, struct error *error,
                            struct assembly **opened) {
    if (error)
        assembly_close(assembly);
    *opened = error ? NULL : assembly;
    return error;
}

static bool is_pdb_of(const char *path, const char *dll) {
    const char *dot = strrchr(dll, '.');
    size_t stem = dot ? (size_t)(dot - dll) : 0;
    return dot && strncmp(path, dll, stem) == 0 && strcmp(path + stem, ".pdb") == 0;
}

static struct error *parse_file(struct assembly *assembly, uint64_t offset) {
    SCOPED(bundle_free) struct bundle bundle = {0};
    bundle_read(&bundle, store_all(assembly->store));
    if (!bundle.entries.count)
        return parse(assembly, store_all(assembly->store), ASSEMBLY_FLAT);
    vector_each (entry, &bundle.entries) {
        if (offset < entry->bytes.at || offset - entry->bytes.at >= entry->bytes.left)
            continue;
        if (entry->is_compressed)
            return error_new("unsupported", "it is compressed, and must be read from memory");
        vector_each (other, &bundle.entries)
            if (is_pdb_of(other->path, entry->path))
                assembly->bundled_pdb = other->bytes;
        return parse(assembly, entry->bytes, ASSEMBLY_FLAT);
    }
    return error_new("malformed", "the single-file program has no assembly at that place");
}

struct error *assembly_open_file(int fd, uint64_t offset, struct assembly **opened) {
    struct assembly *assembly = xcalloc(1, sizeof *assembly);
    assembly->store = store_of_file(fd);
    return finish(assembly, parse_file(assembly, offset), opened);
}

struct error *assembly_open_memory(struct remote *memory, uint64_t address,
                                   enum assembly_layout layout, struct assembly **opened) {
    struct assembly *assembly = xcalloc(1, sizeof *assembly);
    assembly->store = store_of_memory(memory);
    struct region all = region_part(store_all(assembly->store), address, UINT32_MAX);
    return finish(assembly, parse(assembly, all, layout), opened);
}

void assembly_close(struct assembly *assembly) {
    if (!assembly)
        return;
    entry_points_free(assembly->entry_points);
    store_free(assembly->store);
    store_free(assembly->pdb_store);
    free(assembly->pdb);
    free(assembly->name);
    free(assembly);
}

const char *assembly_name(const struct assembly *assembly) {
    return assembly->name ? assembly->name : "";
}

bool assembly_append_type(struct assembly *assembly, uint32_t row, struct buffer *out) {
    return signature_append_definition(&assembly->metadata, row, out);
}

uint32_t assembly_method_owner(struct assembly *assembly, uint32_t row) {
    return metadata_method_owner(&assembly->metadata, row);
}

bool assembly_append_signature(struct assembly *assembly, struct remote *memory, uint64_t address,
                               uint64_t size, struct type_namer namer, struct buffer *out) {
    return signature_append_stored(assembly ? &assembly->metadata : NULL,
                                   (struct region){memory, address, size, false}, namer, out);
}

bool assembly_append_method(struct assembly *assembly, uint32_t row, struct buffer *name,
                            struct buffer *signature) {
    const struct metadata *metadata = &assembly->metadata;
    return metadata_append_text(metadata, METHOD_DEF_NAME, row, name) &&
           signature_append_method(metadata, metadata_blob(metadata, METHOD_DEF_SIGNATURE, row),
                                   signature) &&
           metadata_is_unchanged(metadata);
}
