// DEFLATE compression. It uses the fastest level, because every capture compresses twice.
#pragma once

#include "base/buffer.h"

enum compress_format {
    COMPRESS_GZIP,
    COMPRESS_ZLIB
};

// Appends one whole stream to `out`.
MUST_CHECK struct error *compress_append(struct buffer *out, enum compress_format format,
                                         const struct buffer *plain);
