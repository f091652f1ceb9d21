// Runs in the kernel whenever a thread passes a probe in its allocator. It works out how many bytes
// the call stands for, and has the kernel take a sample for some of the calls.
//
// It is built twice: WITH_COPIER, and for kernels on which perf must copy the stack.
#ifdef WITH_COPIER
#define AT_PROBE
#define bpf_perf_event_data pt_regs
#include "source/copier.bpf.c"
#else
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "source/snapshot.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
const volatile struct copier_settings settings = {};
struct pt_regs;
#define copy(context) 1
#endif

#include "source/probe_site.h"

enum {
    LEAST_WIDENING = 1024, // bytes
    FEWEST_SHARES = 32,    // spreads missed bytes over calls, so that no one call gets them all
};

// Samples are taken at points in the stream of the bytes that one CPU allocates.
struct thinning {
    __u64 users;
    __u64 spacing; // the least distance between two points
    __u64 gap;     // from the last point to the next
    __s64 left;    // of that
    __u64 last_sample;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct thinning));
} thinnings SEC(".maps");

// By address.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct probe_site));
} sites SEC(".maps");

// Of the bytes that one thread has allocated.
struct account {
    __u64 settled; // bytes that calls have represented, together with `missed`
    __u64 missed;  // bytes allocated while the probes were removed, and not yet shared out
    __u64 turn;    // the site's, at the thread's last call
};

// By thread.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct account));
} accounts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} samplers SEC(".maps");

static __always_inline __u64 read_register(struct pt_regs *context, __u64 place) {
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, (char *)context + (place & 0x1f8));
    return word;
}

static __always_inline __u64 least_of(__u64 one, __u64 other) {
    return one < other ? one : other;
}

// Returns the bytes that this call represents. The object that overflows a buffer is a fair sample
// of the bytes in that buffer, so it represents all that the thread has allocated since its last
// call. An object that is larger than that amount would overflow any buffer. It represents only
// itself, and the rest is left to the next call. What the thread allocated while the probes were
// removed is shared among its later calls.
static __always_inline __u64 weigh(struct pt_regs *context, const struct probe_site *site) {
    __u64 size = read_register(context, site->size_register), retired, start, top, end;
    const char *thread = (const char *)read_register(context, site->thread_register);
    if (!site->top || bpf_probe_read_user(&retired, sizeof retired, thread + site->retired) ||
        bpf_probe_read_user(&start, sizeof start, thread + site->start) ||
        bpf_probe_read_user(&top, sizeof top, thread + site->top) ||
        bpf_probe_read_user(&end, sizeof end, thread + site->end))
        return size;
    __u64 total = retired + top - start, id = bpf_get_current_pid_tgid();
    const struct account *known = bpf_map_lookup_elem(&accounts, &id);
    // A thread's first call stands for one buffer. That makes up for the one it leaves unfinished.
    __u64 buffer = least_of(total, size + end - start);
    struct account account = {.settled = total - buffer, .turn = site->turn};
    if (known && known->settled <= total)
        account = *known;
    __u64 open = total - account.settled;
    if (account.turn != site->turn && open > buffer) {
        account.missed += open - buffer;
        open = buffer;
    }
    __u64 weight = open < 2 * size ? least_of(open, size) : open;
    __u64 share = least_of(weight * site->stretch, weight + account.missed / FEWEST_SHARES);
    share = least_of(share, account.missed);
    account = (struct account){total - open + weight, account.missed - share, site->turn};
    bpf_map_update_elem(&accounts, &id, &account, BPF_ANY);
    return weight + share;
}

// Returns the weight of the call's sample, or 0 for none. A point stands for the bytes halfway to
// its neighbours, so the sum stays right. The gaps are random, so no pattern can fall between them.
static __always_inline __u64 thin(struct thinning *thinning, __u64 bytes) {
    if (bytes >= thinning->spacing)
        return bytes;
    thinning->left -= bytes;
    if (thinning->left > 0)
        return 0;
    __u64 before = thinning->gap;
    thinning->gap = thinning->spacing + bpf_get_prandom_u32() % thinning->spacing;
    thinning->left += thinning->gap;
    return (before + thinning->gap) / 2;
}

static __always_inline void keep_pace(struct thinning *thinning, __u64 interval) {
    __u64 now = bpf_ktime_get_ns();
    if (now - thinning->last_sample < interval)
        thinning->spacing += thinning->spacing / 4 + LEAST_WIDENING;
    else
        thinning->spacing -= thinning->spacing / 4;
    thinning->last_sample = now;
}

SEC("uprobe")
int count(struct pt_regs *context) {
    __u32 only = 0;
    __u64 address = read_register(context, settings.probe_pc);
    struct probe_site *site = bpf_map_lookup_elem(&sites, &address);
    struct thinning *thinning = bpf_map_lookup_elem(&thinnings, &only);
    if (!site || !thinning)
        return 0;
    __sync_fetch_and_add(&site->hits, 1);
    // This program can be preempted. A thread that finds the CPU's state in use keeps its bytes for
    // its next call.
    __sync_fetch_and_add(&thinning->users, 1);
    __u64 weight = thinning->users == 1 ? thin(thinning, weigh(context, site)) : 0;
    if (weight) {
        keep_pace(thinning, site->interval);
        if (copy(context))
            bpf_perf_event_output(context, &samplers, BPF_F_CURRENT_CPU, &weight, sizeof weight);
    }
    __sync_fetch_and_add(&thinning->users, -1);
    return 0;
}
