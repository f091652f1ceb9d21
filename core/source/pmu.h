// When it is safe to sample a hardware event.
//
// The kernel times the PMU's interrupts. If they outlast what its settings allow, it lowers
// perf_event_max_sample_rate for the whole host, until the next boot. A clock's are not timed.
#pragma once

#include <linux/perf_event.h>

#include "source/rings.h"

// Fails if sampling this event could make the kernel do that.
MUST_CHECK struct error *pmu_check_time(const struct perf_event_attr *attr);

// Whether the kernel times the interrupts of this event.
bool pmu_is_timed(const struct perf_event_attr *attr);

// Gives cycles a fixed period, for about the frequency that is asked. Left to find one, the kernel
// begins with an interrupt at every cycle, and then throttles the event.
void pmu_fix_period(struct perf_event_attr *attr);

// The best that each of these CPUs can safely sample in place of this clock: cycles with branch
// records, or precise cycles, or else the clock itself. It is only for samples with no stack. A
// precise address is from before the interrupt, so it does not go with what the interrupt finds.
struct perf_event_attr pmu_best_for_addresses(const struct perf_event_attr *clock,
                                              const struct rings *rings);
