#include "bind/survey.h"

#include <time.h>

#include "source/event.h"

static void release(void *state) {
    survey_free(state);
}

static const struct bind_class survey_class;

struct survey *bind_check_survey(lua_State *L, int index) {
    return bind_check_handle(L, index, &survey_class);
}

static void push_event(lua_State *L, const struct perf_event *event, uint64_t count) {
    const struct perf_event_attr *attr = &event->attr;
    const char *common_name = event_name_of(attr);
    lua_newtable(L);
    if (event->name || common_name)
        lua_pushstring(L, event->name ? event->name : common_name);
    else
        lua_pushfstring(L, "type %I, config %I", (lua_Integer)attr->type,
                        (lua_Integer)attr->config);
    lua_setfield(L, -2, "name");
    bind_set_integer(L, "count", (lua_Integer)count);
    bind_set_boolean(L, "is_sampled", attr->sample_period != 0);
    bind_set_boolean(L, "monotonic", attr->use_clockid && attr->clockid == CLOCK_MONOTONIC);
    bind_set_boolean(L, "has_callers",
                     (attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_user);
    bind_set_boolean(L, "has_stack_copies", attr->sample_type & PERF_SAMPLE_STACK_USER);
}

static void push_process(lua_State *L, const struct surveyed_process *process) {
    lua_newtable(L);
    bind_set_integer(L, "pid", process->pid);
    bind_set_text(L, "name", process->name);
    bind_set_integer(L, "samples", (lua_Integer)process->samples);
    bind_set_boolean(L, "generates_code", process->generates_code);
    for (size_t index = 0; RUNTIMES[index]; index++) {
        lua_pushfstring(L, "runs_%s", RUNTIMES[index]->name);
        lua_pushboolean(L, (process->runtimes >> index & 1) != 0);
        lua_rawset(L, -3);
    }
}

static int describe(lua_State *L) {
    const struct survey *survey = bind_check_survey(L, 1);
    lua_newtable(L);
    bind_set_integer(L, "first_time", (lua_Integer)survey->first_time);
    bind_set_integer(L, "last_time", (lua_Integer)survey->last_time);
    bind_set_boolean(L, "cut_off", survey->contents.is_cut_off);
    lua_newtable(L);
    for (size_t index = 0; index < survey->contents.events.count; index++) {
        push_event(L, &survey->contents.events.items[index],
                   index < survey->sample_counts.count ? survey->sample_counts.items[index] : 0);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    lua_setfield(L, -2, "events");
    lua_newtable(L);
    lua_Integer count = 0;
    vector_each (process, &survey->processes) {
        if (process->samples && process->pid && process->pid <= INT32_MAX) {
            push_process(L, process);
            lua_rawseti(L, -2, ++count);
        }
    }
    lua_setfield(L, -2, "processes");
    return 1;
}

static const luaL_Reg methods[] = {{"describe", describe}, {0}};
static const struct bind_class survey_class = {"Survey", sizeof(struct survey), methods, release};

static int take(lua_State *L) {
    int fd = bind_check_fd(L, 1);
    struct error *error = survey_take(bind_new_handle(L, &survey_class), fd);
    return error ? bind_failure(L, error) : 1;
}

const luaL_Reg bind_survey_module[] = {{"take", take}, {0}};
