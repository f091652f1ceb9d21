#include "runtime/openj9/vm.h"

#include "base/clock.h"
#include "base/memory.h"

enum {
    MOST_CACHED = 8 << 20,
    MOST_CODE_TABLES = 4096,
    BALANCE_BITS = 3,
};

uint64_t j9_read_relative(struct reader *reader, uint64_t address) {
    int32_t offset = (int32_t)read_integer(reader, address, sizeof offset);
    return offset ? address + (uint64_t)(int64_t)offset : 0;
}

// The tables are the nodes of a tree, each of which starts with the offsets of its two children.
static void read_code_tables(struct j9_vm *vm, uint64_t root) {
    const __typeof__(vm->layout.code_table) *fields = &vm->layout.code_table;
    struct reader reader = j9_reader(vm);
    VECTOR(uint64_t) nodes = {0};
    vector_push(&nodes, root & ~(uint64_t)BALANCE_BITS);
    for (size_t index = 0; index < nodes.count && index < MOST_CODE_TABLES; index++) {
        uint64_t node = nodes.items[index];
        struct j9_code_table table = {read_word(&reader, node + fields->start),
                                      read_word(&reader, node + fields->end),
                                      read_word(&reader, node + fields->buckets)};
        if (table.start < table.end && !reader.failed && !j9_code_table_of(vm, table.start) &&
            vm->code_tables.count < MOST_CODE_TABLES)
            vector_push(&vm->code_tables, table);
        for (uint64_t link = node; link < node + 2 * WORD; link += WORD) {
            uint64_t offset = read_word(&reader, link) & ~(uint64_t)BALANCE_BITS;
            if (offset)
                vector_push(&nodes, link + offset);
        }
    }
    vector_free(&nodes);
}

// The compiler starts after the VM, or never, and adds code caches as it needs them.
void j9_vm_look_for_code(struct j9_vm *vm) {
    if (vm->has_looked_for_code)
        return;
    vm->has_looked_for_code = true;
    struct reader reader = j9_reader(vm);
    uint64_t jit = read_word(&reader, vm->address + vm->layout.vm.jit);
    if (!jit)
        return;
    uint64_t points = read_word(&reader, jit + vm->layout.jit.return_table);
    uint64_t tree = read_word(&reader, jit + vm->layout.jit.code_tables);
    uint64_t root = read_word(&reader, tree + vm->layout.code_table.root);
    if (root && remote_read(vm->pages, points, vm->return_points, sizeof vm->return_points))
        read_code_tables(vm, root);
}

const struct j9_code_table *j9_code_table_of(const struct j9_vm *vm, uint64_t pc) {
    vector_each (table, &vm->code_tables)
        if (pc >= table->start && pc < table->end)
            return table;
    return NULL;
}

bool j9_is_return_point(const struct j9_vm *vm, uint64_t pc) {
    for (size_t index = 0; pc && index < J9_RETURN_POINTS; index++)
        if (vm->return_points[index] == pc)
            return true;
    return false;
}

// Starts a new epoch, and returns true, if `sign` shows that a pause has begun. The VM may free
// things until the pause ends, so the sign is stored only after that.
static bool advance(struct j9_epoch *epoch, uint64_t sign, bool is_pausing) {
    if (sign == epoch->sign)
        return false;
    epoch->number++;
    epoch->since = clock_now();
    if (!is_pausing)
        epoch->sign = sign;
    return true;
}

static bool update_epochs(struct j9_vm *vm) {
    struct reader reader = {.memory = vm->live};
    uint64_t pause = read_word(&reader, vm->last_pause_at);
    if (reader.failed || pause == vm->code.sign)
        return false;
    bool is_pausing = read_word(&reader, vm->address + vm->layout.vm.exclusive_state);
    uint64_t unloaded = read_word(&reader, vm->unloaded_classes_at);
    if (reader.failed)
        return false;
    advance(&vm->classes, unloaded, is_pausing);
    return advance(&vm->code, pause, is_pausing);
}

struct j9_vm *j9_vm_open(uint64_t address, const struct j9_layout *layout, struct remote *live,
                         struct remote *pages, bool wants_lines) {
    struct j9_vm *vm = xcalloc(1, sizeof *vm);
    *vm = (struct j9_vm){.layout = *layout,
                         .address = address,
                         .live = live,
                         .pages = pages,
                         .wants_lines = wants_lines,
                         .code.number = 1,
                         .classes.number = 1};
    struct reader reader = {.memory = live};
    vm->call_in_pc = read_word(&reader, address + layout->vm.call_in_pc);
    vm->interpreter_glue = read_word(&reader, address + layout->vm.interpreter_glue);
    if (layout->vm.placeholder_pc)
        vm->placeholder_pc = read_word(&reader, address + layout->vm.placeholder_pc);
    vm->last_pause_at = read_word(&reader, address + layout->vm.omr) + layout->last_pause;
    vm->unloaded_classes_at =
        read_word(&reader, address + layout->vm.management) + layout->unloaded_classes;
    update_epochs(vm);
    return vm;
}

static void drop_caches(struct j9_vm *vm) {
    arena_free(&vm->arena);
    id_map_free(&vm->methods);
    id_map_free(&vm->bodies);
    id_map_free(&vm->sites);
}

void j9_vm_close(struct j9_vm *vm) {
    if (!vm)
        return;
    drop_caches(vm);
    vector_free(&vm->code_tables);
    id_map_free(&vm->threads);
    interner_free(&vm->labels);
    buffer_free(&vm->scratch);
    free(vm);
}

void j9_vm_begin_batch(struct j9_vm *vm) {
    if (vm->arena.total > MOST_CACHED)
        drop_caches(vm);
    update_epochs(vm);
    vm->has_looked_for_code = false;
}

bool j9_vm_freed_meanwhile(struct j9_vm *vm) {
    bool has_read = vm->has_read;
    vm->has_read = false;
    return has_read && update_epochs(vm);
}
