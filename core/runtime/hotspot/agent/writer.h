// Turns events into records. Any thread may call these at any time: they take no lock.
#pragma once

#include <stdatomic.h>

#include "runtime/hotspot/agent/jvm.h"
#include "runtime/hotspot/agent/stream.h"

enum {
    WRITER_NAMED_BITS = 16
};

struct writer {
    struct jvm_interface *ti;
    int fd;
    _Atomic(enum stream_state) state;
    atomic_uint_fast64_t size;
    // Methods whose names are in the file. One that is pushed out is just written again.
    _Atomic(void *) (*named)[1 << WRITER_NAMED_BITS];
};

// The first reason stands.
void writer_stop(struct writer *writer, enum stream_state reason);

void writer_add_load(struct writer *writer, void *method, const char *code, int32_t size,
                     const struct jvm_compile_record *details);
void writer_add_unload(struct writer *writer, void *method, const char *code);
void writer_add_stub(struct writer *writer, const char *name, const char *code, int32_t size);
