#include "capture/binaries.h"

#include <fcntl.h>

#include "base/memory.h"
#include "elf/elf_file.h"

void binaries_add(struct binaries *binaries, const struct elf_image *image, const char *path) {
    const struct elf_file *file = elf_image_file(image);
    if (path[0] == '[') // the vDSO
        return;
    SCOPED(buffer_free) struct buffer key = {0};
    buffer_append(&key, &file->when_opened.st_dev, sizeof file->when_opened.st_dev);
    buffer_append(&key, &file->when_opened.st_ino, sizeof file->when_opened.st_ino);
    buffer_append(&key, &file->when_opened.st_mtim, sizeof file->when_opened.st_mtim);
    buffer_append_text(&key, path);
    if (interner_add(&binaries->known, key.bytes, key.size) == binaries->files.count)
        vector_push(&binaries->files, (struct binary){fcntl(file->fd, F_DUPFD_CLOEXEC, 0),
                                                      file->when_opened, xstrdup(path)});
}

void binaries_free(struct binaries *binaries) {
    vector_each (file, &binaries->files) {
        release_fd(&file->fd);
        free(file->path);
    }
    vector_free(&binaries->files);
    interner_free(&binaries->known);
}
