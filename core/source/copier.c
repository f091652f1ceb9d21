#include "source/copier.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/compare.h"
#include "base/cursor.h"
#include "base/id_map.h"
#include "base/memory.h"
#include "source/event.h"
#include "source/probes.h"

// The Makefile compiles copier.bpf.c to this.
extern const char copier_object[], copier_object_end[];

#define INITIAL_PID_NAMESPACE 0xeffffffcU // its inode

enum {
    USUALLY_KEPT = 256 << 10, // a larger buffer is not kept for the next sample
    MOST_DEEP_THREADS = 4096,
};

// What has arrived in one CPU's ring for the sample that comes next.
struct arrival {
    int event;
    uint32_t tid; // 0 when there is nothing
    struct copier_output output;
    struct buffer stack, extras;
};

struct copier {
    struct object_descriptors loaded;
    int rings, threads, plans;
    size_t deepest_stack;
    bool has_our_pids;
    struct id_map least_limits; // by thread, for those whose frames have filled a copy
    struct arrival *arrivals;   // by CPU
    size_t cpu_count;
    struct arrival *delivered;
};

static bool is_between(unsigned version, unsigned first, unsigned fixed) {
    return version >= first && version < fixed;
}

#define RELEASE(major, minor, patch) ((major)*1000000U + (minor)*1000U + (patch))

// From 5.19, copy_from_user_nofault could deadlock on a lock that the interrupted code held. No
// harmless test shows whether a distribution has fixed that, so this decides by the version.
bool copier_can_freeze(const char *release) {
    unsigned parts[3] = {0};
    char *at = (char *)release;
    for (size_t index = 0; index < COUNT_OF(parts) && (!index || *at++ == '.'); index++)
        parts[index] = (unsigned)strtoul(at, &at, 10);
    unsigned version = RELEASE(parts[0], parts[1], parts[2]);
    return !parts[0] || is_between(version, RELEASE(5, 19, 0), RELEASE(6, 1, 36)) ||
           is_between(version, RELEASE(6, 2, 0), RELEASE(6, 3, 10));
}

// Debian's releases are all 6.1.0-N, and the true one follows "Debian " in the version.
struct error *copier_check_kernel(void) {
    struct utsname kernel;
    if (uname(&kernel) < 0)
        return error_errno("uname");
    const char *debian = strstr(kernel.version, "Debian ");
    if (copier_can_freeze(debian ? debian + strlen("Debian ") : kernel.release))
        return error_new("unsupported", "BPF that reads memory can freeze Linux %s",
                         kernel.release);
    // libbpf would go on to search the disk for an image of the kernel.
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return error_new("unsupported", "this kernel does not describe its types (BTF)");
    return object_probe_kernel();
}

static struct error *load(struct copier *copier, struct copier_settings settings) {
    struct object_source source = {.bytes = copier_object,
                                   .size = (size_t)(copier_object_end - copier_object)};
    if (settings.probe_pc)
        source = probes_with_copier();
    source.settings = &settings;
    source.settings_size = sizeof settings;
    TRY(object_load_descriptors(source, &copier->loaded));
    copier->rings = object_map_descriptor(&copier->loaded, "rings");
    copier->threads = object_map_descriptor(&copier->loaded, "threads");
    copier->plans = object_map_descriptor(&copier->loaded, "plans");
    return NULL;
}

struct error *copier_load(struct copier_settings settings, struct copier **loaded) {
    struct copier *copier = xcalloc(1, sizeof *copier);
    copier->deepest_stack = settings.deepest_stack;
    struct stat own;
    copier->has_our_pids =
        stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == INITIAL_PID_NAMESPACE;
    struct error *error = load(copier, settings);
    if (error)
        copier_free(copier);
    else
        *loaded = copier;
    return error;
}

void copier_free(struct copier *copier) {
    if (!copier)
        return;
    for (size_t cpu = 0; cpu < copier->cpu_count; cpu++) {
        release_fd(&copier->arrivals[cpu].event);
        buffer_free(&copier->arrivals[cpu].stack);
        buffer_free(&copier->arrivals[cpu].extras);
    }
    free(copier->arrivals);
    id_map_free(&copier->least_limits);
    object_descriptors_close(&copier->loaded);
    free(copier);
}

const struct object_descriptors *copier_descriptors(const struct copier *copier) {
    return &copier->loaded;
}

// A page that could not be read was never written, is swapped out, or is moving to another NUMA
// node. It must not read as zeros, because many stacks mark their root with a zero.
static void add_to_stack(struct arrival *arrival, uint64_t address, const void *bytes,
                         size_t size) {
    uint64_t offset = address - arrival->output.stack_start;
    if (offset < arrival->stack.size || address >= arrival->output.stack_end)
        return;
    size_t hole = offset - arrival->stack.size;
    memset(buffer_reserve(&arrival->stack, hole + size), 0xff, hole);
    arrival->stack.size = offset;
    buffer_append(&arrival->stack, bytes, size);
}

static void take_output(void *context, int cpu, uint32_t tid, struct cursor raw) {
    struct arrival *arrival = &((struct copier *)context)->arrivals[cpu];
    struct copier_output output;
    const void *header = cursor_take(&raw, sizeof output);
    if (!header)
        return;
    memcpy(&output, header, sizeof output);
    if (output.is_first) {
        arrival->tid = tid;
        arrival->output = output;
        arrival->stack.size = arrival->extras.size = 0;
    }
    struct copier_piece piece;
    raw.left = lesser(raw.left, output.size);
    for (const void *start; (start = cursor_take(&raw, sizeof piece));) {
        memcpy(&piece, start, sizeof piece);
        size_t padded = ((size_t)piece.size + 7) & ~(size_t)7;
        const void *bytes = cursor_take(&raw, padded);
        if (bytes && piece.is_stack)
            add_to_stack(arrival, piece.address, bytes, piece.size);
        else if (bytes)
            buffer_append(&arrival->extras, start, sizeof piece + padded);
    }
}

