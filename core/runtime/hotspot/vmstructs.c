#include "runtime/hotspot/vmstructs_state.h"

enum {
    MOST_BASE_CLASSES = 32
};

static int compare_entries(const void *left_entry, const void *right_entry) {
    const struct entry *left = left_entry, *right = right_entry;
    if (left->kind != right->kind)
        return COMPARE(left->kind, right->kind);
    int order = strcmp(left->name, right->name);
    return order ? order : strcmp(left->member, right->member);
}

static const struct entry *find_entry(const struct vmstructs *vm, enum entry_kind kind,
                                      const char *name, const char *member) {
    struct entry key = {.kind = kind, .name = name, .member = member};
    return bsearch(&key, vm->entries.items, vm->entries.count, sizeof key, compare_entries);
}

void vmstructs_sort(struct vmstructs *vm) {
    vector_sort(&vm->entries, compare_entries);
}

void vmstructs_free(struct vmstructs *vm) {
    if (!vm)
        return;
    interner_free(&vm->names);
    vector_free(&vm->entries);
    free(vm);
}

const struct vm_field *vmstructs_field(const struct vmstructs *vm, const char *type,
                                       const char *name) {
    for (unsigned depth = 0; depth < MOST_BASE_CLASSES; depth++) {
        const struct entry *entry = find_entry(vm, ENTRY_FIELD, type, name);
        if (entry)
            return &entry->field;
        entry = find_entry(vm, ENTRY_TYPE, type, "");
        if (!entry)
            break;
        type = entry->type.base;
    }
    return NULL;
}

bool vmstructs_type_size(const struct vmstructs *vm, const char *type, uint64_t *size) {
    const struct entry *entry = find_entry(vm, ENTRY_TYPE, type, "");
    if (entry)
        *size = entry->type.size;
    return entry != NULL;
}

bool vmstructs_constant(const struct vmstructs *vm, const char *name, int64_t *value) {
    const struct entry *entry = find_entry(vm, ENTRY_CONSTANT, name, "");
    if (entry)
        *value = entry->constant;
    return entry != NULL;
}

struct vm_version vmstructs_version(const struct vmstructs *vm) {
    return vm->version;
}

struct error *vmstructs_flag(const struct vmstructs *vm, const char *name, struct vm_flag *flag) {
    const struct entry *entry = find_entry(vm, ENTRY_FLAG, name, "");
    if (!entry)
        return error_new("ENOENT", "this JVM has no flag %s", name);
    const struct flag_type *type = entry->flag.type;
    uint64_t bits;
    if (!type || !remote_read_integer(vm->memory, entry->flag.address, type->size, &bits))
        return error_new("unsupported", "cannot read the JVM's flag %s", name);

    flag->kind = type->kind;
    flag->integer = type->is_signed && type->size == 4 ? (int32_t)bits : (int64_t)bits;
    memcpy(&flag->real, &bits, sizeof flag->real);
    flag->text[0] = '\0';
    if (type->kind == VM_FLAG_TEXT && bits &&
        !remote_read_text(vm->memory, bits, flag->text, sizeof flag->text))
        return error_new("limit", "the JVM's flag %s is unreadable or too long", name);
    return NULL;
}
