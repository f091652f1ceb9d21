#include <fcntl.h>

#include "base/memory.h"
#include "bind/bind.h"
#include "elf/debug_search.h"
#include "elf/elf_image.h"
#include "runtime/hotspot/jvm_alloc.h"
#include "runtime/hotspot/jvm_epoch.h"

struct jvm_view {
    struct remote_process process;
    struct vmstructs *vm;
    struct elf_image *image; // of libjvm.so
    uint64_t bias;
    pid_t pid;
    struct jvm_epoch epoch; // its number is 0 until it was needed
};

static const struct bind_class jvm_class;

static bool find_export(void *context, const char *name, uint64_t *address) {
    const struct jvm_view *jvm = context;
    if (!elf_image_find_symbol(jvm->image, name, address))
        return false;
    *address += jvm->bias;
    return true;
}

static const struct vmstructs *check_vm(lua_State *L) {
    const struct jvm_view *jvm = bind_check_handle(L, 1, &jvm_class);
    return jvm->vm;
}

static int jvm_version(lua_State *L) {
    struct vm_version version = vmstructs_version(check_vm(L));
    lua_pushinteger(L, version.major);
    lua_pushstring(L, version.release);
    return 2;
}

static int jvm_can_be_walked(lua_State *L) {
    struct jvm_layout layout;
    return bind_outcome(L, jvm_layout_load(check_vm(L), &layout));
}

// The arguments of `can_be_probed` say where to look.
static bool search_debug_file(void *context, const struct debug_query *query) {
    lua_State *L = context;
    const struct jvm_view *jvm = lua_touserdata(L, lua_gettop(L));
    const char *path = lua_tostring(L, 2);
    for (int index = 3; index < lua_gettop(L); index++)
        if (debug_search_tree(query, lua_tostring(L, index), path) ||
            debug_search_files(query, lua_tostring(L, index), path))
            return true;
    char link[32];
    (void)snprintf(link, sizeof link, "/proc/%d/root", jvm->pid);
    SCOPED_FD int root = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return debug_search_root(query, root, path) ||
           debug_search_tree(query, SYSTEM_DEBUG_FOLDER, path);
}

static int jvm_can_be_probed(lua_State *L) {
    struct jvm_view *jvm = bind_check_handle(L, 1, &jvm_class);
    for (int index = 2; index == 2 || index <= lua_gettop(L); index++)
        bind_check_text(L, index);
    lua_pushlightuserdata(L, jvm);
    struct jvm_alloc alloc = {0};
    struct allocator_probe probes[ALLOCATOR_PROBES];
    // An image looks for its debug file only once, and the view's own has done so in vain.
    struct jvm_view again = {.bias = jvm->bias};
    struct error *error =
        elf_image_open(fcntl(elf_image_file(jvm->image)->fd, F_DUPFD_CLOEXEC, 0), &again.image);
    if (error)
        return bind_failure(L, error);
    elf_image_set_debug_finder(again.image, (struct debug_finder){search_debug_file, L});
    error = jvm_alloc_find(&alloc, jvm->vm, (struct vm_exports){find_export, &again}, probes);
    elf_image_close(again.image);
    return bind_outcome(L, error);
}

static int jvm_may_have_freed_code(lua_State *L) {
    struct jvm_view *jvm = bind_check_handle(L, 1, &jvm_class);
    struct jvm_layout layout = {
        .version = vmstructs_version(jvm->vm).major,
        .collected_heap = jvm_member(jvm->vm, "Universe", "_collectedHeap"),
        .collections = jvm_member(jvm->vm, "CollectedHeap", "_total_collections"),
    };
    bool has_freed;
    if (jvm->epoch.number) {
        has_freed = jvm_epoch_update(&jvm->epoch, &jvm->process.remote);
    } else {
        jvm_epoch_start(&jvm->epoch, &jvm->process.remote, &layout,
                        (struct vm_exports){find_export, jvm});
        has_freed = jvm->epoch.quiet_since;
    }
    bool can_tell =
        layout.collected_heap.size && layout.collections.size && !jvm->epoch.sweeps_unseen;
    lua_pushboolean(L, has_freed || !can_tell);
    return 1;
}

