#include <errno.h>
#include <fcntl.h>

#include "bind/bind.h"
#include "linux/bpf_object.h"

struct ring_handle {
    struct ring_buffer *ring;
    struct buffer record;
};

static void release_object(void *state) {
    object_close(state);
}

static void release_link(void *state) {
    bpf_link__destroy(*(struct bpf_link **)state);
}

static void release_ring(void *state) {
    struct ring_handle *handle = state;
    ring_buffer__free(handle->ring);
    buffer_free(&handle->record);
}

static const struct bind_class object_class, ring_class;
static const struct bind_class link_class = {"BpfLink", sizeof(struct bpf_link *), NULL,
                                             release_link};

// Returning an error stops libbpf after this record, which it counts as read.
static int take_one(void *context, void *bytes, size_t size) {
    struct ring_handle *handle = context;
    buffer_append(&handle->record, bytes, size);
    return -ECANCELED;
}

static int ring_next(lua_State *L) {
    struct ring_handle *handle = bind_check_handle(L, 1, &ring_class);
    handle->record.size = 0;
    if (ring_buffer__consume(handle->ring) != -ECANCELED)
        return 0;
    lua_pushlstring(L, buffer_text(&handle->record), handle->record.size);
    return 1;
}

static const luaL_Reg ring_methods[] = {{"next", ring_next}, {0}};
static const struct bind_class ring_class = {"BpfRing", sizeof(struct ring_handle), ring_methods,
                                             release_ring};

static struct loaded_object *check_object(lua_State *L) {
    return bind_check_handle(L, 1, &object_class);
}

static const struct bpf_map *check_map(lua_State *L) {
    const struct bpf_object *object = check_object(L)->object;
    const struct bpf_map *map = bpf_object__find_map_by_name(object, bind_check_text(L, 2));
    luaL_argcheck(L, map, 2, "no such map");
    return map;
}

static const char *check_bytes(lua_State *L, int index, size_t wanted) {
    size_t size;
    luaL_checktype(L, index, LUA_TSTRING);
    const char *bytes = lua_tolstring(L, index, &size);
    if (size != wanted)
        luaL_argerror(L, index, lua_pushfstring(L, "must be %I bytes", (lua_Integer)wanted));
    return bytes;
}

// 0 unless the map has a value for each CPU.
static size_t cpu_count(const struct bpf_map *map) {
    enum bpf_map_type type = bpf_map__type(map);
    bool per_cpu = type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
                   type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
    int count = per_cpu ? libbpf_num_possible_cpus() : 0;
    return count > 0 ? (size_t)count : 0;
}

// The values of all CPUs travel together, each padded to 8 bytes.
static size_t transfer_size(const struct bpf_map *map) {
    size_t size = bpf_map__value_size(map), cpus = cpu_count(map);
    return cpus ? (size + 7) / 8 * 8 * cpus : size;
}

// Whether the key was there. Raises for any other failure.
static bool check_result(lua_State *L, int result, const char *action, const struct bpf_map *map) {
    errno = -result;
    if (result && result != -ENOENT)
        bind_try(L, error_errno("cannot %s the BPF map %s", action, bpf_map__name(map)));
    return result == 0;
}

static int maps(lua_State *L) {
    const struct bpf_object *object = check_object(L)->object;
    lua_newtable(L);
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
        lua_newtable(L);
        bind_set_integer(L, "key_size", bpf_map__key_size(map));
        bind_set_integer(L, "value_size", bpf_map__value_size(map));
        bind_set_integer(L, "capacity", bpf_map__max_entries(map));
        bind_set_integer(L, "cpus", (lua_Integer)cpu_count(map));
        bind_set_boolean(L, "is_ring", bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF);
        // libbpf puts the object's name before that of a section of globals.
        const char *name = bpf_map__name(map), *section = strchr(name, '.');
        lua_setfield(L, -2, section && bpf_map__is_internal(map) ? section : name);
    }
    return 1;
}

static int programs(lua_State *L) {
    const struct bpf_object *object = check_object(L)->object;
    lua_newtable(L);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        bind_set_text(L, bpf_program__name(each), bpf_program__section_name(each));
    return 1;
}

static int constant_size(lua_State *L) {
    const struct loaded_object *loaded = check_object(L);
    size_t size;
    if (!object_constant(loaded, bind_check_text(L, 2), &size))
        return 0;
    lua_pushinteger(L, (lua_Integer)size);
    return 1;
}

static int set_constant(lua_State *L) {
    const struct loaded_object *loaded = check_object(L);
    size_t size = 0;
    void *place = object_constant(loaded, bind_check_text(L, 2), &size);
    // Once loaded, the constants are read-only memory.
    if (!place || bpf_map__fd(bpf_object__find_map_by_name(loaded->object, ".rodata")) >= 0)
        return luaL_argerror(L, 2, "no such constant can be set");
    memcpy(place, check_bytes(L, 3, size), size);
    return 0;
}

