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

static bool parse_any(struct jit_name *parsed, const char *text, struct jit_name_hints hints) {
    for (const struct runtime *const *each = RUNTIMES; *each; each++) {
        if ((*each)->dialect.parse && (*each)->dialect.parse(parsed, text, hints))
            return true;
        jit_name_clear(parsed);
    }
    return false;
}

static size_t measure_any(const char *line, size_t size, bool is_last) {
    size_t found = 0;
    for (const struct runtime *const *each = RUNTIMES; *each && !found; each++)
        if ((*each)->dialect.measure_cut_record)
            found = (*each)->dialect.measure_cut_record(line, size, is_last);
    return found;
}

struct jit_dialect runtime_dialect(const struct runtime *writer) {
    if (!writer)
        return (struct jit_dialect){parse_any, measure_any, false};
    return (struct jit_dialect){writer->dialect.parse, writer->dialect.measure_cut_record, true};
}

static const struct feed_format *find_format(const struct feed_format *const *list,
                                             const char *name) {
    while (list && *list && strcmp((*list)->name, name) != 0)
        list++;
    return list ? *list : NULL;
}

const struct feed_format *runtime_find_format(const char *name) {
    static const struct feed_format *const common[] = {&PERF_MAP_FORMAT, &JITDUMP_FORMAT, NULL};
    const struct feed_format *found = find_format(common, name);
    for (size_t index = 0; RUNTIMES[index] && !found; index++)
        found = find_format(RUNTIMES[index]->formats, name);
    return found;
}

runtime_set runtimes_of_code_heap(const char *path) {
    runtime_set found = 0;
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (RUNTIMES[index]->code_heap && strstr(path, RUNTIMES[index]->code_heap))
            found |= 1U << index;
    return found;
}

static bool is_listed(const char *const *list, const char *name) {
    while (list && *list && strcmp(*list, name) != 0)
        list++;
    return list && *list;
}

bool is_thread_entry(const char *function) {
    // Those of the C libraries.
    static const char *const common[] = {"_start",
                                         "__libc_start_main",
                                         "__libc_start_call_main",
                                         "main",
                                         "start_thread",
                                         "thread_start",
                                         "clone",
                                         "__clone",
                                         "clone3",
                                         "__clone3",
                                         NULL};
    bool found = is_listed(common, function);
    for (size_t index = 0; RUNTIMES[index] && !found; index++)
        found = is_listed(RUNTIMES[index]->thread_entries, function);
    return found;
}

const char *runtime_of_unnamed_code(struct elf_image *image, const char *path) {
    runtime_set held = runtime_file_of(image, path)->runtimes;
    for (size_t index = 0; RUNTIMES[index]; index++)
        if ((held >> index & 1) && RUNTIMES[index]->unnamed_work)
            return RUNTIMES[index]->name;
    return NULL;
}
