#include "runtime/dotnet/methods.h"

#include <unistd.h>

enum {
    PROCESS_INFO = 1,
    RUNTIME_INFORMATION = 187,
    // The runtime's provider and the rundown's each have one event for a module's start and end.
    RUNTIME_MODULE_LOAD = 152,
    MODULE_UNLOAD_OR_START = 153,
    RUNDOWN_MODULE = 154,
};

// Sizes in bytes of what stands before a text.
enum {
    VERSIONS_AND_FLAGS = 25,
    MODULE_IDS_AND_FLAGS = 24,
    DEBUG_FILE_ID = 20,
};

struct redaction {
    int fd;
    struct error *failure;
    const struct nettrace_event *event;
};

// Passes over a text, and overwrites it; of a path, only the folders. The text keeps its length, so
// that nothing else in the file moves.
static void blank_text(struct redaction *redaction, struct cursor *payload, bool is_path) {
    const struct nettrace_event *event = redaction->event;
    off_t offset = (off_t)(event->payload_offset + event->payload.left - payload->left);
    struct buffer blanks = {0};
    size_t size = 0;
    for (uint16_t unit; (unit = cursor_u16(payload));) {
        if (is_path && (unit == '/' || unit == '\\'))
            size = blanks.size;
        buffer_append(&blanks, "_\0", 2);
    }
    if (!is_path)
        size = blanks.size;
    if (size && !redaction->failure &&
        pwrite(redaction->fd, blanks.bytes, size, offset) != (ssize_t)size)
        redaction->failure = error_errno("cannot overwrite a private part of the trace");
    buffer_free(&blanks);
}

static void skip_text(struct cursor *payload) {
    while (cursor_u16(payload))
        continue;
}

// Tools find a debug file by its id and its name, which both stay.
static void redact_module(struct redaction *redaction, struct cursor payload) {
    cursor_take(&payload, MODULE_IDS_AND_FLAGS);
    skip_text(&payload);                                     // where the process loaded it from
    skip_text(&payload);                                     // the same for native code
    cursor_u16(&payload);                                    // the runtime's instance
    for (int debug_file = 0; debug_file < 2; debug_file++) { // managed, then native
        cursor_take(&payload, DEBUG_FILE_ID);
        blank_text(redaction, &payload, true);
    }
}

static void redact_event(void *context, const struct nettrace_event *event) {
    struct redaction *redaction = context;
    struct cursor payload = event->payload;
    bool in_rundown = event->provider == PROVIDER_RUNDOWN;
    redaction->event = event;
    if (event->provider == PROVIDER_EVENT_PIPE && event->id == PROCESS_INFO)
        blank_text(redaction, &payload, false);
    if (!in_rundown && event->provider != PROVIDER_RUNTIME)
        return;
    if (event->id == RUNTIME_INFORMATION) {
        cursor_take(&payload, VERSIONS_AND_FLAGS);
        blank_text(redaction, &payload, false);
    } else if (event->id == MODULE_UNLOAD_OR_START ||
               event->id == (in_rundown ? RUNDOWN_MODULE : RUNTIME_MODULE_LOAD)) {
        redact_module(redaction, payload);
    }
}

struct error *dotnet_trace_redact(int fd) {
    struct redaction redaction = {.fd = fd};
    struct nettrace_summary summary;
    // Damage is reported when the trace is read for its names.
    error_free(nettrace_read(fd, (struct nettrace_sink){redact_event, &redaction}, &summary));
    if (!redaction.failure && ftruncate(fd, (off_t)summary.whole_size) < 0)
        return error_errno("cannot shorten the trace");
    return redaction.failure;
}
