#include "symbols/feed.h"
#include "bind/bind.h"
#include "runtime/runtime.h"

static void release(void *state) {
    feed_close(state);
}

static const struct bind_class feed_class;

static int read_more(lua_State *L) {
    struct feed *feed = bind_check_handle(L, 1, &feed_class);
    int source = bind_check_fd(L, 2);
    uint64_t since = (uint64_t)bind_check_range(L, 3, 0, INT64_MAX);
    uint64_t settled = (uint64_t)bind_check_range(L, 4, 0, INT64_MAX);
    bool more = false;
    bind_try(L, feed_read(feed, source, since, settled, &more));
    lua_pushboolean(L, more);
    return 1;
}

static int finish(lua_State *L) {
    bind_try(L, feed_finish(bind_check_handle(L, 1, &feed_class)));
    return 0;
}

static int counts(lua_State *L) {
    const struct feed *feed = bind_check_handle(L, 1, &feed_class);
    struct feed_counts so_far = feed->settings.format->count(feed);
    lua_newtable(L);
    bind_set_integer(L, "bytes", (lua_Integer)so_far.bytes);
    bind_set_integer(L, "records", (lua_Integer)so_far.records);
    bind_set_integer(L, "unreadable", (lua_Integer)so_far.unreadable);
    bind_set_boolean(L, "untimed", so_far.is_untimed);
    return 1;
}

static const luaL_Reg methods[] = {
    {"read", read_more}, {"finish", finish}, {"counts", counts}, {0}};
static const struct bind_class feed_class = {"Feed", sizeof(struct feed), methods, release};

static int open_feed(lua_State *L) {
    const struct feed_format *format = runtime_find_format(luaL_checkstring(L, 1));
    luaL_argcheck(L, format, 1, "there is no such format");
    const struct runtime *writer = NULL;
    for (size_t index = 0; RUNTIMES[index]; index++)
        if (bind_field_boolean(L, 3, RUNTIMES[index]->name, false))
            writer = RUNTIMES[index];
    int log = bind_check_fd(L, 2);
    struct feed_settings settings = {
        .format = format,
        .pid = (uint32_t)bind_field_integer(L, 3, "pid", 1, INT32_MAX, 1),
        .dialect = runtime_dialect(writer),
        .hides_inlined = bind_field_boolean(L, 3, "hides_inlined", false),
        .clock_offset = bind_field_integer(L, 3, "clock_offset", INT64_MIN, INT64_MAX, 0),
        .not_before = (uint64_t)bind_field_integer(L, 3, "not_before", 0, INT64_MAX, 0),
    };
    bind_try(L, feed_open(bind_new_handle(L, &feed_class), &settings, log));
    return 1;
}

static int finish_writing(lua_State *L, struct tsv_writer *writer) {
    struct error *error = tsv_writer_flush(writer);
    tsv_writer_free(writer);
    bind_try(L, error);
    return 0;
}

static int start_log(lua_State *L) {
    struct tsv_writer writer = {.fd = bind_check_fd(L, 1)};
    tsv_writer_add_header(&writer);
    return finish_writing(L, &writer);
}

static int log_freed(lua_State *L) {
    struct tsv_writer writer = {.fd = bind_check_fd(L, 1)};
    luaL_checktype(L, 3, LUA_TTABLE);
    struct symbol row = {
        .pid = (uint32_t)bind_check_pid(L, 2),
        .kind = SYMBOL_UNKNOWN,
        .name = SYMBOL_CODE_FREED,
        .end = UINT64_MAX,
        .since = (uint64_t)bind_field_integer(L, 3, "from", 0, INT64_MAX, 0),
        .settled = (uint64_t)bind_field_integer(L, 3, "to", 0, INT64_MAX, INT64_MAX),
        .until = SYMBOL_FOREVER,
    };
    uint64_t size = (uint64_t)bind_field_integer(L, 3, "size", 0, INT64_MAX, 0);
    if (size) { // then only this range is marked, as ambiguous for the whole period
        row.name = SYMBOL_AMBIGUOUS;
        row.start = (uint64_t)bind_field_integer(L, 3, "start", 0, INT64_MAX, 0);
        row.end = row.start + size;
        row.until = row.settled;
    }
    struct symbol_sink sink = tsv_writer_sink(&writer);
    sink.add(sink.context, &row);
    return finish_writing(L, &writer);
}

const luaL_Reg bind_feed_module[] = {
    {"open", open_feed}, {"start_log", start_log}, {"log_freed", log_freed}, {0}};
