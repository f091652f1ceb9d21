#include "linux/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <unistd.h>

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
