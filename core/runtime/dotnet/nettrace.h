// Streams the events of a .NET trace, in the format (versions 4 and 5) that the runtime writes.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

enum nettrace_provider {
    PROVIDER_OTHER,
    PROVIDER_RUNTIME,
    PROVIDER_RUNDOWN,
    PROVIDER_EVENT_PIPE,
};

struct nettrace_event {
    enum nettrace_provider provider;
    uint32_t id;
    uint64_t time; // nanoseconds
    struct cursor payload;
    uint64_t payload_offset; // in the file
};

struct nettrace_sink {
    void (*add)(void *context, const struct nettrace_event *event);
    void *context;
};

struct nettrace_summary {
    uint32_t pid; // as the process itself sees it
    uint64_t start, last_event;
    uint64_t lost;       // events that did not fit in the runtime's buffer
    uint64_t whole_size; // up to the end of the last whole block
    bool ended;          // otherwise it was cut off
};

// After an error, the summary still describes what was sent to the sink. A trace that is cut off is
// not an error.
MUST_CHECK struct error *nettrace_read(int fd, struct nettrace_sink sink,
                                       struct nettrace_summary *summary);

// Appends the NUL-terminated UTF-16 text at the cursor as UTF-8.
void nettrace_take_text(struct cursor *cursor, struct buffer *out);
