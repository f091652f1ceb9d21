#include "runtime/dotnet/layout.h"

#include <cJSON.h>

#include "base/memory.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "unwind/machine.h"
#include "unwind/reader.h"

enum {
    PIECE_SIZE = 64 << 10,
    LONGEST_VERSION = 64,
    LARGEST_SECTION = 64 << 20,
    DESCRIPTOR_TEXT_SIZE = 12,
    DESCRIPTOR_TEXT = 16,
    LARGEST_DESCRIPTOR = 1 << 20,
    LARGEST_OFFSET = 1 << 16,
};

struct version {
    unsigned major, minor, patch;
};

bool clr_is_runtime(const struct elf_image *image, const char *file_name) {
    uint64_t address;
    return text_starts_with(file_name, "libcoreclr.so") ||
           elf_image_find_export(image, "DotNetRuntimeInfo", &address);
}

// The file of .NET 9.0.4 has "@(#)Version 9.0.425.16305", where 25 is the year.
static bool find_version(const struct elf_file *elf, const char *name, struct version *version) {
    static const char mark[] = "@(#)Version ";
    GElf_Shdr section;
    if (!elf_file_find_section(elf, name, &section) || section.sh_size > LARGEST_SECTION)
        return false;
    SCOPED_FREE char *piece = xcalloc(1, PIECE_SIZE + LONGEST_VERSION + 1);
    for (uint64_t done = 0; done < section.sh_size; done += PIECE_SIZE) {
        if (!elf_file_read_padded(elf, section.sh_offset + done, piece,
                                  PIECE_SIZE + LONGEST_VERSION))
            return false;
        char *at = memmem(piece, PIECE_SIZE + strlen(mark), mark, strlen(mark));
        if (!at)
            continue;
        version->major = (unsigned)strtoul(at + strlen(mark), &at, 10);
        version->minor = (unsigned)strtoul(at + (*at == '.'), &at, 10);
        version->patch = (unsigned)strtoul(at + (*at == '.'), &at, 10) / 100;
        return true;
    }
    return false;
}

#define BY_VERSION(...) ((const uint32_t[]){__VA_ARGS__}[version - CLR_OLDEST])

struct clr_layout clr_layout_built_in(unsigned version) {
    return (struct clr_layout){
        .version = version,
        .row_bits = BY_VERSION(14, 13, 12, 12, 12),
        .section = {.flags = version < 8 ? 40 : 16,
                    .heap = version < 8 ? 48 : 40,
                    .module = version < 8 ? 48 : 32},
        .heap = {.base = 32, .map = 40},
        .header = {.method = 24, .unwind_count = 32, .unwind_records = 36},
        .method = {.row = 0,
                   .chunk_index = 2,
                   .flags = 6,
                   .signature = version < 9 ? 8 : 16,
                   .signature_size = version < 9 ? 16 : 24,
                   .name = version < 9 ? 24 : 32},
        .chunk = {.size = 24, .type = 0, .row = 18},
        .type = {.module = 24, .arguments = 48, .pointee = BY_VERSION(16, 8, 8, 16, 16)},
        .module = {.assembly = BY_VERSION(16, 264, 272, 280, 216),
                   .importer = version < 7 ? 32 : 24,
                   .loaded_image = BY_VERSION(112, 112, 120, 120, 128)},
        .patchpoints = {.size = BY_VERSION(20, 32, 32, 32, 40),
                        .local_count = BY_VERSION(0, 8, 8, 8, 16)},
        .emitted = {.tables = version < 7 ? 1392 : 1368,
                    .table_size = version < 7 ? 88 : 80,
                    .strings = version < 7 ? 5712 : 5328,
                    .blobs = version < 7 ? 5848 : 5456},
    };
}

#define FIELD(type, field, member)                                                                 \
    { type, field, offsetof(struct clr_layout, member) }

static const struct {
    const char *type, *field;
    size_t member;
} FIELDS[] = {
    FIELD("RangeSection", "Flags", section.flags),
    FIELD("RangeSection", "HeapList", section.heap),
    FIELD("RangeSection", "R2RModule", section.module),
    FIELD("CodeHeapListNode", "MapBase", heap.base),
    FIELD("CodeHeapListNode", "HeaderMap", heap.map),
    FIELD("RealCodeHeader", "MethodDesc", header.method),
    FIELD("RealCodeHeader", "NumUnwindInfos", header.unwind_count),
    FIELD("RealCodeHeader", "UnwindInfos", header.unwind_records),
    FIELD("MethodDesc", "Flags3AndTokenRemainder", method.row),
    FIELD("MethodDesc", "ChunkIndex", method.chunk_index),
    FIELD("MethodDesc", "Flags", method.flags),
    FIELD("StoredSigMethodDesc", "Sig", method.signature),
    FIELD("StoredSigMethodDesc", "cSig", method.signature_size),
    FIELD("DynamicMethodDesc", "MethodName", method.name),
    FIELD("MethodDescChunk", "!", chunk.size),
    FIELD("MethodDescChunk", "MethodTable", chunk.type),
    FIELD("MethodDescChunk", "FlagsAndTokenRange", chunk.row),
    FIELD("MethodTable", "Module", type.module),
    FIELD("MethodTable", "PerInstInfo", type.arguments),
    FIELD("ParamTypeDesc", "TypeArg", type.pointee),
    FIELD("Module", "PEAssembly", module.assembly),
    FIELD("PEImage", "LoadedImageLayout", module.loaded_image),
};

