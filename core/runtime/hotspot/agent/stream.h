// The file through which the agent talks to one capture.
//
// jitprof creates it with the header, and holds an exclusive flock on it for as long as it wants
// events. The agent appends records, each with a single write, and keeps `state` up to date. A
// file, unlike a socket, never makes the JVM wait for its reader.
#pragma once

#include <stdint.h>

#define STREAM_MAGIC UINT64_C(0x31544e454741504a) // "JPAGENT1"

enum {
    STREAM_LARGEST_RECORD = 1 << 20,
    STREAM_LARGEST_FILE = 256 << 20,
    STREAM_PATH_SIZE = 128, // of a request to a listening agent, padded with NULs
};

enum stream_state {
    STREAM_UNSEEN,
    STREAM_REPLAYING,
    STREAM_FOLLOWING,
    // From here on the agent writes no more.
    STREAM_ENDED,
    STREAM_WRITE_FAILED,
    STREAM_TOO_LARGE,
    STREAM_BUSY,
    STREAM_JVM_REFUSED,
};

struct stream_header {
    uint64_t magic;
    int64_t clock_offset; // how far the JVM's CLOCK_MONOTONIC is ahead of jitprof's
    uint64_t state;
};

enum stream_type {
    STREAM_METHOD = 1, // then its class's signature, its name and its descriptor, each with a NUL
    STREAM_LOAD,       // then sites, in order of address
    STREAM_UNLOAD,
    STREAM_STUB, // then its name, with a NUL
};

struct stream_record {
    uint32_t size; // with what follows
    uint16_t type;
    uint16_t is_replayed; // the code may be much older than `time`
    uint64_t time, method, address, code_size;
};

// The code from the previous site's end to this one's runs in the first `kept` inlined calls of
// that site, and within those in `added` more. Their 64-bit methods follow, outermost first.
struct stream_site {
    uint32_t end;
    uint16_t kept, added;
};