struct error *copier_connect(struct copier *copier, struct rings *rings) {
    struct perf_event_attr output = {.type = PERF_TYPE_SOFTWARE,
                                     .config = PERF_COUNT_SW_BPF_OUTPUT,
                                     .sample_period = 1,
                                     .sample_type = RINGS_REQUIRED_FIELDS | PERF_SAMPLE_RAW,
                                     .sample_id_all = 1,
                                     .read_format = EVENT_READINGS};
    copier->cpu_count = (size_t)rings->all.items[rings->all.count - 1].cpu + 1;
    copier->arrivals = xcalloc(copier->cpu_count, sizeof *copier->arrivals);
    for (size_t cpu = 0; cpu < copier->cpu_count; cpu++)
        copier->arrivals[cpu].event = -1;
    vector_each (ring, &rings->all) {
        int *event = &copier->arrivals[ring->cpu].event;
        *event = event_open(&output, -1, ring->cpu, 0);
        if (*event < 0 || ioctl(*event, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
            ioctl(*event, PERF_EVENT_IOC_ID, &ring->raw_id) < 0 ||
            bpf_map_update_elem(copier->rings, &ring->cpu, event, BPF_ANY) < 0)
            return error_errno("cannot join the copier to its sample buffer");
    }
    rings->raw_sink = (struct raw_sink){take_output, copier};
    return NULL;
}

uint64_t copier_lost(const struct copier *copier) {
    uint64_t total = 0;
    for (size_t cpu = 0; cpu < copier->cpu_count; cpu++)
        total += event_read(copier->arrivals[cpu].event, READING_LOST);
    return total;
}

struct error *copier_attach(struct copier *copier, int event) {
    if (ioctl(event, PERF_EVENT_IOC_SET_BPF, copier->loaded.program) < 0)
        return error_errno("cannot attach the copier");
    return NULL;
}

void copier_complete(struct copier *copier, struct record *sample) {
    struct arrival *last = copier->delivered;
    if (last && !last->tid && last->stack.capacity > USUALLY_KEPT)
        buffer_free(&last->stack);
    struct arrival *arrival =
        sample->cpu < copier->cpu_count ? &copier->arrivals[sample->cpu] : NULL;
    if (!arrival || !arrival->tid || arrival->tid != sample->tid)
        return;
    arrival->tid = 0;
    copier->delivered = arrival;
    sample->sample.stack = (const uint8_t *)arrival->stack.bytes;
    sample->sample.stack_size = arrival->stack.size;
    sample->sample.stack_span = arrival->output.stack_end - arrival->output.stack_start;
    sample->sample.stack_is_cut = arrival->output.is_cut;
    sample->sample.extras = (const uint8_t *)arrival->extras.bytes;
    sample->sample.extras_size = arrival->extras.size;
    sample->sample.copied_thread = arrival->output.thread;
    sample->sample.wait = (struct wait_facts){
        .call = arrival->output.call,
        .file_mode = (uint16_t)arrival->output.file_mode,
        .is_known = arrival->output.is_blocked && sample->sample.registers,
        .is_uninterruptible = arrival->output.is_uninterruptible,
        .is_for_io = arrival->output.is_for_io,
    };
}

void copier_note_loss(struct copier *copier, uint32_t cpu) {
    if (cpu < copier->cpu_count)
        copier->arrivals[cpu].tid = 0;
}

static struct copier_thread thread_settings(const struct copier *copier, uint64_t thread) {
    struct copier_thread settings = {0};
    bpf_map_lookup_elem(copier->threads, &thread, &settings);
    return settings;
}

void copier_note_walk(struct copier *copier, const struct record *sample, size_t bytes_used,
                      bool wanted_more) {
    size_t copied = sample->sample.stack_span, limit;
    size_t least = id_map_get(&copier->least_limits, sample->sample.copied_thread);
    if (wanted_more && sample->sample.stack_is_cut && copied < copier->deepest_stack)
        limit = lesser(4 * copied, copier->deepest_stack);
    else if (!wanted_more && copied / 2 > COPIER_USUAL_STACK && copied > least &&
             bytes_used < copied / 8)
        limit = greater(2 * bytes_used, COPIER_USUAL_STACK);
    else
        return;
    // A stack that was this deep once is likely to be so again, even if it is shallow in between.
    if (limit > least && bytes_used > copied - copied / 8) {
        if (copier->least_limits.count >= MOST_DEEP_THREADS)
            id_map_free(&copier->least_limits);
        id_map_set(&copier->least_limits, sample->sample.copied_thread, limit);
    }
    struct copier_thread settings = thread_settings(copier, sample->sample.copied_thread);
    settings.stack_limit = greater(limit, least);
    bpf_map_update_elem(copier->threads, &sample->sample.copied_thread, &settings, BPF_ANY);
}

uint64_t copier_foretell_thread(const struct copier *copier, uint32_t pid, uint32_t tid) {
    return copier && copier->has_our_pids ? id_pair(pid, tid) : 0;
}

void copier_set_thread_word(struct copier *copier, uint64_t thread, uint64_t word) {
    struct copier_thread settings = thread_settings(copier, thread);
    settings.word = word;
    bpf_map_update_elem(copier->threads, &thread, &settings, BPF_ANY);
}

void copier_set_plan(struct copier *copier, uint64_t thread, const struct snapshot_plan *plan) {
    uint32_t process = (uint32_t)(thread >> 32);
    if (plan)
        bpf_map_update_elem(copier->plans, &process, plan, BPF_ANY);
    else
        bpf_map_delete_elem(copier->plans, &process);
}
