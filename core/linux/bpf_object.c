#include "linux/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// This needs errno.h and string.h before it.
#include <bpf/skel_internal.h>

#include "base/memory.h"

enum {
    // The verifier gives its verdict at the end of a long log.
    LOG_TAIL = 1500
};

// libbpf has one log for the whole process. Only Lua's thread calls it.
static struct buffer warnings;

static int keep_warning(enum libbpf_print_level level, const char *format, va_list arguments) {
    if (level == LIBBPF_WARN)
        buffer_vprintf(&warnings, format, arguments);
    if (warnings.size > LOG_TAIL)
        buffer_consume(&warnings, warnings.size - LOG_TAIL);
    return 0;
}

static void start_log(void) {
    buffer_free(&warnings);
    libbpf_set_print(keep_warning);
}

// From errno, and what libbpf has said since start_log.
static struct error *logged_error(const char *action) {
    char cause[128];
    int number = errno;
    libbpf_strerror(number, cause, sizeof cause);
    errno = number;
    struct error *plain = error_errno("%s", action); // for its code
    while (warnings.size && warnings.bytes[warnings.size - 1] == '\n')
        warnings.size--;
    struct error *error = error_new(plain->code, "%s: %s%s%s", action, cause,
                                    warnings.size ? "\n" : "", buffer_text(&warnings));
    error_free(plain);
    buffer_free(&warnings);
    return error;
}

struct error *object_probe_kernel(void) {
    start_log();
    int fd = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, NULL);
    if (fd < 0)
        return error_errno("bpf");
    close(fd);
    return NULL;
}

struct error *object_open(struct loaded_object *loaded, const void *bytes, size_t size) {
    start_log();
    buffer_append(&loaded->file, bytes, size);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "jitprof");
    loaded->object = bpf_object__open_mem(loaded->file.bytes, size, &options);
    return loaded->object ? NULL : logged_error("it is no BPF object file");
}

void object_close(struct loaded_object *loaded) {
    bpf_object__close(loaded->object);
    loaded->object = NULL;
    buffer_free(&loaded->file);
}

void *object_constant(const struct loaded_object *loaded, const char *name, size_t *size) {
    const struct btf *types = bpf_object__btf(loaded->object);
    struct bpf_map *map = bpf_object__find_map_by_name(loaded->object, ".rodata");
    int id = types && map ? btf__find_by_name_kind(types, ".rodata", BTF_KIND_DATASEC) : -1;
    if (id < 0)
        return NULL;
    size_t total = 0;
    char *contents = (char *)bpf_map__initial_value(map, &total);
    const struct btf_type *section = btf__type_by_id(types, (uint32_t)id);
    for (size_t index = 0; contents && index < btf_vlen(section); index++) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(section)[index];
        const struct btf_type *variable = btf__type_by_id(types, place->type);
        const char *own_name = variable ? btf__name_by_offset(types, variable->name_off) : NULL;
        if (own_name && strcmp(own_name, name) == 0 &&
            (size_t)place->offset + place->size <= total) {
            *size = place->size;
            return contents + place->offset;
        }
    }
    return NULL;
}

struct error *object_load(struct loaded_object *loaded) {
    start_log();
    return bpf_object__load(loaded->object) ? logged_error("it cannot be loaded") : NULL;
}

// libbpf writes a second program, which makes the maps and loads the object from within the kernel.
static bool load_from_within(struct loaded_object *loaded, struct object_descriptors *descriptors) {
    LIBBPF_OPTS(gen_loader_opts, loader);
    if (bpf_object__gen_loader(loaded->object, &loader) || bpf_object__load(loaded->object))
        return false;
    size_t size = sizeof(struct bpf_loader_ctx) +
                  descriptors->maps.count * sizeof(struct bpf_map_desc) +
                  sizeof(struct bpf_prog_desc);
    SCOPED_FREE struct bpf_loader_ctx *context = xcalloc(1, size);
    context->sz = (uint32_t)size;
    struct bpf_load_and_run_opts run = {.ctx = context,
                                        .data = loader.data,
                                        .data_sz = loader.data_sz,
                                        .insns = loader.insns,
                                        .insns_sz = loader.insns_sz};
    if (bpf_load_and_run(&run) < 0)
        return false;
    const struct bpf_map_desc *made = (const void *)(context + 1);
    vector_each (map, &descriptors->maps)
        map->fd = made++->map_fd;
    descriptors->program = ((const struct bpf_prog_desc *)made)->prog_fd;
    return true;
}

static struct error *load_from_outside(struct loaded_object *loaded,
                                       struct object_descriptors *descriptors) {
    TRY(object_load(loaded));
    vector_each (map, &descriptors->maps) {
        map->fd =
            fcntl(bpf_object__find_map_fd_by_name(loaded->object, map->name), F_DUPFD_CLOEXEC, 0);
        if (map->fd < 0)
            return error_errno("cannot keep the map %s", map->name);
    }
    int program = bpf_program__fd(bpf_object__next_program(loaded->object, NULL));
    descriptors->program = fcntl(program, F_DUPFD_CLOEXEC, 0);
    return descriptors->program < 0 ? error_errno("cannot keep the program") : NULL;
}

static struct error *open_with_settings(struct loaded_object *loaded, struct object_source source) {
    object_close(loaded);
    TRY(object_open(loaded, source.bytes, source.size));
    size_t size = 0;
    void *settings = object_constant(loaded, "settings", &size);
    if (!settings || size != source.settings_size)
        return error_new("malformed", "the BPF object has no settings of this size");
    memcpy(settings, source.settings, size);
    return NULL;
}

// Loads from within the kernel where that works, which is from Linux 5.17. Otherwise libbpf must
// read all the kernel's types to find field offsets, which takes 12 MB and more CPU than the rest
// of a short capture.
struct error *object_load_descriptors(struct object_source source,
                                      struct object_descriptors *descriptors) {
    SCOPED(object_close) struct loaded_object loaded = {0};
    *descriptors = (struct object_descriptors){.program = -1};
    TRY(open_with_settings(&loaded, source));
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(loaded.object, map));)
        vector_push(&descriptors->maps, (struct object_map){xstrdup(bpf_map__name(map)), -1});
    if (load_from_within(&loaded, descriptors))
        return NULL;
    TRY(open_with_settings(&loaded, source));
    return load_from_outside(&loaded, descriptors);
}

int object_map_descriptor(const struct object_descriptors *descriptors, const char *name) {
    vector_each (map, &descriptors->maps)
        if (strcmp(map->name, name) == 0)
            return map->fd;
    return -1;
}

void object_descriptors_close(struct object_descriptors *descriptors) {
    vector_each (map, &descriptors->maps) {
        free(map->name);
        release_fd(&map->fd);
    }
    vector_free(&descriptors->maps);
    release_fd(&descriptors->program);
}

struct error *object_attach(const struct bpf_program *program, const struct uprobe *uprobe,
                            struct bpf_link **link) {
    start_log();
    if (uprobe) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .retprobe = uprobe->on_return,
                    .func_name = uprobe->symbol);
        *link = bpf_program__attach_uprobe_opts(program, uprobe->pid, uprobe->path, 0, &options);
    } else {
        *link = bpf_program__attach(program);
    }
    return *link ? NULL : logged_error("it cannot be attached");
}
