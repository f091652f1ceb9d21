#include "runtime/python/name.h"

#include "base/memory.h"
#include "base/text.h"

static const char *after_last(const char *text, const char *part) {
    const char *after = NULL;
    while ((text = strstr(text, part)))
        after = text += strlen(part);
    return after;
}

// What follows "lib/python3.12/" or the like.
static const char *in_standard_library(const char *path) {
    if (text_starts_with(path, "<frozen "))
        return path + strlen("<frozen ");
    const char *version = after_last(path, "/lib/python3.");
    if (!version)
        version = after_last(path, "/lib64/python3.");
    const char *slash = version ? strchr(version, '/') : NULL;
    return slash ? slash + 1 : NULL;
}

static const char *from_last_folder(const char *path) {
    const char *name = text_base_name(path);
    const char *slash = name > path ? memrchr(path, '/', (size_t)(name - path - 1)) : NULL;
    return slash ? slash + 1 : path + (*path == '/');
}

// Appends "json.decoder." for "json/decoder.py", and "json." for "json/__init__.py".
static void append_import_name(struct buffer *name, const char *path) {
    size_t size = strlen(path);
    if (text_ends_with(path, "/__init__.py"))
        size -= strlen("/__init__.py");
    else if (text_ends_with(path, ".py"))
        size -= strlen(".py");
    else if (*path != '<' && text_ends_with(path, ">"))
        size--;
    for (size_t index = 0; index < size; index++)
        buffer_append_char(name, (char)(path[index] == '/' ? '.' : path[index]));
    if (size)
        buffer_append_char(name, '.');
}

// Only the path is known, which does not say where an application's own packages begin.
struct symbol py_label(struct interner *texts, const char *function, const char *path) {
    SCOPED(buffer_free) struct buffer name = {0}, module = {0};
    const char *installed = after_last(path, "/" PY_PACKAGES),
               *standard = in_standard_library(path);
    if (!installed)
        installed = after_last(path, "/dist-packages/");
    if (installed) {
        append_import_name(&name, installed);
        buffer_append_text(&module, PY_PACKAGES);
        buffer_append(&module, installed, strcspn(installed, "/"));
    } else if (standard) {
        append_import_name(&name, standard);
        buffer_append_text(&module, PY_STANDARD_LIBRARY);
    } else {
        bool is_package = text_ends_with(path, "/__init__.py");
        append_import_name(&name, is_package ? from_last_folder(path) : text_base_name(path));
        buffer_append_text(&module, from_last_folder(path));
    }
    buffer_append_text(&name, function);
    return (struct symbol){.kind = SYMBOL_INTERPRETED,
                           .name = interner_keep(texts, buffer_text(&name)),
                           .module = interner_keep(texts, buffer_text(&module)),
                           .file = interner_keep(texts, path)};
}
