// A process that reads a socket as fast as it is written, and keeps the bytes until jitprof takes
// them. So the writer never waits for a jitprof that is slow, suspended or stopped.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// `*spooled` gives what arrives at `source`, and does not block. The process lets go of `source`
// when `*spooled` is closed, or when 256 MiB are waiting; the stream then ends early. The caller
// must reap it.
MUST_CHECK struct error *spool_start(int source, int *spooled, pid_t *child);
