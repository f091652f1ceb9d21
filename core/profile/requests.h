// A profile as the bodies of HTTP requests, each small enough for a receiver's default limits.
// Threads and processes are merged, so that a series has one sample for each stack.
#pragma once

#include "base/buffer.h"
#include "profile/description.h"
#include "profile/profile.h"

enum request_format {
    REQUEST_PYROSCOPE, // a push.v1.PushRequest
    REQUEST_OTLP,      // an ExportProfilesServiceRequest as of OTLP 1.10, in gzip
};

// Appends each body after its size, which takes four bytes. Every process must be in a series.
MUST_CHECK struct error *profile_append_requests(struct buffer *out, const struct profile *profile,
                                                 const struct description *description,
                                                 enum request_format format);
