// The names of a JVM's threads as java.lang.Thread has them. The kernel keeps only 15 bytes.
#pragma once

#include "base/buffer.h"
#include "runtime/hotspot/jvm_layout.h"

enum {
    KERNEL_NAME_LIMIT = 15
};

struct jvm_threads;

// NULL when the JVM's tables do not say enough. `live` and `layout` must outlive the result.
struct jvm_threads *jvm_threads_open(const struct vmstructs *vm, const struct jvm_layout *layout,
                                     struct remote *live);
void jvm_threads_close(struct jvm_threads *threads);

struct jvm_thread_query {
    uint32_t tid;            // in the JVM's own pid namespace
    uint64_t seen;           // a time at which the thread ran
    const char *kernel_name; // NULL where that is only inherited
};

// Appends the name in UTF-8, if two reads give the same one and it agrees with the kernel's.
// False also for threads that are not Java's; a later try may succeed.
bool jvm_threads_name(struct jvm_threads *threads, struct jvm_thread_query query,
                      struct buffer *name);
