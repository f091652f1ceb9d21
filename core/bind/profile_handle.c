#include "bind/profile_handle.h"

#include "bind/profile_blame.h"
#include "bind/profile_description.h"
#include "profile/call_tree.h"
#include "profile/comparison.h"
#include "profile/folded.h"
#include "profile/gaps.h"
#include "profile/groups.h"
#include "profile/packed.h"
#include "profile/pprof.h"
#include "profile/requests.h"
#include "profile/totals.h"
#include "runtime/waits.h"

struct profile_handle {
    struct profile *profile;
    // Results on their way to Lua, which may raise at any step.
    function_totals functions;
    gap_list gaps;
    struct groups groups;
    struct call_tree calls;
};

static void release(void *state) {
    struct profile_handle *handle = state;
    if (handle->profile)
        profile_free(handle->profile);
    vector_free(&handle->functions);
    vector_free(&handle->gaps);
    groups_free(&handle->groups);
    call_tree_free(&handle->calls);
}

static const struct bind_class profile_class;

static void set_amount(lua_State *L, const char *key, struct amount amount) {
    lua_createtable(L, 0, 2);
    bind_set_integer(L, "count", (lua_Integer)amount.count);
    bind_set_integer(L, "weight", (lua_Integer)amount.weight);
    lua_setfield(L, -2, key);
}

static int totals(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    const struct profile *profile = handle->profile;
    struct profile_totals sums = profile_totals(profile);
    lua_newtable(L);
    set_amount(L, "all", sums.all);
    set_amount(L, "named", sums.named);
    set_amount(L, "rooted", sums.rooted);
    set_amount(L, "kernel", sums.kernel);
    bind_set_number(L, "weight_squares", sums.weight_squares);
    bind_set_integer(L, "unread_weight", (lua_Integer)profile->unread_weight);
    bind_set_integer(L, "lost", (lua_Integer)profile->lost);
    bind_set_integer(L, "throttles", (lua_Integer)profile->throttles);
    bind_set_integer(L, "first_time", (lua_Integer)profile->first_time);
    bind_set_integer(L, "last_time", (lua_Integer)profile->last_time);
    bind_set_boolean(L, "has_times", profile->keeps_times);
    bind_set_integer(L, "bracket_weight", (lua_Integer)profile->bracket_weight);
    return 1;
}

