#include "source/pmu.h"

#include "base/clock.h"
#include "base/memory.h"
#include "linux/proc_scan.h"
#include "source/event.h"

enum {
    // In nanoseconds: three times what a sample with perf's largest copy takes in a virtual
    // machine.
    LONGEST_SAMPLE = 50000,
    CYCLES_PER_NANOSECOND = 3, // roughly; it only sets the rate
    WITHOUT_SKID = 2,          // a level of precise_ip
};

// The kernel allows a sample this share of the time between two at its highest rate.
static long allowed_percent(void) {
    return proc_sysctl("kernel/perf_cpu_time_max_percent", 25);
}

bool pmu_is_timed(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_HARDWARE && allowed_percent() % 100 != 0;
}

struct error *pmu_check_time(const struct perf_event_attr *attr) {
    if (!pmu_is_timed(attr))
        return NULL;
    long rate = proc_sysctl("kernel/perf_event_max_sample_rate", 100000);
    long safe_rate = allowed_percent() * (long)(NS_PER_SECOND / 100 / LONGEST_SAMPLE);
    if (rate <= safe_rate)
        return NULL;
    return error_new("event-unavailable",
                     "sampling %s is safe only where kernel.perf_event_max_sample_rate is at most "
                     "%ld; here it is %ld, and the kernel would lower it for the whole host",
                     event_name_of(attr), safe_rate, rate);
}

void pmu_fix_period(struct perf_event_attr *attr) {
    bool counts_cycles =
        attr->config == PERF_COUNT_HW_CPU_CYCLES || attr->config == PERF_COUNT_HW_REF_CPU_CYCLES;
    if (attr->type != PERF_TYPE_HARDWARE || !counts_cycles || !attr->freq)
        return;
    attr->sample_period = CYCLES_PER_NANOSECOND * NS_PER_SECOND / attr->sample_freq;
    attr->freq = 0;
}

// The cores of a hybrid processor have different PMUs, so each is asked.
static bool every_cpu_offers(struct perf_event_attr attr, const struct rings *rings) {
    attr.disabled = 1;
    vector_each (ring, &rings->all) {
        int fd = event_open(&attr, 0, ring->cpu, 0);
        if (fd < 0)
            return false;
        close(fd);
    }
    return true;
}

static struct perf_event_attr with_branches(struct perf_event_attr attr) {
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY;
    return attr;
}

struct perf_event_attr pmu_best_for_addresses(const struct perf_event_attr *clock,
                                              const struct rings *rings) {
    struct perf_event_attr cycles = *clock;
    cycles.type = PERF_TYPE_HARDWARE;
    cycles.config = PERF_COUNT_HW_CPU_CYCLES;
    cycles.sample_period *= CYCLES_PER_NANOSECOND;
    cycles.exclude_idle = 0;
    struct error *error = pmu_check_time(&cycles);
    if (error) {
        error_free(error);
        return *clock;
    }
    struct perf_event_attr precise = cycles;
    precise.precise_ip = WITHOUT_SKID;
    struct perf_event_attr choices[] = {with_branches(precise), with_branches(cycles), precise};
    for (size_t index = 0; index < COUNT_OF(choices); index++)
        if (every_cpu_offers(choices[index], rings))
            return choices[index];
    return *clock;
}
