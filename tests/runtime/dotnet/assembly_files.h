// Finds and reads the files that assemblies.mk builds, and those of the installed runtimes.
#pragma once

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "../../core/support.h"

#include "base/io.h"
#include "base/memory.h"

#define SCOPED_TEXT SCOPED(buffer_free) struct buffer

struct path {
    char text[PATH_MAX];
};

// Skips the test where no file matches.
static inline struct path find_path(const char *variable, const char *pattern) {
    struct path path = {0};
    glob_t found;
    const char *folder = getenv(variable);
    snprintf(path.text, sizeof path.text, "%s/%s", folder ? folder : "", pattern);
    bool exists = glob(path.text, 0, NULL, &found) == 0 && realpath(found.gl_pathv[0], path.text);
    globfree(&found);
    if (!exists)
        skip();
    return path;
}

#define BUILT(name) find_path("JITPROF_BUILD", "workloads/assemblies/" name).text
#define FRAMEWORK(name) find_path("JITPROF_TOOLS", "dotnet10/lib/dotnet/shared/*/*/" name).text

static inline struct buffer contents_of(const char *path) {
    struct buffer bytes = {0};
    assert_ok(io_read_file(AT_FDCWD, path, 64 << 20, &bytes));
    return bytes;
}
