#include "capture/segment.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/memory.h"
#include "capture/process_state.h"

enum {
    DISK_SLACK = 256 * 1024
};

static int duplicate(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct segment_files segment_files_duplicate(const struct segment_files *files) {
    return (struct segment_files){duplicate(files->journal), duplicate(files->names),
                                  duplicate(files->usage), duplicate(files->processes),
                                  duplicate(files->reserve)};
}

void segment_files_close(struct segment_files *files) {
    release_fd(&files->journal);
    release_fd(&files->names);
    release_fd(&files->usage);
    release_fd(&files->processes);
    release_fd(&files->reserve);
}

struct error *segment_open(struct segment *segment, struct segment_files files,
                           const struct perf_event_attr *event) {
    segment_close(segment);
    *segment = (struct segment){.is_open = true, .files = files, .names.fd = files.names};
    if (files.reserve < 0)
        return error_new("EMFILE", "out of descriptors");
    return journal_start(&segment->journal, files.journal, event);
}

static struct error *make_room(struct segment *segment) {
    struct statvfs disk;
    size_t needed = segment->journal.unwritten.size + segment->names.rows.size + DISK_SLACK;
    if (fstatvfs(segment->files.journal, &disk) < 0 || !disk.f_blocks ||
        disk.f_bavail * disk.f_frsize >= needed)
        return NULL;
    segment->disk_is_full = true;
    if (ftruncate(segment->files.reserve, 0) < 0)
        return error_errno("cannot make room on a full disk");
    return NULL;
}

// Names go first, so that no sample on disk lacks its own.
struct error *segment_flush(struct segment *segment) {
    if (!segment->is_open) {
        segment_close(segment);
        return NULL;
    }
    TRY(make_room(segment));
    TRY(tsv_writer_flush(&segment->names));
    TRY(error_context(io_flush(segment->files.processes, &segment->processes), "the processes"));
    TRY(journal_flush(&segment->journal));
    return error_context(io_flush(segment->files.usage, &segment->usage), "the CPU readings");
}

void segment_close(struct segment *segment) {
    if (segment->is_open)
        segment_files_close(&segment->files);
    segment->is_open = false;
    journal_free(&segment->journal);
    tsv_writer_free(&segment->names);
    buffer_free(&segment->usage);
    buffer_free(&segment->processes);
}

// A row is "PID,CONTAINER,RUNTIME RUNTIME…,NAME". The name is the first thread's.
void segment_list_process(struct segment *segment, struct process *process, const char *name) {
    struct process_state *state = process_state(process);
    if (state->is_listed && state->listed_runtimes == process->runtimes)
        return;
    state->is_listed = true;
    state->listed_runtimes = process->runtimes;
    buffer_printf(&segment->processes, "%u,%s,", process->pid,
                  process->container ? process->container : "");
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (process->runtimes >> index & 1)
            buffer_printf(&segment->processes, "%s ", RUNTIMES[index]->name);
    buffer_printf(&segment->processes, ",%.*s\n", (int)strcspn(name, "\n"), name);
}
