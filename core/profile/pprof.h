// pprof's format: the message Profile of its profile.proto, in gzip. Each sample has two values,
// its count and its weight.
#pragma once

#include "base/buffer.h"
#include "profile/description.h"
#include "profile/profile.h"

// A sample has the labels of its series, and also thread, tid and pid.
MUST_CHECK struct error *profile_write_pprof(const struct profile *profile,
                                             const struct description *description, int fd);

// Appends a profile of only these samples, with no labels.
MUST_CHECK struct error *pprof_append_samples(struct buffer *out, const struct profile *profile,
                                              const struct description *description,
                                              const struct series_sample *samples, size_t count);

// Maps each pid to the number of its series plus 1.
void description_map_series(const struct description *description, struct id_map *series_of_pid);
