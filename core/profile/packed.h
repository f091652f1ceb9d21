// A profile as the HTML report carries it. lua/jitprof/report/web/profile.js reads this: base64 of
// zlib's format, around unsigned LEB128 numbers. A list follows its count.
//
//   texts      their size, and then every text that is named below, in that order and ending in NUL
//   step       of the buckets in nanoseconds, or 0 if the samples have no times
//   unit       every weight below is a multiple of it
//   functions  name, module
//   frames     function, the name of its kind, the inlined functions that it includes as "NAME;…",
//              1 if it is the application's own or else 0
//   threads    name, pid, tid
//   parts      the names of the classes of wait, or in other profiles of the activities
//   stacks     from 1: how far back each one's caller is. Then each one's frame, as its rank among
//              the callees that the caller's frame has had so far, or as 0 and the frame's number
//   cells      by stack, in columns: distance from the last stack, thread, bucket (from the last
//              one, if stack and thread are the same), count and carried as in timeline.h, weight,
//              part, 1 if the stack is whole or else 0, and likewise whether its leaf has a name
//   last       1 if some of the time that counts for the runtime may be its collector's, or 0
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

// Kept samples are put in buckets from `start` on; a profile's own timeline is used as it is.
MUST_CHECK struct error *profile_pack(const struct profile *profile, uint64_t start,
                                      struct buffer *out);
