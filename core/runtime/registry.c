#include "runtime/runtime.h"

#include "base/memory.h"
#include "base/text.h"

// The Makefile defines EACH_RUNTIME(DO) as DO(NAME) for each folder of core/runtime.
#define DECLARE(name) extern const struct runtime name##_runtime;
#define LIST(name) &name##_runtime,

EACH_RUNTIME(DECLARE)
const struct runtime *const RUNTIMES[] = {EACH_RUNTIME(LIST) NULL};
_Static_assert(COUNT_OF(RUNTIMES) <= MOST_RUNTIMES, "raise MOST_RUNTIMES");

static void unload(void *untyped) {
    struct runtime_file *file = untyped;
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (file->loaded[index])
            RUNTIMES[index]->unload(file->loaded[index]);
    free(file);
}

const struct runtime_file *runtime_file_of(struct elf_image *image, const char *path) {
    struct runtime_file *file = elf_image_companion(image, unload);
    if (file)
        return file;
    file = xcalloc(1, sizeof *file);
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (RUNTIMES[index]->load(image, text_base_name(path), &file->loaded[index]))
            file->runtimes |= 1U << index;
    elf_image_add_companion(image, file, unload);
    return file;
}
