// The names of a JVM's threads as java.lang.Thread has them. The kernel keeps only 15 bytes.
// The kernel's name is used for a thread that ends before it is read, is renamed by another thread
// or more than once a second, or whose name ZGC has just moved.
#pragma once

#include "base/buffer.h"
#include "base/id_map.h"
#include "runtime/hotspot/jvm_layout.h"
#include "runtime/runtime.h"

struct jvm_threads;

// NULL when the JVM's tables do not say enough. `live` and `layout` must outlive the result.
struct jvm_threads *jvm_threads_open(const struct vmstructs *vm, const struct jvm_layout *layout,
                                     struct remote *live);
void jvm_threads_close(struct jvm_threads *threads);

// The address of the thread's JavaThread, or 0.
uint64_t jvm_threads_find(struct jvm_threads *threads, struct thread_query query);

// Every JavaThread by its tid, until the next search. NULL if a thread came or went meanwhile.
const struct id_map *jvm_threads_list(struct jvm_threads *threads);

// Appends the name in UTF-8, if two reads give the same one and it agrees with the kernel's.
// False also for threads that are not Java's; a later try may succeed.
bool jvm_threads_name(struct jvm_threads *threads, struct thread_query query, struct buffer *name);
