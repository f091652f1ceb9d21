// Names OpenJ9's compiled methods from the header before each body in its code cache. The layouts
// are private to the VM and no table describes them, so whatever can be checked is.
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "symbols/symbol.h"
#include "unwind/remote.h"

// The warm or the cold part of one compiled method.
struct openj9_body {
    uint64_t header, start, end;
};

// Finds the body that holds `pc`, and puts its method's name in `name`.
bool openj9_find_body(struct remote *memory, uint64_t pc, struct openj9_body *body,
                      struct buffer *name);

struct openj9_known_body {
    struct openj9_body body;
    char *name;
    uint64_t checked_in; // the batch
};

// What has been named in one process. Start one as {.sink = sink, .pid = pid}.
struct openj9_headers {
    struct symbol_sink sink;
    uint32_t pid;
    VECTOR(struct openj9_known_body) known; // by address, without overlaps
    struct id_map misses;                   // addresses not to search from again in this batch
    uint64_t batch;
    struct buffer name;
};

void openj9_headers_free(struct openj9_headers *headers);

// Call it once all the samples that will be visited next have been taken.
void openj9_headers_begin_batch(struct openj9_headers *headers);

// Sends the sink what has changed at `pc`, for a sample taken at `time` and looked at `now`.
void openj9_headers_visit(struct openj9_headers *headers, struct remote *memory, uint64_t pc,
                          uint64_t time, uint64_t now);

struct openj9_agreement {
    uint64_t bodies, same, different;
};

// Looks up each method of the perf map `map_fd` in the code cache, and compares the two names.
MUST_CHECK struct error *openj9_compare_names(struct remote *memory, int map_fd,
                                              struct openj9_agreement *agreement);
