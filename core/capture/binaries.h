// The ELF files that were on a sample's stack, held open so that they can be copied afterwards.
#pragma once

#include <sys/stat.h>

#include "base/interner.h"
#include "elf/elf_image.h"

struct binary {
    int fd;
    struct stat status; // when it was first mapped
    char *path;         // as the target mapped it
};

// All zeros is an empty list.
struct binaries {
    VECTOR(struct binary) files;
    struct interner known;
};

// Does nothing if the file is already listed under this path.
void binaries_add(struct binaries *binaries, const struct elf_image *image, const char *path);
void binaries_free(struct binaries *binaries);
