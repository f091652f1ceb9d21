#include "source/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/memory.h"
#include "source/event.h"
#include "source/snapshot.h"

// The Makefile compiles probe.bpf.c to these.
extern const char probe_object[], probe_object_end[];
extern const char probe_copier_object[], probe_copier_object_end[];

struct object_source probes_with_copier(void) {
    return (struct object_source){.bytes = probe_copier_object,
                                  .size = (size_t)(probe_copier_object_end - probe_copier_object)};
}

static struct error *load(struct object_descriptors *loaded, uint32_t pc_place) {
    struct copier_settings settings = {.probe_pc = pc_place};
    struct object_source source = {probe_object, &settings,
                                   (size_t)(probe_object_end - probe_object), sizeof settings};
    return object_load_descriptors(source, loaded);
}

// 0 if the kernel has none.
static uint32_t uprobe_type(void) {
    SCOPED(buffer_free) struct buffer text = {0};
    error_free(io_read_file(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 32, &text));
    return (uint32_t)strtoul(buffer_text(&text), NULL, 10);
}

static int open_uprobe(const char *path, uint64_t offset, uint32_t tid) {
    struct perf_event_attr attr = {
        .type = uprobe_type(), .uprobe_path = (uintptr_t)path, .probe_offset = offset};
    errno = ENOENT;
    if (!attr.type)
        return -1;
    return event_open(&attr, (int)tid, -1, 0);
}

// Tries to open a uprobe with no path. The kernel checks privileges first, so EINVAL means that
// probes are allowed.
struct error *probes_check(void) {
    if (!uprobe_type())
        return error_new("unsupported", "this kernel has no uprobes, or /sys does not show them");
    if (open_uprobe(NULL, 0, 0) < 0 && errno != EINVAL)
        return error_errno("cannot open a uprobe");
    TRY(object_probe_kernel());
    SCOPED(object_descriptors_close) struct object_descriptors loaded = {.program = -1};
    return load(&loaded, 0);
}

struct error *probes_open(struct probes *probes, const struct object_descriptors *copier,
                          struct perf_event_attr attr, const struct rings *rings,
                          uint64_t frequency, uint32_t pc_place) {
    *probes = (struct probes){
        .own = {.program = -1},
        .loaded = copier ? copier : &probes->own,
        .interval = NS_PER_SECOND / frequency,
    };
    if (!copier)
        TRY(load(&probes->own, pc_place));
    int samplers = object_map_descriptor(probes->loaded, "samplers");
    attr.disabled = attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 0;
    vector_each (ring, &rings->all) {
        int event = event_open(&attr, -1, ring->cpu, 0);
        if (event >= 0)
            vector_push(&probes->samplers, event);
        if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
            bpf_map_update_elem(samplers, &ring->cpu, &event, BPF_ANY) < 0)
            return error_errno("cannot join the probes to their sample buffer");
    }
    return NULL;
}

void probes_close(struct probes *probes) {
    vector_each (event, &probes->samplers)
        close(*event);
    vector_free(&probes->samplers);
    if (probes->loaded)
        object_descriptors_close(&probes->own);
    probes->loaded = NULL;
}

struct error *probes_arm(struct probes *probes, struct allocator_probe probe, int file,
                         uint32_t tid, int *armed) {
    probe.site.interval = probes->interval;
    if (bpf_map_update_elem(object_map_descriptor(probes->loaded, "sites"), &probe.address,
                            &probe.site, BPF_ANY) < 0)
        return error_errno("cannot describe a probe");
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    SCOPED_FD int event = open_uprobe(path, probe.file_offset, tid);
    if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, probes->loaded->program) < 0)
        return error_errno("cannot open a uprobe");
    release_fd(armed);
    *armed = take_fd(&event);
    return NULL;
}

uint64_t probes_hits(const struct probes *probes, uint64_t address) {
    struct probe_site site = {0};
    bpf_map_lookup_elem(object_map_descriptor(probes->loaded, "sites"), &address, &site);
    return site.hits;
}

uint64_t probes_lost(const struct probes *probes) {
    uint64_t total = 0;
    vector_each (event, &probes->samplers)
        total += event_read(*event, READING_LOST);
    return total;
}
