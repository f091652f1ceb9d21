// The list is the WeakArrayList that src/roots/roots.h calls script_list.
#include "runtime/v8/script_list.h"

enum {
    SEARCHED_ROOTS = 2048 * WORD,
    LIST_LENGTH = 16,
    LIST_ITEMS = 24,
    LONGEST_LIST = 1 << 20,
    LIST_PIECE = 512,
};

// The list is the only root whose first item is a weak pointer to a script. That first script is
// V8's own, and is never freed.
static bool is_list(const struct v8 *v8, uint64_t root) {
    struct reader reader = v8_reader(v8);
    uint64_t first = v8_is_object(root) ? v8_field(&reader, root, LIST_ITEMS) : 0;
    return v8_type(v8->pages, first ^ V8_WEAK) == v8->layout->type.script;
}

// Searches the roots for the list. Its offset differs between versions, but not between isolates.
static uint64_t find_list(struct v8 *v8) {
    struct reader cached = v8_reader(v8), live = {.memory = v8->live};
    for (uint64_t at = WORD; !v8->script_list && at < SEARCHED_ROOTS && !cached.failed; at += WORD)
        if (is_list(v8, read_word(&cached, v8->roots + at)))
            v8->script_list = at;
    uint64_t list = v8->script_list ? read_word(&live, v8->roots + v8->script_list) : 0;
    return v8_is_object(list) ? list : 0;
}

// Searches from the newest entry, because V8 closes gaps by moving entries towards the oldest. A
// list that the garbage collector is moving looks empty, and one sample then goes unnamed.
bool v8_script_is_freed(struct v8 *v8, uint64_t script) {
    struct reader reader = {.memory = v8->live};
    uint64_t list = find_list(v8), items[LIST_PIECE];
    uint32_t left = (uint32_t)v8_integer(v8_field(&reader, list, LIST_LENGTH));
    if (!list || left > LONGEST_LIST)
        return false;
    while (left > 0 && v8->source_reads++ <= V8_MOST_SOURCE_READS) {
        uint32_t count = left < LIST_PIECE ? left : LIST_PIECE;
        left -= count;
        if (!remote_read(v8->live, list - 1 + LIST_ITEMS + left * WORD, items, count * WORD))
            break;
        for (uint32_t index = 0; index < count; index++)
            if (items[index] == (script | V8_WEAK))
                return false;
    }
    return true;
}
