// Samples of a real OpenJ9, from the point at which its walker takes over from the native unwinder,
// with the memory that walking them reads. record.c writes them, and describes the file.
#pragma once

#include "../../core/support.h"

#include "runtime/openj9/newest.h"

#define J9_RECORDING "tests/runtime/openj9/recording.txt"

enum {
    MEMORY_LINE = 64,
    LONGEST_WORD = 63,
};

struct j9_sample {
    char thread[LONGEST_WORD + 1];
    enum j9_place place;
    size_t native_frames; // that the native unwinder had found
    struct frame sampled, frame;
    struct buffer stack, snapshot;
};

struct j9_region {
    uint64_t start, end;
    char file[LONGEST_WORD + 1]; // "-" for generated code
};

struct j9_recording {
    struct remote memory;
    struct remote *source; // of the lines that it lacks; NULL unless it is being recorded
    struct id_map lines;   // address -> MEMORY_LINE bytes
    struct id_map used;    // address -> a bit for each byte that was read while it was recorded
    uint64_t vm;
    struct j9_layout layout;
    VECTOR(struct j9_region) regions;
    VECTOR(struct j9_sample) samples;
};

struct j9_recording j9_recording_new(void);
struct j9_recording j9_recording_load(const char *path);
void j9_recording_free(struct j9_recording *recording);

// The line that holds the address, which is added as zeros if it is new.
uint8_t *j9_recording_line(struct j9_recording *recording, uint64_t address);

// NULL outside the executable mappings.
const struct j9_region *j9_recording_region(const struct j9_recording *recording, uint64_t address);

typedef void j9_visitor(void *context, const struct j9_sample *sample, const struct walk *walk);

// Opens the VM afresh and walks every sample. Without snapshots, they are as perf would copy them.
void j9_recording_replay(struct j9_recording *recording, bool has_snapshots, j9_visitor *visit,
                         void *context);