static int load(lua_State *L) {
    return bind_outcome(L, object_load(check_object(L)));
}

static int attach(lua_State *L) {
    const struct bpf_object *object = check_object(L)->object;
    const struct bpf_program *program =
        bpf_object__find_program_by_name(object, bind_check_text(L, 2));
    luaL_argcheck(L, program, 2, "no such program");
    struct uprobe uprobe = {0};
    if (!lua_isnoneornil(L, 3)) {
        uprobe = (struct uprobe){.path = bind_field_text(L, 3, "path", NULL),
                                 .symbol = bind_field_text(L, 3, "symbol", NULL),
                                 .pid = (int)bind_field_integer(L, 3, "pid", 1, INT32_MAX, -1),
                                 .on_return = bind_field_boolean(L, 3, "on_return", false)};
        luaL_argcheck(L, uprobe.path && uprobe.symbol, 3, "needs a path and a symbol");
    }
    struct bpf_link **link = bind_new_handle(L, &link_class);
    struct error *error = object_attach(program, uprobe.path ? &uprobe : NULL, link);
    return error ? bind_failure(L, error) : 1;
}

static int lookup(lua_State *L) {
    const struct bpf_map *map = check_map(L);
    size_t key_size = bpf_map__key_size(map), size = transfer_size(map);
    const char *key = check_bytes(L, 3, key_size);
    char *value = lua_newuserdatauv(L, size, 0);
    if (!check_result(L, bpf_map__lookup_elem(map, key, key_size, value, size, 0), "read", map))
        return 0;
    lua_pushlstring(L, value, size);
    return 1;
}

static int update(lua_State *L) {
    const struct bpf_map *map = check_map(L);
    size_t key_size = bpf_map__key_size(map), size = transfer_size(map);
    const char *key = check_bytes(L, 3, key_size), *value = check_bytes(L, 4, size);
    int result = bpf_map__update_elem(map, key, key_size, value, size, BPF_ANY);
    if (result == -E2BIG)
        bind_try(L, error_new("limit", "the BPF map %s has room for no such key: it holds %u",
                              bpf_map__name(map), bpf_map__max_entries(map)));
    check_result(L, result, "write", map);
    return 0;
}

static int remove_key(lua_State *L) {
    const struct bpf_map *map = check_map(L);
    size_t size = bpf_map__key_size(map);
    int result = bpf_map__delete_elem(map, check_bytes(L, 3, size), size, 0);
    lua_pushboolean(L, check_result(L, result, "delete from", map));
    return 1;
}

static int next_key(lua_State *L) {
    const struct bpf_map *map = check_map(L);
    size_t size = bpf_map__key_size(map);
    const char *key = lua_isnoneornil(L, 3) ? NULL : check_bytes(L, 3, size);
    char *next = lua_newuserdatauv(L, size, 0);
    if (!check_result(L, bpf_map__get_next_key(map, key, next, size), "list", map))
        return 0;
    lua_pushlstring(L, next, size);
    return 1;
}

static int open_ring(lua_State *L) {
    const struct bpf_map *map = check_map(L);
    struct ring_handle *handle = bind_new_handle(L, &ring_class);
    int *fd = bind_new_file(L, "a BPF ring buffer");
    *fd = fcntl(bpf_map__fd(map), F_DUPFD_CLOEXEC, 0);
    handle->ring = *fd < 0 ? NULL : ring_buffer__new(*fd, take_one, handle, NULL);
    if (!handle->ring)
        bind_try(L, error_errno("cannot read the BPF ring buffer %s", bpf_map__name(map)));
    return 2;
}

static const luaL_Reg object_methods[] = {
    {"maps", maps},
    {"programs", programs},
    {"constant_size", constant_size},
    {"set_constant", set_constant},
    {"load", load},
    {"attach", attach},
    {"lookup", lookup},
    {"update", update},
    {"delete", remove_key},
    {"next_key", next_key},
    {"open_ring", open_ring},
    {0},
};
static const struct bind_class object_class = {"BpfObject", sizeof(struct loaded_object),
                                               object_methods, release_object};

static int open_object(lua_State *L) {
    size_t size;
    luaL_checktype(L, 1, LUA_TSTRING);
    const char *bytes = lua_tolstring(L, 1, &size);
    struct error *error = object_open(bind_new_handle(L, &object_class), bytes, size);
    return error ? bind_failure(L, error) : 1;
}

static int probe(lua_State *L) {
    return bind_outcome(L, object_probe_kernel());
}

const luaL_Reg bind_bpf_module[] = {{"open", open_object}, {"probe", probe}, {0}};
