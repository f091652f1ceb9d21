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

// Gives the cycles event a fixed period that approximates the requested frequency. In frequency
// mode the kernel starts with an interrupt at every cycle, and then throttles the event.
void pmu_fix_period(struct perf_event_attr *attr);

// Returns the best event that all these CPUs can safely sample: cycles with branch records, then
// precise cycles, then `clock` itself. Use it only for samples without stacks. A precise address is
// from before the interrupt, so it does not match the registers and stack at the interrupt.
struct perf_event_attr pmu_best_for_addresses(const struct perf_event_attr *clock,
                                              const struct rings *rings);
