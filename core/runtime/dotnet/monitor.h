// Up to .NET 9, Monitor.Enter is native code with no managed frame. In a runtime without symbols,
// a wait for a lock would thus look like one for the garbage collector.
#pragma once

#include "base/vector.h"
#include "unwind/walk.h"

// Start one with its first two members.
struct clr_monitor {
    struct elf_image *image;
    uint64_t bias;
    bool was_studied;
    VECTOR(struct elf_function) functions; // in which a monitor is entered; they have no names
};

void clr_monitor_free(struct clr_monitor *monitor);

// Adds the frame "[Monitor.Enter]" where the finished walk has passed one of those functions.
void clr_monitor_mark(struct clr_monitor *monitor, struct walk *walk);
