// Tells what each sample of an off-CPU, wall-clock or lock profile waits for, and who waits.
#pragma once

#include "profile/activity.h"
#include "runtime/waits.h"

struct wait_reading {
    enum wait_class class;
    uint32_t caller; // the stack that ends in the function to charge
};

struct wait_reader {
    const struct profile *profile;
    const struct wait_rule **of_function, **of_thread; // NULL where there is none
    struct activities activities;
};

struct wait_reader wait_reader_of(const struct profile *profile);
void wait_reader_free(struct wait_reader *reader);

struct wait_reading wait_read(const struct wait_reader *reader, const struct profile_entry *entry);

// Classifies a wait by the code that waits. The leaf is of no use, because every wait ends in a
// library, a runtime or the kernel.
enum activity wait_activity(const struct wait_reader *reader, const struct profile_entry *entry);

// The name of the innermost marker of the stack that begins with `mark`, or NULL.
const char *wait_find_mark(const struct profile *profile, uint32_t stack, const char *mark);

// In the order of `enum wait_class`, and then NULL.
extern const char *const WAIT_CLASS_NAMES[];