static int jvm_flag(lua_State *L) {
    const struct vmstructs *vm = check_vm(L);
    struct vm_flag flag;
    struct error *error = vmstructs_flag(vm, bind_check_text(L, 2), &flag);
    if (error)
        return bind_failure(L, error);
    switch (flag.kind) {
    case VM_FLAG_BOOLEAN:
        lua_pushboolean(L, flag.integer != 0);
        break;
    case VM_FLAG_INTEGER:
        lua_pushinteger(L, flag.integer);
        break;
    case VM_FLAG_REAL:
        lua_pushnumber(L, flag.real);
        break;
    case VM_FLAG_TEXT:
        lua_pushstring(L, flag.text);
        break;
    }
    return 1;
}

static int push_nil(lua_State *L) {
    lua_pushnil(L);
    return 1;
}

static int jvm_field(lua_State *L) {
    const struct vmstructs *vm = check_vm(L);
    const struct vm_field *found =
        vmstructs_field(vm, bind_check_text(L, 2), bind_check_text(L, 3));
    if (!found)
        return push_nil(L);
    struct vm_field field = *found;
    lua_newtable(L);
    bind_set_text(L, "type", field.type[0] ? field.type : NULL);
    if (field.is_static)
        bind_set_integer(L, "address", (lua_Integer)field.address);
    else
        bind_set_integer(L, "offset", (lua_Integer)field.offset);
    return 1;
}

static int jvm_type_size(lua_State *L) {
    const struct vmstructs *vm = check_vm(L);
    uint64_t size;
    if (!vmstructs_type_size(vm, bind_check_text(L, 2), &size))
        return push_nil(L);
    lua_pushinteger(L, (lua_Integer)size);
    return 1;
}

static int jvm_constant(lua_State *L) {
    const struct vmstructs *vm = check_vm(L);
    int64_t value;
    if (!vmstructs_constant(vm, bind_check_text(L, 2), &value))
        return push_nil(L);
    lua_pushinteger(L, value);
    return 1;
}

static void release_jvm(void *state) {
    struct jvm_view *jvm = state;
    vmstructs_free(jvm->vm);
    if (jvm->image)
        elf_image_close(jvm->image);
    if (jvm->process.pid)
        remote_process_close(&jvm->process);
}

static const luaL_Reg jvm_methods[] = {
    {"can_be_probed", jvm_can_be_probed},
    {"can_be_walked", jvm_can_be_walked},
    {"constant", jvm_constant},
    {"field", jvm_field},
    {"flag", jvm_flag},
    {"may_have_freed_code", jvm_may_have_freed_code},
    {"type_size", jvm_type_size},
    {"version", jvm_version},
    {0},
};

static const struct bind_class jvm_class = {
    .name = "HotSpot",
    .size = sizeof(struct jvm_view),
    .methods = jvm_methods,
    .release = release_jvm,
};

static struct error *load(struct jvm_view *jvm, pid_t pid, int library_fd, uint64_t base) {
    TRY(elf_image_open(library_fd, &jvm->image));
    TRY(remote_process_open(&jvm->process, pid));
    uint64_t first;
    if (!elf_image_address_of_offset(jvm->image, 0, &first))
        return error_new("unsupported", "libjvm.so does not load its own header");
    jvm->bias = base - first;
    jvm->pid = pid;
    return vmstructs_load(&jvm->process.remote, (struct vm_exports){find_export, jvm}, &jvm->vm);
}

static int open_jvm(lua_State *L) {
    pid_t pid = bind_check_pid(L, 1);
    bind_check_fd(L, 2);
    uint64_t base = (uint64_t)luaL_checkinteger(L, 3);
    struct jvm_view *jvm = bind_new_handle(L, &jvm_class);
    struct error *error = load(jvm, pid, bind_take_fd(L, 2), base);
    if (!error)
        return 1;
    bind_close_handle(L, lua_gettop(L), &jvm_class);
    return bind_failure(L, error);
}

static int open_module(lua_State *L) {
    static const luaL_Reg functions[] = {{"open", open_jvm}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

const luaL_Reg hotspot_modules[] = {{"jitprof.native.hotspot", open_module}, {0}};
