#include "symbols/namer.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

// The `seen` tables hold sampled addresses, and function starts with one of these bits flipped.
#define FUNCTION_KEY (UINT64_C(1) << 62)
#define UNNAMED_FUNCTION_KEY (UINT64_C(1) << 61)

// An answer holds for one mapping, which is its version. Its lowest bit is the result.
static bool is_of_version(uint64_t answer, uint64_t version) {
    return (answer & ~UINT64_C(1)) == version;
}

void module_name_append(struct buffer *out, const char *path) {
    static const char deleted[] = " (deleted)";
    const char *name = text_base_name(path);
    size_t length = strlen(name) - (text_ends_with(name, deleted) ? strlen(deleted) : 0);
    if (name[0] == '[' && name[length - 1] == ']')
        buffer_append(out, name + 1, length - 2);
    else
        buffer_append(out, name, length);
}

void unnamed_code_label_append(struct buffer *out, const char *module, uint64_t file_offset) {
    buffer_printf(out, "[unknown %s+0x%" PRIx64 "]", module, file_offset);
}

// A function without a name is labelled with the offset of its start.
static void send_function(struct namer *namer, const struct elf_site *site,
                          const struct elf_function *function, uint64_t bias) {
    SCOPED(buffer_free) struct buffer module = {0};
    SCOPED(buffer_free) struct buffer label = {0};
    module_name_append(&module, site->path);
    const char *tier = NULL;
    if (!function->name && namer->tier_of_unnamed)
        tier = namer->tier_of_unnamed(site->image, site->path);
    if (!function->name)
        unnamed_code_label_append(&label, buffer_text(&module),
                                  site->file_offset - (site->address - (function->start + bias)));
    namer->sink.add(namer->sink.context,
                    &(struct symbol){
                        .pid = site->pid,
                        .start = function->start + bias,
                        .end = function->end + bias,
                        .since = site->mapped_since,
                        .settled = site->mapped_since,
                        .until = SYMBOL_FOREVER,
                        .kind = function->name ? SYMBOL_NATIVE : SYMBOL_UNKNOWN,
                        .name = function->name ? function->name : buffer_text(&label),
                        .module = buffer_text(&module),
                        .tier = tier,
                    });
}

static bool find_function(struct elf_image *image, uint64_t address,
                          struct elf_function *function) {
    if (elf_image_find_function(image, address, function))
        return true;
    function->name = NULL;
    return elf_image_find_bounds(image, address, &function->start, &function->end);
}

static uint64_t visit_function(struct namer *namer, struct id_map *seen,
                               const struct elf_site *site, uint64_t version,
                               bool (*is_wanted)(const char *function)) {
    uint64_t file_address, start, answer = 0;
    if (!elf_image_address_of_offset(site->image, site->file_offset, &file_address))
        return version;
    uint64_t bias = site->address - file_address;
    if (elf_image_recall_function(site->image, file_address, &start))
        answer = id_map_get(seen, (start + bias) ^ FUNCTION_KEY);
    if (is_of_version(answer, version))
        return answer;

    struct elf_function function;
    if (!find_function(site->image, file_address, &function))
        return version;
    answer = version | (function.name && is_wanted && is_wanted(function.name));
    uint64_t key = (function.start + bias) ^ (function.name ? FUNCTION_KEY : UNNAMED_FUNCTION_KEY);
    if (!is_of_version(id_map_get(seen, key), version))
        send_function(namer, site, &function, bias);
    id_map_set(seen, key, answer);
    return answer;
}

bool namer_visit_elf(struct namer *namer, struct id_map *seen, const struct elf_site *site,
                     bool (*is_wanted)(const char *function)) {
    uint64_t version = (site->mapped_since + 1) << 1, answer = id_map_get(seen, site->address);
    if (!is_of_version(answer, version)) {
        answer = visit_function(namer, seen, site, version, is_wanted);
        id_map_set(seen, site->address, answer);
    }
    return answer & 1;
}

void namer_describe(const struct elf_site *site, struct symbol_sink sink) {
    SCOPED(id_map_free) struct id_map seen = {0};
    namer_visit_elf(&(struct namer){.sink = sink}, &seen, site, NULL);
}
