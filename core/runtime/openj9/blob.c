// Parses the DDR blob. It holds a header, then each structure with its fields and constants, and
// then all their names.
#include "base/cursor.h"
#include "base/memory.h"
#include "runtime/openj9/layout.h"
#include "symbols/span.h"

enum {
    FIELD_SIZE = 12,
    LARGEST_OFFSET = 1 << 20
};

struct wanted {
    const char *type, *field; // without a field, the type's size is wanted
    enum {
        NEEDED,
        OPTIONAL,
        FIXED
    } need;
    uint32_t number; // the place in the layout, or the offset that a fixed field must have
};

#define INTO(member) offsetof(struct j9_layout, member)

static const struct wanted WANTED[] = {
    {"J9JavaVM", "mainThread", NEEDED, INTO(vm.main_thread)},
    {"J9JavaVM", "j9ras", NEEDED, INTO(vm.ras)},
    {"J9JavaVM", "jitConfig", NEEDED, INTO(vm.jit)},
    {"J9JavaVM", "omrVM", NEEDED, INTO(vm.omr)},
    {"J9JavaVM", "managementData", NEEDED, INTO(vm.management)},
    {"J9JavaVM", "exclusiveAccessState", NEEDED, INTO(vm.exclusive_state)},
    {"J9JavaVM", "callInReturnPC", NEEDED, INTO(vm.call_in_pc)},
    {"J9JavaVM", "impdep1PC", OPTIONAL, INTO(vm.placeholder_pc)},
    {"J9JavaVM", "cInterpreter", NEEDED, INTO(vm.interpreter_glue)},
    {"J9VMThread", "jitReturnAddress", NEEDED, INTO(thread.jit_return)},
    {"J9VMThread", "floatTemp1", NEEDED, INTO(thread.float_temp)},
    {"J9VMThread", "stackObject", NEEDED, INTO(thread.stack)},
    {"J9VMThread", "osThread", NEEDED, INTO(thread.os_thread)},
    {"J9VMThread", "omrVMThread", NEEDED, INTO(thread.omr)},
    {"J9VMThread", "linkNext", NEEDED, INTO(thread.next)},
    {"J9VMThread", "linkPrevious", NEEDED, INTO(thread.previous)},
    {"J9VMThread", "entryLocalStorage", NEEDED, INTO(thread.entry)},
    {"J9VMThread", "j2iFrame", NEEDED, INTO(thread.j2i_frame)},
    {"J9JITConfig", "translationArtifacts", NEEDED, INTO(jit.code_tables)},
    {"J9JITConfig", "i2jReturnTable", NEEDED, INTO(jit.return_table)},
    {"J9AVLTree", "rootNode", NEEDED, INTO(code_table.root)},
    {"J9JITHashTable", "start", NEEDED, INTO(code_table.start)},
    {"J9JITHashTable", "end", NEEDED, INTO(code_table.end)},
    {"J9JITHashTable", "buckets", NEEDED, INTO(code_table.buckets)},
    {"J9ROMClass", "optionalFlags", NEEDED, INTO(rom_class.optional_flags)},
    {"J9ROMClass", "optionalInfo", NEEDED, INTO(rom_class.optional_info)},
    {"J9ROMClass", "staticSplitMethodRefIndexes", NEEDED, INTO(rom_class.static_splits)},
    {"J9ROMClass", "specialSplitMethodRefIndexes", NEEDED, INTO(rom_class.special_splits)},
    {"J9VMEntryLocalStorage", "machineSPSaveSlot", NEEDED, INTO(machine_sp)},
    {"J9Thread", "handle", OPTIONAL, INTO(pthread)},
    {"OMR_VMThread", "threadName", NEEDED, INTO(thread_name)},
    {"OMR_VM", "exclusiveVMAccessStats", NEEDED, INTO(last_pause)},
    {"J9JavaLangManagementData", "totalClassUnloads", NEEDED, INTO(unloaded_classes)},
    {"J9JITExceptionTable", "hotness", OPTIONAL, INTO(hotness)},
    {"J9SFJ2IFrame", NULL, NEEDED, INTO(j2i_frame_size)},

    {"J9VMThread", "javaVM", FIXED, J9_THREAD_VM},
    {"J9VMThread", "arg0EA", FIXED, J9_THREAD_ARGUMENTS},
    {"J9VMThread", "sp", FIXED, J9_THREAD_SP},
    {"J9VMThread", "pc", FIXED, J9_THREAD_PC},
    {"J9VMThread", "literals", FIXED, J9_THREAD_METHOD},
    {"J9JavaStack", "end", FIXED, J9_STACK_END},
    {"J9VMEntryLocalStorage", "oldEntryLocalStorage", FIXED, J9_ENTRY_OLDER},
    {"J9VMEntryLocalStorage", "i2jState", FIXED, J9_ENTRY_CALLER},
    {"J9Method", "bytecodes", FIXED, J9_METHOD_BYTECODES},
    {"J9Method", "constantPool", FIXED, J9_METHOD_POOL},
    {"J9ConstantPool", "ramClass", FIXED, J9_POOL_CLASS},
    {"J9ConstantPool", "romConstantPool", FIXED, J9_POOL_ROM},
    {"J9Class", "romClass", FIXED, J9_CLASS_ROM},
    {"J9ROMClass", "className", FIXED, J9_ROM_CLASS_NAME},
    {"J9ROMMethod", "tempCount", FIXED, 18},
    {"J9JITExceptionTable", "ramMethod", FIXED, J9_BODY_METHOD},
    {"J9JITExceptionTable", "totalFrameSize", FIXED, J9_BODY_FRAME_SLOTS},
    {"J9JITExceptionTable", "flags", FIXED, J9_BODY_FLAGS},
    {"J9JITExceptionTable", "gcStackAtlas", FIXED, J9_BODY_ATLAS},
    {"J9JITExceptionTable", "inlinedCalls", FIXED, J9_BODY_INLINED},
    {"J9JITStackAtlas", "numberOfMaps", FIXED, J9_ATLAS_MAP_COUNT},
};

