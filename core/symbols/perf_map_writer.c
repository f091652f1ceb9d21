#include "symbols/perf_map_writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/vector.h"

static const char ambiguous[] = SYMBOL_AMBIGUOUS;

struct range {
    uint64_t start, end;
    const char *name; // interned, so equal names are equal pointers
    uint32_t pid;
};

typedef VECTOR(struct range) range_list;

static void collect(void *context, const struct symbol *symbol) {
    range_list *ranges = context;
    if (!symbol_is_in_elf(symbol) && symbol->kind != SYMBOL_KERNEL &&
        symbol->kind != SYMBOL_UNKNOWN && *symbol->name)
        vector_push(ranges, (struct range){symbol->start, symbol->end, symbol->name, symbol->pid});
}

// perf's map has no times, so a name that is in doubt at some time is so throughout.
static void collect_doubted(void *context, const struct symbol *symbol) {
    struct symbol doubted = *symbol;
    doubted.name = ambiguous;
    collect(context, &doubted);
}

static int compare_ranges(const void *left_range, const void *right_range) {
    const struct range *left = left_range, *right = right_range;
    return left->pid != right->pid ? COMPARE(left->pid, right->pid)
                                   : COMPARE(left->start, right->start);
}

static void add_piece(range_list *pieces, uint64_t start, uint64_t end, const char *name) {
    if (start >= end)
        return;
    struct range *last = pieces->count ? &pieces->items[pieces->count - 1] : NULL;
    if (last && last->end == start && last->name == name)
        last->end = end;
    else
        vector_push(pieces, (struct range){.start = start, .end = end, .name = name});
}

static uint64_t clamp(uint64_t value, uint64_t low, uint64_t high) {
    return value < low ? low : value > high ? high : value;
}

// Sweeps upwards, knowing the name that reaches farthest and how far any other name reaches.
static void remove_overlaps(const struct range *ranges, size_t count, range_list *pieces) {
    struct range farthest = {0};
    uint64_t contested_end = 0;
    for (size_t at = 0; at < count; at++) {
        const struct range *range = &ranges[at];
        uint64_t shared_end = range->end < farthest.end ? range->end : farthest.end;
        if (range->name != farthest.name && shared_end > contested_end)
            contested_end = shared_end;
        if (range->end > farthest.end)
            farthest = *range;
        uint64_t next = at + 1 < count ? ranges[at + 1].start : UINT64_MAX;
        uint64_t border = clamp(contested_end, range->start, next);
        add_piece(pieces, range->start, border, ambiguous);
        add_piece(pieces, border, clamp(farthest.end, border, next), farthest.name);
    }
}

static struct error *write_map(const struct range *ranges, size_t count, int directory) {
    range_list pieces = {0};
    remove_overlaps(ranges, count, &pieces);
    SCOPED(buffer_free) struct buffer text = {0};
    vector_each (piece, &pieces) {
        buffer_printf(&text, "%" PRIx64 " %" PRIx64 " ", piece->start, piece->end - piece->start);
        text_append_printable(&text, piece->name, strlen(piece->name));
        buffer_append_char(&text, '\n');
    }
    vector_free(&pieces);

    char path[sizeof "perf-4294967295.map"];
    (void)snprintf(path, sizeof path, "perf-%" PRIu32 ".map", ranges->pid);
    SCOPED_FD int fd =
        openat(directory, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_errno("cannot create %s", path);
    return error_context(io_flush(fd, &text), "%s", path);
}

struct error *perf_map_write_all(const struct symbol_table *table, int directory) {
    range_list ranges = {0};
    symbol_table_each_hit(table, (struct symbol_sink){collect, &ranges});
    symbol_table_each_doubted(table, (struct symbol_sink){collect_doubted, &ranges});
    vector_sort(&ranges, compare_ranges);
    struct error *error = NULL;
    for (size_t first = 0, next = 0; first < ranges.count && !error; first = next) {
        while (next < ranges.count && ranges.items[next].pid == ranges.items[first].pid)
            next++;
        error = write_map(ranges.items + first, next - first, directory);
    }
    vector_free(&ranges);
    return error;
}
