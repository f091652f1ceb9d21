// Loading a BPF object file with libbpf, with errors that say why it failed.
#pragma once

#include <bpf/libbpf.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/vector.h"

struct loaded_object {
    struct buffer file; // libbpf reads from it until the object is loaded
    struct bpf_object *object;
};

// Fails with the errno of the bpf system call if this process cannot use it at all.
MUST_CHECK struct error *object_probe_kernel(void);

// Close the object also when this fails.
MUST_CHECK struct error *object_open(struct loaded_object *loaded, const void *bytes, size_t size);
void object_close(struct loaded_object *loaded);

// The bytes of a `const volatile` global, to be changed before loading. NULL if there is none.
void *object_constant(const struct loaded_object *loaded, const char *name, size_t *size);

MUST_CHECK struct error *object_load(struct loaded_object *loaded);

struct uprobe {
    const char *path, *symbol;
    int pid; // -1 for every process
    bool on_return;
};

// Attaches to `uprobe`, or if that is NULL, to what the program's section names.
MUST_CHECK struct error *object_attach(const struct bpf_program *program,
                                       const struct uprobe *uprobe, struct bpf_link **link);

// An object file with one program, and the value for its constant `settings`.
struct object_source {
    const void *bytes, *settings;
    size_t size, settings_size;
};

struct object_map {
    char *name;
    int fd;
};

struct object_descriptors {
    int program;
    VECTOR(struct object_map) maps;
};

// Loads at the least cost, and keeps only descriptors. Close them after a failure too.
struct error *object_load_descriptors(struct object_source source,
                                      struct object_descriptors *descriptors);
int object_map_descriptor(const struct object_descriptors *descriptors, const char *name);
void object_descriptors_close(struct object_descriptors *descriptors);
