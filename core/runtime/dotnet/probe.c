#include "runtime/dotnet/probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "linux/proc_scan.h"
#include "linux/root.h"

struct search {
    pid_t pid;
    struct elf_image *image;
    uint64_t bias;
};

// Only privileged users may follow the link, which also reaches deleted files.
static int open_mapped(pid_t pid, const struct proc_mapping *mapping) {
    char path[96];
    int fd = -1;
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    error_free(file_open_regular(path, &fd));
    snprintf(path, sizeof path, "/proc/%d/root", pid);
    SCOPED_FD int root = fd < 0 ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root >= 0)
        error_free(root_open_file(root, mapping->path, &fd));
    return fd;
}

static void look_for_runtime(void *context, const struct proc_mapping *mapping) {
    struct search *search = context;
    if (search->image || !mapping->inode || text_ends_with(mapping->path, ".dll"))
        return;
    int fd = open_mapped(search->pid, mapping);
    struct elf_image *image = NULL;
    if (fd >= 0)
        error_free(elf_image_open(fd, &image));
    if (image && clr_is_runtime(image, text_base_name(mapping->path)) &&
        elf_image_bias(image, mapping->start, mapping->end - mapping->start, mapping->offset,
                       &search->bias))
        search->image = image;
    else
        elf_image_close(image);
}

struct error *clr_probe(pid_t pid, struct clr_layout *layout) {
    SCOPED(remote_process_close) struct remote_process process;
    TRY(remote_process_open(&process, pid));
    struct search search = {.pid = pid};
    proc_each_code_mapping((uint32_t)pid, look_for_runtime, &search);
    if (!search.image)
        return error_new("starting", "process %d has not loaded the runtime yet", pid);
    struct error *error = clr_layout_read(search.image, &process.remote, search.bias, layout);
    elf_image_close(search.image);
    return error;
}
