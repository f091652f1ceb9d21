// Records samples of a program with all the memory that walking them reads. Once the program is
// dead, they can be walked again and again, and always give the same frames.
#pragma once

#include "../core/support.h"

#include "base/interner.h"
#include "base/memory.h"
#include "runtime/runtime.h"
#include "symbols/table.h"

enum {
    RECORDED_SAMPLES = 60
};

struct recorded_sample {
    uint32_t tid;
    struct frame frame;
    struct buffer stack;
    struct buffer extras; // what the BPF copier took by the plan
};

struct recorded_access {
    uint64_t address;
    size_t size;
};

// All zeros is an empty one.
struct recording {
    struct remote_cache front; // reads straight from `pages`, so that each access is seen
    struct remote_process process;
    struct remote_cache pages;
    bool is_live;
    bool uses_copier; // set before the recording; without BPF the test is then skipped
    const char *mode; // for each runtime; "" unless it is set before the recording
    // Until some stack has been whole, one that lacks calls may end in a frame of this name.
    const char *unconfirmed;
    VECTOR(struct recorded_access) accesses;
    VECTOR(struct recorded_sample) samples;
    VECTOR(struct code_region) regions;
    struct interner texts;
    struct symbol_table *names; // of generated code: from the program's perf map, or its memory
};

// A path below the folder of the tests' tools, or of their workloads. It lasts as long as the
// recording. Where there is no such file, the test is skipped.
const char *recording_tool(struct recording *recording, const char *path);
const char *recording_workload(struct recording *recording, const char *path);

// Runs the program, samples it from its first output on, and kills it.
void recording_take(struct recording *recording, const char *const *argv);
void recording_free(struct recording *recording);

typedef void walk_visitor(void *context, const struct recorded_sample *sample,
                          const struct walk *walk);

// Attaches afresh to each runtime that the program had mapped, and walks every sample.
void recording_replay(struct recording *recording, walk_visitor *visit, void *context);

// Appends a line, "NAME KIND", for each frame from the root.
void recording_describe(struct recording *recording, const struct walk *walk, struct buffer *lines);

// Checks every sample of the busiest thread. Its stack must be rooted, and from the first of
// `calls` to its leaf it must have exactly the first `fewest` or more of them. Some stack must have
// all. A call is "NAME KIND", and NULL ends the list. A stack that lacks some may end in the
// runtime's code on the way into the next, whose name starts with `stub`, unless that is NULL.
void recording_expect(struct recording *recording, const char *const *calls, size_t fewest,
                      const char *stub);

// Replays the recording, and returns a count of what it found.
typedef unsigned replayer(struct recording *recording);

// Replays again and again, with other parts of the memory and the samples overwritten each time.
// That must often change the count, and must never crash or hang.
void recording_survive_damage(struct recording *recording, replayer *replay);