static int functions(lua_State *L) {
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    size_t limit = lua_isnoneornil(L, 2) ? SIZE_MAX : (size_t)bind_check_range(L, 2, 0, INT64_MAX);
    if (limit) // the sums take a walk down every stack
        profile_function_totals(handle->profile, limit, &handle->functions);
    lua_newtable(L);
    for (size_t index = 0; index < handle->functions.count && index < limit; index++) {
        const struct function_total *row = &handle->functions.items[index];
        const struct profile_function *function = profile_function(handle->profile, row->function);
        lua_createtable(L, 0, 5);
        bind_set_text(L, "name", function->name);
        bind_set_text(L, "module", *function->module ? function->module : NULL);
        bind_set_text(L, "kind", symbol_kind_name(row->kind));
        bind_set_text(L, "activity", activity_name(row->activity));
        bind_set_text(L, "includes", row->includes);
        set_amount(L, "self", row->self);
        set_amount(L, "total", row->total);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    return 1;
}

static int threads(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    const struct profile *profile = handle->profile;
    uint32_t count = (uint32_t)profile->threads.entries.count;
    struct profile_totals *amounts = lua_newuserdatauv(L, count * sizeof *amounts, 0);
    memset(amounts, 0, count * sizeof *amounts);
    vector_each (entry, &profile->entries)
        profile_totals_add(&amounts[entry->thread], profile, entry);
    lua_newtable(L);
    for (uint32_t id = 0; id < count; id++) {
        const struct profile_thread *thread = profile_thread(profile, id);
        lua_createtable(L, 0, 4);
        bind_set_text(L, "name", thread->name);
        bind_set_integer(L, "pid", thread->pid);
        bind_set_integer(L, "tid", thread->tid);
        set_amount(L, "total", amounts[id].all);
        set_amount(L, "named", amounts[id].named);
        set_amount(L, "rooted", amounts[id].rooted);
        lua_rawseti(L, -2, id + 1);
    }
    return 1;
}

static void push_gaps(lua_State *L, const gap_list *list) {
    lua_newtable(L);
    for (size_t index = 0; index < list->count; index++) {
        lua_createtable(L, 0, 2);
        bind_set_text(L, "cause", list->items[index].cause);
        set_amount(L, "amount", list->items[index].amount);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
}

static int gaps(lua_State *L) {
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    static const char *const kinds[GAP_KIND_COUNT] = {"unnamed", "uncharged", "unrooted",
                                                      "uninterpreted"};
    luaL_checktype(L, 2, LUA_TTABLE);
    size_t count = handle->profile->functions.entries.count;
    bool *interpreters = lua_newuserdatauv(L, count * sizeof *interpreters, 0);
    memset(interpreters, 0, count * sizeof *interpreters);
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        luaL_checktype(L, -2, LUA_TSTRING);
        const char *name = profile_keep_text(handle->profile, lua_tostring(L, -2));
        for (uint32_t id = 0; id < count; id++)
            interpreters[id] |= profile_function(handle->profile, id)->name == name;
    }
    lua_newtable(L);
    for (enum gap_kind kind = 0; kind < GAP_KIND_COUNT; kind++) {
        profile_gaps(handle->profile, kind, interpreters, &handle->gaps);
        push_gaps(L, &handle->gaps);
        lua_setfield(L, -2, kinds[kind]);
    }
    return 1;
}

static int write_folded(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    uint64_t unit = lua_isnoneornil(L, 3) ? 0 : (uint64_t)bind_check_range(L, 3, 1, INT64_MAX);
    bind_try(L, profile_write_folded(handle->profile, bind_check_fd(L, 2), unit));
    return 0;
}

static int pack(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    uint64_t start = (uint64_t)luaL_checkinteger(L, 2);
    bind_try(L, profile_pack(handle->profile, start, bind_new_buffer(L)));
    bind_finish_buffer(L);
    return 1;
}

static int write_pprof(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    struct description description = bind_check_description(L, 3);
    bind_try(L, profile_write_pprof(handle->profile, &description, bind_check_fd(L, 2)));
    return 0;
}

static int requests(lua_State *L) {
    static const char *const formats[] = {"pyroscope", "otlp", NULL};
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    enum request_format format = (enum request_format)luaL_checkoption(L, 2, NULL, formats);
    struct description description = bind_check_description(L, 3);
    bind_try(L, profile_append_requests(bind_new_buffer(L), handle->profile, &description, format));
    bind_finish_buffer(L);
    return 1;
}

// Pushes what holds the result, which is valid while the list at `index` is unchanged.
static struct patterns check_patterns(lua_State *L, int index) {
    size_t count = lua_rawlen(L, index);
    return (struct patterns){bind_check_texts(L, index, UINT16_MAX), count};
}

static struct patterns field_patterns(lua_State *L, int index, const char *key) {
    return bind_push_field(L, index, key, LUA_TTABLE) ? check_patterns(L, -1)
                                                      : (struct patterns){0};
}

static int add(lua_State *L) {
    struct profile_handle *to = bind_check_handle(L, 1, &profile_class);
    const struct profile_handle *from = bind_check_handle(L, 2, &profile_class);
    luaL_checktype(L, 3, LUA_TTABLE);
    struct selection selection = {
        .by_time = bind_field_boolean(L, 3, "by_time", false),
        .from = (uint64_t)bind_field_integer(L, 3, "from", 0, INT64_MAX, 0),
        .to = (uint64_t)bind_field_integer(L, 3, "to", 0, INT64_MAX, INT64_MAX),
        .time_shift = (uint64_t)bind_field_integer(L, 3, "time_shift", INT64_MIN, INT64_MAX, 0),
        .id_shift = (uint32_t)bind_field_integer(L, 3, "id_shift", 0, INT32_MAX, 0),
    };
    selection.threads = field_patterns(L, 3, "threads");
    selection.tids = field_patterns(L, 3, "tids");
    selection.pids = field_patterns(L, 3, "pids");
    selection.waits = field_patterns(L, 3, "waits");
    selection.focus = field_patterns(L, 3, "focus");
    selection.ignore = field_patterns(L, 3, "ignore");
    luaL_argcheck(L, to != from, 2, "a profile cannot be added to itself");
    luaL_argcheck(L, from->profile->keeps_times || !(to->profile->keeps_times || selection.by_time),
                  2, "it has no times");
    profile_add_selection(to->profile, from->profile, &selection);
    return 0;
}

// Sets the text between a marker's `mark` and its closing bracket.
static void set_marked(lua_State *L, const char *key, const char *marker, const char *mark) {
    if (!marker || strlen(marker) == strlen(mark))
        return;
    lua_pushlstring(L, marker + strlen(mark), strlen(marker) - strlen(mark) - 1);
    lua_setfield(L, -2, key);
}

static int push_groups(lua_State *L, const struct groups *groups) {
    lua_newtable(L);
    for (size_t index = 0; index < groups->rows.count; index++) {
        const struct group *group = &groups->rows.items[index];
        lua_createtable(L, 0, 6);
        bind_set_text(L, "name", group->key.name);
        bind_set_text(L, "module", group->key.module);
        bind_set_text(L, "wait", group->key.wait);
        set_marked(L, "lock", group->key.lock, LOCK_MARK);
        set_marked(L, "holder", group->key.holder, HOLDER_MARK);
        if (group->key.pid)
            bind_set_integer(L, "pid", group->key.pid);
        if (group->key.tid)
            bind_set_integer(L, "tid", group->key.tid);
        bind_set_integer(L, "samples", (lua_Integer)group->amount.count);
        bind_set_integer(L, "weight", (lua_Integer)group->amount.weight);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    return 1;
}

static int group(lua_State *L) {
    static const char *const groupings[] = {"thread",    "pool",        "process",  "module",
                                            "kind",      "function",    "activity", "wait",
                                            "wait-site", "lock-holder", NULL};
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    enum grouping grouping = (enum grouping)luaL_checkoption(L, 2, NULL, groupings);
    groups_free(&handle->groups);
    profile_group(handle->profile, grouping, &handle->groups);
    return push_groups(L, &handle->groups);
}

static int neighbours(lua_State *L) {
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    bool wants_callers = lua_toboolean(L, 3);
    struct patterns patterns = check_patterns(L, 2);
    groups_free(&handle->groups);
    profile_group_neighbours(handle->profile, patterns, wants_callers, &handle->groups);
    return push_groups(L, &handle->groups);
}

static int tree(lua_State *L) {
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    bool wants_callers = lua_toboolean(L, 3);
    double least_share = luaL_checknumber(L, 4);
    struct patterns start = check_patterns(L, 2);
    struct call_tree *calls = &handle->calls;
    call_tree_free(calls);
    call_tree_fill(calls, handle->profile, start, wants_callers);
    double least = least_share * (double)calls->paths.items[0].total.weight;
    lua_newtable(L);
    lua_Integer count = 0;
    for (uint32_t id = 0; id < calls->paths.count; id++) {
        const struct call_path *path = &calls->paths.items[id];
        if (id && (double)path->total.weight < least)
            continue;
        lua_createtable(L, 0, 6);
        bind_set_integer(L, "id", id);
        set_amount(L, "total", path->total);
        bind_set_integer(L, "own_weight", (lua_Integer)path->own_weight);
        if (id) {
            struct profile_stack step = calls->tree.stacks.items[id];
            const struct profile_function *function = profile_function(handle->profile, step.frame);
            bind_set_integer(L, "parent", step.caller);
            bind_set_text(L, "name", function->name);
            bind_set_text(L, "module", *function->module ? function->module : NULL);
        }
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

static int assign_owners(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    bind_assign_owners(L, handle->profile, 2);
    return 0;
}

static int blame(lua_State *L) {
    const struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    luaL_checktype(L, 2, LUA_TTABLE);
    bind_push_blame(L, handle->profile, check_patterns(L, 2));
    return 1;
}

static void release_comparison(void *state) {
    comparison_free(state);
}

static const struct bind_class comparison_class = {"Comparison", sizeof(struct comparison), NULL,
                                                   release_comparison};

// Pushes what holds the result: the new name that the table at `index` has for each function.
static const char **push_new_names(lua_State *L, const struct profile *profile, int index) {
    size_t count = profile->functions.entries.count;
    const char **names = (const char **)lua_newuserdatauv(L, count * sizeof *names, 0);
    for (uint32_t id = 0; id < count; id++) {
        const char *name = profile_function(profile, id)->name;
        names[id] = bind_field_text(L, index, name, name);
    }
    return names;
}

static void set_sides(lua_State *L, const char *key, const uint64_t weights[COMPARED_SIDES]) {
    lua_createtable(L, COMPARED_SIDES, 0);
    for (int side = 0; side < COMPARED_SIDES; side++) {
        lua_pushinteger(L, (lua_Integer)weights[side]);
        lua_rawseti(L, -2, side + 1);
    }
    lua_setfield(L, -2, key);
}

static void push_compared_functions(lua_State *L, const struct comparison *comparison) {
    lua_newtable(L);
    for (uint32_t id = 0; id < comparison->functions.count; id++) {
        const struct compared_function *function = &comparison->functions.items[id];
        lua_createtable(L, 0, 5);
        bind_set_text(L, "name", interner_get(&comparison->names, id));
        set_sides(L, "self", function->self);
        set_sides(L, "total", function->total);
        bind_set_number(L, "self_squares", function->self_squares);
        bind_set_number(L, "total_squares", function->total_squares);
        lua_rawseti(L, -2, (lua_Integer)id + 1);
    }
}

static void push_compared_stacks(lua_State *L, const struct comparison *comparison,
                                 const uint64_t least[COMPARED_SIDES]) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (uint32_t id = 1; id < comparison->stacks.count; id++) {
        const uint64_t *weight = comparison->stacks.items[id].weight;
        if (weight[0] < least[0] && weight[1] < least[1])
            continue;
        const struct profile_stack *stack = &comparison->tree.stacks.items[id];
        lua_createtable(L, 0, 5);
        bind_set_integer(L, "id", id);
        bind_set_integer(L, "caller", stack->caller);
        bind_set_text(L, "name", interner_get(&comparison->names, stack->frame));
        set_sides(L, "weights", weight);
        bind_set_number(L, "squares", comparison->stacks.items[id].squares);
        lua_rawseti(L, -2, ++count);
    }
}

static int compare(lua_State *L) {
    luaL_checktype(L, 3, LUA_TTABLE);
    struct comparison *comparison = bind_new_handle(L, &comparison_class);
    int owner = lua_gettop(L);
    uint64_t least[COMPARED_SIDES];
    for (int side = 0; side < COMPARED_SIDES; side++) {
        const struct profile_handle *handle = bind_check_handle(L, 1 + side, &profile_class);
        least[side] = (uint64_t)bind_check_range(L, 4 + side, 0, INT64_MAX);
        comparison_add(comparison, (size_t)side, handle->profile,
                       push_new_names(L, handle->profile, 3));
    }
    push_compared_functions(L, comparison);
    push_compared_stacks(L, comparison, least);
    bind_close_handle(L, owner, &comparison_class);
    return 2;
}

// Frames are few and samples many, so each frame's table is made once, and kept in `cache`.
static void push_frame(lua_State *L, const struct profile *profile, uint32_t id, int cache) {
    if (lua_rawgeti(L, cache, id) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    const struct profile_frame *frame = profile_frame(profile, id);
    const struct profile_function *function = profile_function(profile, frame->function);
    lua_createtable(L, 0, 5);
    bind_set_text(L, "name", function->name);
    bind_set_text(L, "module", *function->module ? function->module : NULL);
    bind_set_text(L, "kind", symbol_kind_name(frame->kind));
    bind_set_text(L, "activity", activity_name(activity_of_frame(profile, frame)));
    bind_set_text(L, "file", *frame->file ? frame->file : NULL);
    if (frame->line)
        bind_set_integer(L, "line", frame->line);
    lua_pushvalue(L, -1);
    lua_rawseti(L, cache, id);
}

static int sample(lua_State *L) {
    struct profile_handle *handle = bind_check_handle(L, 1, &profile_class);
    struct profile *profile = handle->profile;
    size_t number = (size_t)bind_check_range(L, 2, 1, INT64_MAX);
    luaL_checktype(L, 3, LUA_TTABLE);
    if (number > profile->samples.count)
        return 0;
    if (number == 1)
        profile_sort_samples(profile);
    const struct profile_sample *taken = &profile->samples.items[number - 1];
    const struct profile_entry *entry = &profile->entries.items[taken->entry];
    const struct profile_thread *thread = profile_thread(profile, entry->thread);
    lua_createtable(L, 0, 6);
    bind_set_integer(L, "time", (lua_Integer)taken->time);
    bind_set_integer(L, "pid", thread->pid);
    bind_set_integer(L, "tid", thread->tid);
    bind_set_text(L, "thread", thread->name);
    bind_set_integer(L, "weight", (lua_Integer)taken->weight);
    lua_newtable(L);
    lua_Integer depth = 0;
    for (uint32_t stack = entry->stack; stack; stack = profile_caller(profile, stack)) {
        push_frame(L, profile, profile->tree.stacks.items[stack].frame, 3);
        lua_rawseti(L, -2, ++depth);
    }
    lua_setfield(L, -2, "frames");
    return 1;
}

static const luaL_Reg methods[] = {
    {"totals", totals},
    {"functions", functions},
    {"threads", threads},
    {"gaps", gaps},
    {"write_folded", write_folded},
    {"pack", pack},
    {"write_pprof", write_pprof},
    {"requests", requests},
    {"add", add},
    {"group", group},
    {"neighbours", neighbours},
    {"tree", tree},
    {"assign_owners", assign_owners},
    {"blame", blame},
    {"compare", compare},
    {"sample", sample},
    {0},
};
static const struct bind_class profile_class = {"Profile", sizeof(struct profile_handle), methods,
                                                release};

struct profile *bind_new_profile(lua_State *L) {
    struct profile_handle *handle = bind_new_handle(L, &profile_class);
    handle->profile = profile_new();
    return handle->profile;
}