static struct span name_at(struct cursor names, uint32_t offset) {
    cursor_take(&names, offset);
    uint16_t size = cursor_u16(&names);
    const char *text = cursor_take(&names, size);
    return text ? (struct span){text, text + size} : span_of("");
}

static int64_t find_field(struct cursor fields, struct cursor names, const char *wanted) {
    while (fields.left && !fields.failed) {
        struct span name = name_at(names, cursor_u32(&fields));
        cursor_u32(&fields); // its type
        uint32_t offset = cursor_u32(&fields);
        if (span_equals(name, wanted))
            return offset;
    }
    return -1;
}

static void read_structure(struct cursor *structures, struct cursor names, int64_t *found) {
    struct span name = name_at(names, cursor_u32(structures));
    cursor_u32(structures); // its superclass
    uint64_t size = cursor_u32(structures);
    uint64_t field_count = cursor_u32(structures), constant_count = cursor_u32(structures);
    struct cursor fields = cursor_split(structures, field_count * FIELD_SIZE);
    cursor_take(structures, constant_count * FIELD_SIZE);
    for (size_t index = 0; index < COUNT_OF(WANTED); index++)
        if (found[index] < 0 && span_equals(name, WANTED[index].type))
            found[index] = WANTED[index].field ? find_field(fields, names, WANTED[index].field)
                                               : (int64_t)size;
}

struct error *j9_layout_parse(const void *blob, size_t size, struct j9_layout *layout) {
    struct cursor cursor = cursor_over(blob, size);
    uint32_t version = cursor_u32(&cursor);
    uint8_t word_size = (uint8_t)(cursor_u32(&cursor) >> 8);
    uint32_t structure_bytes = cursor_u32(&cursor), name_bytes = cursor_u32(&cursor);
    uint32_t count = cursor_u32(&cursor);
    struct cursor structures = cursor_split(&cursor, structure_bytes);
    struct cursor names = cursor_split(&cursor, name_bytes);
    int64_t found[COUNT_OF(WANTED)];
    memset(found, 0xff, sizeof found);
    while (count-- && !structures.failed)
        read_structure(&structures, names, found);
    if (version != 1 || word_size != sizeof(uint64_t) || cursor.failed || structures.failed)
        return error_new("unsupported", "its j9ddr.dat is damaged, or of an unknown format");

    *layout = (struct j9_layout){0};
    for (const struct wanted *wanted = WANTED; wanted < WANTED + COUNT_OF(WANTED); wanted++) {
        int64_t offset = found[wanted - WANTED];
        if (offset < 0 && wanted->need == OPTIONAL)
            continue;
        if (offset < 0 || offset > LARGEST_OFFSET ||
            (wanted->need == FIXED && offset != wanted->number))
            return error_new("unsupported", "its j9ddr.dat lacks %s.%s, or has it in a new place",
                             wanted->type, wanted->field ? wanted->field : "size");
        if (wanted->need != FIXED)
            memcpy((char *)layout + wanted->number, &(uint32_t){(uint32_t)offset},
                   sizeof(uint32_t));
    }
    return NULL;
}