// The contract versions that this code understands. A descriptor gives only offsets. The meaning of
// flags and the search algorithms depend on these versions.
static const struct {
    const char *name;
    int version;
} CONTRACTS[] = {{"ExecutionManager", 2}, {"Loader", 1}, {"RuntimeTypeSystem", 1}};

static const cJSON *member_of(const cJSON *object, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static struct error *take_offsets(struct clr_layout *layout, const cJSON *descriptor) {
    const cJSON *types = member_of(descriptor, "types");
    if (!cJSON_IsObject(types))
        return error_new("unsupported", "the runtime's contract descriptor is malformed");
    for (size_t index = 0; index < COUNT_OF(CONTRACTS); index++) {
        const cJSON *version = member_of(member_of(descriptor, "contracts"), CONTRACTS[index].name);
        if (version && version->valueint != CONTRACTS[index].version)
            return error_new("unsupported", "the runtime has an unknown version of the contract %s",
                             CONTRACTS[index].name);
    }
    for (size_t index = 0; index < COUNT_OF(FIELDS); index++) {
        const cJSON *offset = member_of(member_of(types, FIELDS[index].type), FIELDS[index].field);
        if (!offset)
            continue;
        if (cJSON_IsArray(offset)) // with its type
            offset = offset->child;
        if (!cJSON_IsNumber(offset) || offset->valueint < 0 || offset->valueint > LARGEST_OFFSET)
            return error_new("unsupported", "the runtime's contract descriptor has a bad %s.%s",
                             FIELDS[index].type, FIELDS[index].field);
        *(uint32_t *)((char *)layout + FIELDS[index].member) = (uint32_t)offset->valueint;
    }
    return NULL;
}

struct error *clr_layout_take_descriptor(struct clr_layout *layout, const char *text) {
    cJSON *descriptor = cJSON_Parse(text);
    struct error *error = take_offsets(layout, descriptor);
    cJSON_Delete(descriptor);
    return error;
}

static struct error *read_descriptor(struct clr_layout *layout, struct remote *memory,
                                     uint64_t address) {
    struct reader reader = {.memory = memory};
    uint64_t size = read_integer(&reader, address + DESCRIPTOR_TEXT_SIZE, sizeof(uint32_t));
    SCOPED_FREE char *text = size < LARGEST_DESCRIPTOR ? xcalloc(1, size + 1) : NULL;
    if (!text || !remote_read(memory, read_word(&reader, address + DESCRIPTOR_TEXT), text, size))
        return error_new("unsupported", "the runtime's contract descriptor cannot be read");
    return clr_layout_take_descriptor(layout, text);
}

uint64_t clr_dac_variable(const struct clr_layout *layout, struct remote *memory, unsigned slot) {
    struct reader reader = {.memory = memory};
    if (layout->version > 6)
        return read_word(&reader, layout->dac_table + slot * WORD);
    uint64_t offset =
        read_integer(&reader, layout->dac_table + slot * sizeof(uint32_t), sizeof(uint32_t));
    return offset ? layout->bias + offset : 0;
}

struct error *clr_layout_read(const struct elf_image *image, struct remote *memory, uint64_t bias,
                              struct clr_layout *layout) {
    struct version version;
    uint64_t dac_table, descriptor;
    if (!find_version(elf_image_file(image), ".data", &version) &&
        !find_version(elf_image_file(image), ".rodata", &version))
        return error_new("unsupported", "this build of .NET does not say which version it is");
    if (version.major < CLR_OLDEST || version.major > CLR_NEWEST)
        return error_new("unsupported", "only .NET %d to %d can be read from outside, not %u.%u",
                         CLR_OLDEST, CLR_NEWEST, version.major, version.minor);
    if (!elf_image_find_export(image, "g_dacTable", &dac_table))
        return error_new("unsupported", "this build of .NET does not export g_dacTable");
    *layout = clr_layout_built_in(version.major);
    layout->minor = version.minor;
    layout->patch = version.patch;
    layout->bias = bias;
    layout->dac_table = bias + dac_table;
    layout->ranges = clr_dac_variable(layout, memory, 0);
    if (!layout->ranges)
        return error_new("starting", "the runtime has not started yet");
    if (!elf_image_find_export(image, "DotNetRuntimeContractDescriptor", &descriptor))
        return NULL;
    return read_descriptor(layout, memory, bias + descriptor);
}
