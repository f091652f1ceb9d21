#include "base/compress.h"

#include <libdeflate.h>

struct error *compress_append(struct buffer *out, enum compress_format format,
                              const struct buffer *plain) {
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (!compressor)
        return error_new("limit", "there is too little memory for compressing");
    size_t room = libdeflate_gzip_compress_bound(compressor, plain->size); // the larger format
    char *end = buffer_reserve(out, room);
    if (format == COMPRESS_GZIP)
        out->size += libdeflate_gzip_compress(compressor, plain->bytes, plain->size, end, room);
    else
        out->size += libdeflate_zlib_compress(compressor, plain->bytes, plain->size, end, room);
    libdeflate_free_compressor(compressor);
    return NULL;
}
