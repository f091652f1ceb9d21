// What the BPF program at a probe and the rest of jitprof agree on. It is compiled for both.
#pragma once

#include <linux/types.h>

// A function that a thread calls when an object does not fit in its own buffer.
struct probe_site {
    // Where the kernel's pt_regs has the object's size, and the runtime's record of the thread.
    __u32 size_register, thread_register;
    // Offsets in that record: the bytes allocated outside the present buffer, and that buffer's
    // pointers. If they are all 0, a call counts for its size alone.
    __u32 retired, start, top, end;

    __u32 turn;     // rises each time that the probe is put in place
    __u32 stretch;  // a call may stand for this many times its own bytes, of those between turns
    __u64 interval; // the nanoseconds wanted between two samples on one CPU
    __u64 hits;
};

struct allocator_probe {
    __u64 address, file_offset;
    struct probe_site site;
};

enum {
    ALLOCATOR_PROBES = 2 // for an object that gets a new buffer, and for one that goes without
};
