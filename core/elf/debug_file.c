#include "elf/debug_file.h"

#include <limits.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

#define PIECE_SIZE ((size_t)32 << 10)
#define LARGEST_CHECKSUMMED (1 << 30)
#define LARGEST_MINI_DEBUG_INFO (64U << 20)
// Enough for `xz -9`, whose dictionary is touched only as far as the output reaches.
#define DECODER_MEMORY (80U << 20)

static size_t next_piece(uint64_t left) {
    return left < PIECE_SIZE ? left : PIECE_SIZE;
}

// A debug file keeps the program headers of its original, whose offsets may no longer hold.
static void read_build_id(const struct elf_file *file, struct build_id *id) {
    GElf_Shdr section;
    for (size_t index = 1; !id->size && elf_file_section_at(file, index, &section); index++)
        if (section.sh_type == SHT_NOTE)
            elf_file_read_build_id(file, section.sh_offset, section.sh_size, section.sh_addralign,
                                   id);
}

static bool has_checksum(const struct elf_file *file, uint32_t expected) {
    if (file->when_opened.st_size > LARGEST_CHECKSUMMED)
        return false;
    uint8_t piece[PIECE_SIZE];
    uint64_t size = (uint64_t)file->when_opened.st_size;
    uLong crc = 0;
    for (uint64_t done = 0; done < size; done += PIECE_SIZE) {
        if (!elf_file_read(file, done, piece, next_piece(size - done)))
            return false;
        crc = crc32_z(crc, piece, next_piece(size - done));
    }
    return crc == expected;
}

static bool belongs(const struct debug_query *query, const struct elf_file *file) {
    struct build_id id = {0};
    read_build_id(file, &id);
    if (!id.size || !*query->build_id)
        return *query->link && has_checksum(file, query->link_crc);
    SCOPED(buffer_free) struct buffer text = {0};
    text_append_hex(&text, id.bytes, id.size);
    return strcmp(buffer_text(&text), query->build_id) == 0;
}

// Takes over `fd`, and leaves `file` open only if it could add to the symbols of `stripped`.
static bool open_with_symbols(struct elf_file *file, int fd, const struct elf_file *stripped) {
    struct error *error = elf_file_open(file, fd);
    struct elf_symbol_table table;
    bool is_useful = !error && file->machine == stripped->machine &&
                     (file->when_opened.st_ino != stripped->when_opened.st_ino ||
                      file->when_opened.st_dev != stripped->when_opened.st_dev) &&
                     elf_file_find_symbol_table(file, SHT_SYMTAB, &table);
    error_free(error);
    if (!is_useful)
        elf_file_close(file);
    return is_useful;
}

bool debug_query_offer(const struct debug_query *query, int fd) {
    if (fd < 0 || !open_with_symbols(query->found, fd, query->stripped))
        return false;
    if (belongs(query, query->found))
        return true;
    elf_file_close(query->found);
    return false;
}

// A link is a file name. One with a folder in it could lead anywhere on the host.
static void read_link(const struct elf_file *file, struct buffer *name, uint32_t *crc) {
    uint8_t bytes[NAME_MAX + 1 + 2 * sizeof *crc];
    GElf_Shdr section;
    if (!elf_file_find_section(file, ".gnu_debuglink", &section) ||
        section.sh_size > sizeof bytes ||
        !elf_file_read(file, section.sh_offset, bytes, section.sh_size))
        return;
    struct cursor link = cursor_over(bytes, section.sh_size);
    const char *text = cursor_string(&link);
    cursor_take(&link, (link.left - section.sh_size) % sizeof *crc);
    *crc = cursor_u32(&link);
    if (!link.failed && !strchr(text, '/'))
        buffer_append_text(name, text);
}

static bool decompress(const struct elf_file *file, const GElf_Shdr *section, int out) {
    SCOPED(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    uint8_t input[PIECE_SIZE], output[PIECE_SIZE];
    lzma_ret status = lzma_stream_decoder(&stream, DECODER_MEMORY, 0);
    while (status == LZMA_OK) {
        if (!stream.avail_in) {
            stream.next_in = input;
            stream.avail_in = next_piece(section->sh_size - stream.total_in);
            if (!elf_file_read(file, section->sh_offset + stream.total_in, input, stream.avail_in))
                return false;
        }
        stream.next_out = output;
        stream.avail_out = sizeof output;
        status = lzma_code(&stream, LZMA_RUN);
        struct error *error = io_write_all(out, output, sizeof output - stream.avail_out);
        bool failed = error || stream.total_out > LARGEST_MINI_DEBUG_INFO;
        error_free(error);
        if (failed)
            return false;
    }
    return status == LZMA_STREAM_END;
}

static bool open_mini_debug_info(const struct elf_file *stripped, struct elf_file *debug) {
    GElf_Shdr section;
    if (!elf_file_find_section(stripped, ".gnu_debugdata", &section) ||
        section.sh_size > LARGEST_MINI_DEBUG_INFO)
        return false;
    SCOPED_FD int copy = memfd_create("minidebuginfo", MFD_CLOEXEC);
    return copy >= 0 && decompress(stripped, &section, copy) &&
           open_with_symbols(debug, take_fd(&copy), stripped);
}

bool debug_file_open(const struct elf_file *stripped, const struct build_id *id,
                     struct debug_finder finder, struct elf_file *debug) {
    SCOPED(buffer_free) struct buffer id_text = {0};
    SCOPED(buffer_free) struct buffer link = {0};
    struct debug_query query = {.stripped = stripped, .found = debug};
    text_append_hex(&id_text, id->bytes, id->size);
    read_link(stripped, &link, &query.link_crc);
    query.build_id = buffer_text(&id_text);
    query.link = buffer_text(&link);
    // What an overwritten file holds now says nothing of the code that was mapped.
    if (!elf_file_is_unchanged(stripped))
        return false;
    if (finder.search && (id->size || link.size) && finder.search(finder.context, &query))
        return true;
    return open_mini_debug_info(stripped, debug);
}
