// Each number of `struct j9_layout`, with the name that OpenJ9 has for it.
#pragma once

#include "base/memory.h"
#include "runtime/openj9/layout.h"

struct layout_field {
    const char *member;
    size_t place;
    const char *type, *field; // without a field, it is the type's size
    bool is_optional;
};

#define MEMBER(name) #name, offsetof(struct j9_layout, name)

static const struct layout_field LAYOUT_FIELDS[] = {
    {MEMBER(vm.main_thread), "J9JavaVM", "mainThread", false},
    {MEMBER(vm.ras), "J9JavaVM", "j9ras", false},
    {MEMBER(vm.jit), "J9JavaVM", "jitConfig", false},
    {MEMBER(vm.omr), "J9JavaVM", "omrVM", false},
    {MEMBER(vm.management), "J9JavaVM", "managementData", false},
    {MEMBER(vm.exclusive_state), "J9JavaVM", "exclusiveAccessState", false},
    {MEMBER(vm.call_in_pc), "J9JavaVM", "callInReturnPC", false},
    {MEMBER(vm.placeholder_pc), "J9JavaVM", "impdep1PC", true},
    {MEMBER(vm.interpreter_glue), "J9JavaVM", "cInterpreter", false},
    {MEMBER(thread.jit_return), "J9VMThread", "jitReturnAddress", false},
    {MEMBER(thread.float_temp), "J9VMThread", "floatTemp1", false},
    {MEMBER(thread.stack), "J9VMThread", "stackObject", false},
    {MEMBER(thread.os_thread), "J9VMThread", "osThread", false},
    {MEMBER(thread.omr), "J9VMThread", "omrVMThread", false},
    {MEMBER(thread.next), "J9VMThread", "linkNext", false},
    {MEMBER(thread.previous), "J9VMThread", "linkPrevious", false},
    {MEMBER(thread.entry), "J9VMThread", "entryLocalStorage", false},
    {MEMBER(thread.j2i_frame), "J9VMThread", "j2iFrame", false},
    {MEMBER(jit.code_tables), "J9JITConfig", "translationArtifacts", false},
    {MEMBER(jit.return_table), "J9JITConfig", "i2jReturnTable", false},
    {MEMBER(code_table.root), "J9AVLTree", "rootNode", false},
    {MEMBER(code_table.start), "J9JITHashTable", "start", false},
    {MEMBER(code_table.end), "J9JITHashTable", "end", false},
    {MEMBER(code_table.buckets), "J9JITHashTable", "buckets", false},
    {MEMBER(rom_class.optional_flags), "J9ROMClass", "optionalFlags", false},
    {MEMBER(rom_class.optional_info), "J9ROMClass", "optionalInfo", false},
    {MEMBER(rom_class.static_splits), "J9ROMClass", "staticSplitMethodRefIndexes", false},
    {MEMBER(rom_class.special_splits), "J9ROMClass", "specialSplitMethodRefIndexes", false},
    {MEMBER(machine_sp), "J9VMEntryLocalStorage", "machineSPSaveSlot", false},
    {MEMBER(pthread), "J9Thread", "handle", true},
    {MEMBER(thread_name), "OMR_VMThread", "threadName", false},
    {MEMBER(last_pause), "OMR_VM", "exclusiveVMAccessStats", false},
    {MEMBER(unloaded_classes), "J9JavaLangManagementData", "totalClassUnloads", false},
    {MEMBER(hotness), "J9JITExceptionTable", "hotness", true},
    {MEMBER(j2i_frame_size), "J9SFJ2IFrame", NULL, false},
    {MEMBER(tid), NULL, NULL, true}, // it is not in the blob
};

_Static_assert(COUNT_OF(LAYOUT_FIELDS) * sizeof(uint32_t) == sizeof(struct j9_layout),
               "list each member here, and run `make openj9-recording`");

static inline uint32_t *layout_number(struct j9_layout *layout, const struct layout_field *field) {
    return (uint32_t *)((char *)layout + field->place);
}
