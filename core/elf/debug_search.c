#include "elf/debug_search.h"

#include <dirent.h>

#include "base/memory.h"
#include "base/text.h"
#include "linux/root.h"

enum {
    OUR_ROOT = -1,
    MOST_FILES_TRIED = 1024
};

PRINTF_LIKE(3)
static bool offer(const struct debug_query *query, int root, const char *format, ...) {
    SCOPED(buffer_free) struct buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    int fd = -1;
    error_free(root == OUR_ROOT ? file_open_regular(buffer_text(&path), &fd)
                                : root_open_file(root, buffer_text(&path), &fd));
    return debug_query_offer(query, fd);
}

// With its last slash.
static int folder_length(const char *path) {
    return (int)(text_base_name(path) - path);
}

static bool search_tree(const struct debug_query *query, int root, const char *folder,
                        const char *path) {
    const char *id = query->build_id;
    if (*id && offer(query, root, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2))
        return true;
    return *query->link &&
           offer(query, root, "%s/%.*s%s", folder, folder_length(path), path, query->link);
}

bool debug_search_root(const struct debug_query *query, int root, const char *path) {
    int length = folder_length(path);
    if (root < 0)
        return false;
    return search_tree(query, root, SYSTEM_DEBUG_FOLDER, path) ||
           (*query->link && (offer(query, root, "%.*s%s", length, path, query->link) ||
                             offer(query, root, "%.*s.debug/%s", length, path, query->link)));
}

bool debug_search_tree(const struct debug_query *query, const char *folder, const char *path) {
    return search_tree(query, OUR_ROOT, folder, path);
}

bool debug_search_files(const struct debug_query *query, const char *folder, const char *path) {
    const char *name = text_base_name(path);
    if ((*query->link && offer(query, OUR_ROOT, "%s/%s", folder, query->link)) ||
        offer(query, OUR_ROOT, "%s/%s.debug", folder, name) ||
        offer(query, OUR_ROOT, "%s/%s", folder, name))
        return true;

    // Only a build id is cheap enough to check in every file.
    struct debug_query by_id = *query;
    by_id.link = "";
    DIR *listing = *query->build_id ? opendir(folder) : NULL;
    if (!listing)
        return false;
    bool found = false;
    for (int tried = 0; !found && tried < MOST_FILES_TRIED; tried++) {
        const struct dirent *entry = readdir(listing);
        if (!entry)
            break;
        found = offer(&by_id, OUR_ROOT, "%s/%s", folder, entry->d_name);
    }
    closedir(listing);
    return found;
}
