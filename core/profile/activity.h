// Classifies frames and samples as application, library, runtime or kernel work, using each
// runtime's rules.
#pragma once

#include "profile/profile.h"
#include "runtime/runtime.h"

// Each list holds values of `enum activity`.
struct activities {
    const struct profile *profile;
    uint8_t *of_frame, *of_stack, *of_thread;
    bool runtime_may_be_gc; // some frames that count for the runtime may be its collector's
};

struct activities activities_of(const struct profile *profile);
void activities_free(struct activities *activities);

// Classifies one frame, regardless of its callers.
enum activity activity_of_frame(const struct profile *profile, const struct profile_frame *frame);

// Whether the frame of this number is a named function of the application's own.
bool activity_is_own_code(const struct activities *activities, uint32_t frame);

// What a thread with this stack works on, in or out of the kernel.
enum activity activity_of_stack(const struct activities *activities, uint32_t thread,
                                uint32_t stack);

// Whether neither the thread's name nor any code outside the kernel tells what it works on.
bool activity_is_unknown(const struct activities *activities, const struct profile_entry *entry);

// What a thread that runs with this entry's stack spends its time on.
enum activity activity_of_entry(const struct activities *activities,
                                const struct profile_entry *entry);

const char *activity_name(enum activity activity);

// The runtimes that have a rule for the module.
runtime_set runtimes_of_module(const char *module);
