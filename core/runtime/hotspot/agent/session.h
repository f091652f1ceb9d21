// Serves one capture, on a thread of its own, until jitprof lets go of the stream or dies.
#pragma once

#include "runtime/hotspot/agent/jvm.h"

// Returns an errno if `path` is no stream. Anything else is reported in the stream's header.
int32_t session_start(struct jvm_interface *vm, struct jvm_interface *jni, const char *path);
