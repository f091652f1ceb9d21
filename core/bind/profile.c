#include "base/memory.h"
#include "bind/profile_handle.h"
#include "bind/survey.h"
#include "bind/symbols.h"
#include "elf/debug_search.h"
#include "perf/journal.h"
#include "perf/thinning.h"
#include "profile/load.h"
#include "profile/pattern.h"
#include "profile/select.h"

// Debug files are found by their build id.
static bool search_debug_file(void *context, const struct debug_query *query) {
    const struct local_files *files = context;
    SCOPED(buffer_free) struct buffer folder = {0};
    buffer_printf(&folder, "%s" SYSTEM_DEBUG_FOLDER, files->root ? files->root : "");
    return debug_search_tree(query, buffer_text(&folder), "/") ||
           (files->root && debug_search_tree(query, SYSTEM_DEBUG_FOLDER, "/"));
}

static enum profile_measure field_measure(lua_State *L, int index) {
    static const char *const kinds[] = {
        [MEASURE_WAITS] = "off-cpu", [MEASURE_WALL] = "wall", [MEASURE_LOCKS] = "locks"};
    const char *kind = bind_field_text(L, index, "kind", "");
    for (enum profile_measure measure = MEASURE_WAITS; measure <= MEASURE_LOCKS; measure++)
        if (strcmp(kind, kinds[measure]) == 0)
            return measure;
    return MEASURE_MOMENTS;
}

static int load(lua_State *L) {
    struct load_request request = {.fd = bind_check_fd(L, 1),
                                   .symbols = bind_check_symbol_table(L, 2)};
    luaL_checktype(L, 3, LUA_TTABLE);
    request.bracket_from = (uint64_t)bind_field_integer(L, 3, "bracket_from", 0, INT64_MAX, 0);
    request.bracket_to = (uint64_t)bind_field_integer(L, 3, "bracket_to", 0, INT64_MAX, 0);
    request.event = (uint32_t)bind_field_integer(L, 3, "event", 1, INT32_MAX, 1) - 1;
    struct local_files files = {.root = bind_field_text(L, 3, "symfs", NULL),
                                .debug_finder = {search_debug_file, &files}};
    if (bind_push_field(L, 3, "survey", LUA_TUSERDATA)) {
        files.survey = bind_check_survey(L, -1);
        request.files = &files;
    }
    bool knows_all_methods = bind_field_boolean(L, 3, "stubs", false);
    bool splits_lines = bind_field_boolean(L, 3, "lines", false);
    bool keeps_times = bind_field_boolean(L, 3, "times", false);
    lua_Integer timeline_start = bind_field_integer(L, 3, "timeline_start", 0, INT64_MAX, -1);
    enum profile_measure measure = field_measure(L, 3);

    struct profile *profile = bind_new_profile(L);
    profile->measure = measure;
    profile->knows_all_methods = knows_all_methods;
    profile->splits_lines = splits_lines;
    profile->keeps_times = keeps_times;
    if (timeline_start >= 0)
        profile->timeline = timeline_new((uint64_t)timeline_start);
    struct error *error = profile_load(profile, &request);
    local_files_free(&files);
    bind_try(L, error_context(error, "perf.data"));
    if (measure == MEASURE_LOCKS)
        profile_keep_lock_waits(profile);
    return 1;
}

static int new_profile(lua_State *L) {
    bool keeps_times = lua_toboolean(L, 1);
    struct profile *profile = bind_new_profile(L);
    profile->keeps_times = keeps_times;
    return 1;
}

static const struct bind_class follower_class;

static int follower_read(lua_State *L) {
    struct tasks *tasks = bind_check_handle(L, 1, &follower_class);
    struct load_request request = {.fd = bind_check_fd(L, 2),
                                   .symbols = bind_check_symbol_table(L, 3)};
    luaL_checktype(L, 4, LUA_TTABLE);
    request.since = (uint64_t)bind_field_integer(L, 4, "since", 0, INT64_MAX, 0);
    uint64_t offset = (uint64_t)bind_field_integer(L, 4, "offset", 0, INT64_MAX, 0);
    uint64_t size = (uint64_t)bind_field_integer(L, 4, "size", 0, INT64_MAX, INT64_MAX);
    bool splits_lines = bind_field_boolean(L, 4, "lines", false);
    enum profile_measure measure = field_measure(L, 4);

    struct profile *profile = bind_new_profile(L);
    profile->measure = measure;
    profile->splits_lines = splits_lines;
    profile->keeps_times = true;
    bind_try(L, profile_load_more(profile, &request, tasks, &offset, size));
    if (measure == MEASURE_LOCKS)
        profile_keep_lock_waits(profile);
    lua_pushinteger(L, (lua_Integer)offset);
    return 2;
}

static void release_follower(void *state) {
    tasks_free(state);
}

static const luaL_Reg follower_methods[] = {{"read", follower_read}, {0}};
static const struct bind_class follower_class = {"JournalFollower", sizeof(struct tasks),
                                                 follower_methods, release_follower};

static int new_follower(lua_State *L) {
    bind_new_handle(L, &follower_class);
    return 1;
}

static int trim_journal(lua_State *L) {
    bind_try(L, journal_trim(bind_check_fd(L, 1)));
    return 0;
}

static int thin_journal(lua_State *L) {
    int to = bind_check_fd(L, 1), from = bind_check_fd(L, 2);
    bind_try(L, journal_thin(to, from));
    return 0;
}

static int append_journal(lua_State *L) {
    int to = bind_check_fd(L, 1), from = bind_check_fd(L, 2);
    bind_try(L, journal_append(to, from, (uint64_t)bind_check_range(L, 3, 0, INT64_MAX)));
    return 0;
}

static int matches(lua_State *L) {
    lua_pushboolean(L, pattern_matches_function(luaL_checkstring(L, 1), luaL_checkstring(L, 2)));
    return 1;
}

const luaL_Reg bind_profile_module[] = {{"load", load},
                                        {"new", new_profile},
                                        {"matches", matches},
                                        {"new_follower", new_follower},
                                        {"append_journal", append_journal},
                                        {"thin_journal", thin_journal},
                                        {"trim_journal", trim_journal},
                                        {0}};
