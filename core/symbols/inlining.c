#include "symbols/inlining.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/search.h"
#include "base/text.h"
#include "symbols/lines.h"

#define LONGEST_LIST ((size_t)16 << 10)

bool inlining_add_call(struct inlining_builder *builder, uint64_t caller, const char *name) {
    if (caller > builder->calls.count)
        return false;
    uint32_t depth = caller ? builder->calls.items[caller - 1].depth + 1 : 1;
    if (depth > INLINING_DEEPEST)
        return false;
    vector_push(&builder->calls, (struct inlined_call){name, (uint32_t)caller, depth});
    return true;
}

bool inlining_add_range(struct inlining_builder *builder, uint64_t end, uint64_t call) {
    size_t count = builder->ranges.count;
    if (call > builder->calls.count || end > UINT32_MAX ||
        end <= (count ? builder->ranges.items[count - 1].end : 0))
        return false;
    vector_push(&builder->ranges, (struct inlined_range){(uint32_t)end, (uint32_t)call});
    return true;
}

const struct inlining *inlining_finish(struct inlining_builder *builder) {
    builder->built =
        (struct inlining){builder->calls.items, builder->ranges.items,
                          (uint32_t)builder->calls.count, (uint32_t)builder->ranges.count};
    builder->calls.count = builder->ranges.count = 0;
    return builder->built.call_count && builder->built.range_count ? &builder->built : NULL;
}

void inlining_builder_free(struct inlining_builder *builder) {
    vector_free(&builder->calls);
    vector_free(&builder->ranges);
}

static const struct inlined_call *numbered(const struct inlining *inlining, uint32_t number) {
    return number ? &inlining->calls[number - 1] : NULL;
}

const struct inlined_call *inlining_find(const struct inlining *inlining, uint64_t offset) {
    if (!inlining)
        return NULL;
    size_t index = COUNT_UP_TO(inlining->ranges, inlining->range_count, end, offset);
    return index < inlining->range_count ? numbered(inlining, inlining->ranges[index].call) : NULL;
}

const struct inlined_call *inlining_caller(const struct inlining *inlining,
                                           const struct inlined_call *call) {
    return numbered(inlining, call->caller);
}

void inlining_append_fields(struct buffer *row, const struct inlining *inlining) {
    buffer_append_char(row, '\t');
    for (uint32_t at = 0; inlining && at < inlining->call_count; at++) {
        const struct inlined_call *call = &inlining->calls[at];
        buffer_printf(row, "%s%" PRIu32 ":", at ? ";" : "", call->caller);
        size_t name_start = row->size;
        text_append_escaped(row, call->name, strlen(call->name));
        for (size_t byte = name_start; byte < row->size; byte++)
            if (row->bytes[byte] == ';')
                row->bytes[byte] = ':';
    }
    buffer_append_char(row, '\t');
    for (uint32_t at = 0; inlining && at < inlining->range_count; at++)
        buffer_printf(row, "%s%" PRIu32 ":%" PRIu32, at ? ";" : "", inlining->ranges[at].end,
                      inlining->ranges[at].call);
}

// Takes "NUMBER:REST" off the list, and returns REST or NULL.
static const char *next_item(char **list, uint64_t *number) {
    const char *rest = scan_decimal(strsep(list, ";"), number);
    return rest && *rest == ':' ? rest + 1 : NULL;
}

bool inlining_parse(struct inlining_builder *builder, char *calls, char *ranges) {
    while (calls && *calls) {
        uint64_t caller = 0;
        const char *name = next_item(&calls, &caller);
        if (!name || !inlining_add_call(builder, caller, name))
            return false;
    }
    while (ranges && *ranges) {
        uint64_t end = 0, call = 0;
        const char *rest = next_item(&ranges, &end);
        rest = rest ? scan_decimal(rest, &call) : NULL;
        if (!rest || *rest || !inlining_add_range(builder, end, call))
            return false;
    }
    return true;
}

void inlined_list_add(struct inlined_list *list, const char *name) {
    size_t known = list->names.entries.count;
    if (!*name || interner_add_text(&list->names, name) < known)
        return;
    if (strcmp(name, INLINED_UNLISTED) == 0 || list->text.size + strlen(name) > LONGEST_LIST)
        list->has_unlisted = true;
    else
        buffer_printf(&list->text, "%s%s", list->text.size ? ";" : "", name);
}

void inlined_list_add_all(struct inlined_list *list, const char *other_list) {
    SCOPED(buffer_free) struct buffer copy = {0};
    buffer_append_text(&copy, other_list);
    for (char *rest = buffer_text(&copy); rest;)
        inlined_list_add(list, strsep(&rest, ";"));
}

const char *inlined_list_finish(struct inlined_list *list) {
    if (list->has_unlisted)
        buffer_printf(&list->text, "%s" INLINED_UNLISTED, list->text.size ? ";" : "");
    return buffer_text(&list->text);
}

void inlined_list_free(struct inlined_list *list) {
    interner_free(&list->names);
    buffer_free(&list->text);
}
