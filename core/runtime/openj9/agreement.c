#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/openj9/headers.h"
#include "runtime/runtime.h"

enum {
    READ_SIZE = 1 << 16,
    MOST_READ = 256 << 20,
    MOST_BODIES = 1000000,
    // Each unnamed body costs a whole search. This many already show that the VM's layout differs.
    MOST_UNNAMED = 1000,
};

struct comparison {
    struct remote *memory;
    struct openj9_agreement *agreement;
    struct buffer name;
};

static bool is_over(const struct openj9_agreement *so_far) {
    return so_far->bodies >= MOST_BODIES ||
           so_far->bodies - so_far->same - so_far->different >= MOST_UNNAMED;
}

static bool is_same_name(const char *in_map, const char *in_header) {
    if (text_ends_with(in_map, JIT_NAME_CUT_MARK))
        return strncmp(in_map, in_header, strlen(in_map) - strlen(JIT_NAME_CUT_MARK)) == 0;
    return strcmp(in_map, in_header) == 0;
}

static void compare(void *context, const struct symbol *symbol) {
    struct comparison *comparison = context;
    struct openj9_agreement *agreement = comparison->agreement;
    if (symbol->kind != SYMBOL_JIT || is_over(agreement))
        return;
    agreement->bodies++;
    struct openj9_body body;
    if (!openj9_find_body(comparison->memory, symbol->start, &body, &comparison->name))
        return;
    if (is_same_name(symbol->name, buffer_text(&comparison->name)))
        agreement->same++;
    else
        agreement->different++;
}

struct error *openj9_compare_names(struct remote *memory, int map_fd,
                                   struct openj9_agreement *agreement) {
    *agreement = (struct openj9_agreement){0};
    struct comparison comparison = {.memory = memory, .agreement = agreement};
    SCOPED(perf_map_parser_free)
    struct perf_map_parser parser = {.name.dialect = runtime_dialect(NULL)};
    SCOPED(buffer_free) struct buffer piece = {0};
    struct error *error = NULL;
    for (size_t got = 1, total = 0; got && !error && total < MOST_READ && !is_over(agreement);
         total += got) {
        piece.size = 0;
        error = io_read_some(map_fd, &piece, READ_SIZE, &got);
        perf_map_feed(&parser, piece.bytes, piece.size, &(struct symbol){0},
                      (struct symbol_sink){compare, &comparison});
    }
    buffer_free(&comparison.name);
    return error;
}
