// jitprof.native.recorder
#include "capture/recorder.h"
#include "bind/bind.h"
#include "bind/file.h"

#include <fcntl.h>
#include <unistd.h>

#define FREQUENCY_LIMIT 1000000
#define PID_LIMIT (1 << 22)

// The handle owns the temporary lists too, so that they are freed even if Lua raises an error.
struct recorder_handle {
    struct recorder *recorder;
    id_list pids;
    VECTOR(int) cgroups;
    text_list debug_folders, usage_files, cpu_limits;
    sampled_processes processes;
};

static void release(void *state) {
    struct recorder_handle *handle = state;
    if (handle->recorder)
        recorder_free(handle->recorder);
    vector_free(&handle->pids);
    vector_free(&handle->cgroups);
    vector_free(&handle->debug_folders);
    vector_free(&handle->usage_files);
    vector_free(&handle->cpu_limits);
    vector_free(&handle->processes);
}

static const struct bind_class recorder_class;

static struct recorder *check_recorder(lua_State *L) {
    return ((const struct recorder_handle *)bind_check_handle(L, 1, &recorder_class))->recorder;
}

static unsigned check_part(lua_State *L, int index) {
    return (unsigned)bind_check_range(L, index, 1, INT32_MAX);
}

static void set_problems(lua_State *L, const struct runtime_problem *problems) {
    lua_newtable(L);
    for (size_t index = 0; RUNTIMES[index]; index++) {
        if (!problems[index].error)
            continue;
        lua_newtable(L);
        bind_set_integer(L, "pid", problems[index].pid);
        bind_set_text(L, "message", problems[index].error->message);
        lua_setfield(L, -2, RUNTIMES[index]->name);
    }
    lua_setfield(L, -2, "problems");
}

static void set_allocations(lua_State *L, struct allocation_totals totals,
                            struct runtime_problem problem) {
    lua_newtable(L);
    bind_set_integer(L, "counted", (lua_Integer)totals.counted);
    bind_set_integer(L, "sampled", (lua_Integer)totals.sampled);
    bind_set_integer(L, "hits", (lua_Integer)totals.hits);
    bind_set_integer(L, "pauses", (lua_Integer)totals.pauses);
    bind_set_integer(L, "highest_rate", (lua_Integer)totals.highest_rate);
    bind_set_integer(L, "processes", totals.processes);
    double squares = totals.squared_weights;
    bind_set_number(L, "equal_samples",
                    squares > 0 ? totals.weights * totals.weights / squares : 0);
    if (problem.error) {
        bind_set_integer(L, "problem_pid", problem.pid);
        bind_push_error(L, error_new(problem.error->code, "%s", problem.error->message));
        lua_setfield(L, -2, "problem");
    }
    lua_setfield(L, -2, "allocations");
}

static int status(lua_State *L) {
    struct recorder_status now = recorder_status(check_recorder(L), check_part(L, 2));
    lua_newtable(L);
    bind_set_integer(L, "start", (lua_Integer)now.part.start);
    if (now.part.end)
        bind_set_integer(L, "finish", (lua_Integer)now.part.end);
    if (now.part.end > now.part.start)
        bind_set_number(L, "counted_share", now.part.counted_share);
    bind_set_integer(L, "written_to", (lua_Integer)now.part.written_to);
    bind_set_integer(L, "samples", (lua_Integer)now.part.samples);
    bind_set_integer(L, "lost", (lua_Integer)now.part.lost);
    bind_set_integer(L, "unwritten", (lua_Integer)now.part.unwritten);
    bind_set_boolean(L, "is_full", now.part.is_full);
    bind_set_integer(L, "segment_count", now.part.segment_count);
    bind_set_integer(L, "ring_memory", (lua_Integer)now.ring_memory);
    bind_set_boolean(L, "target_has_execed", now.target_has_execed);
    bind_set_boolean(L, "is_deserted", now.is_deserted);
    bind_set_boolean(L, "disk_is_full", now.disk_is_full);
    bind_set_boolean(L, "rings_hit_lock_limit", now.rings_hit_lock_limit);
    bind_set_boolean(L, "per_thread", now.per_thread);
    bind_set_boolean(L, "samples_kernel", now.samples_kernel);
    bind_set_integer(L, "unwinders", now.unwinders);
    bind_set_integer(L, "switches", (lua_Integer)now.part.switches.all);
    bind_set_integer(L, "copied_switches", (lua_Integer)now.part.switches.copied);
    bind_set_boolean(L, "has_copier", now.has_copier);
    bind_set_text(L, "copier_problem", now.copier_problem ? now.copier_problem->message : NULL);
    set_problems(L, now.problems);
    set_allocations(L, now.part.allocations, now.probe_problem);
    if (now.failure) {
        bind_push_error(L, error_new(now.failure->code, "%s", now.failure->message));
        lua_setfield(L, -2, "failure");
    }
    return 1;
}

static int processes(lua_State *L) {
    struct recorder_handle *handle = bind_check_handle(L, 1, &recorder_class);
    handle->processes.count = 0;
    recorder_list_processes(handle->recorder, &handle->processes);
    lua_newtable(L);
    vector_each (process, &handle->processes) {
        lua_newtable(L);
        for (size_t index = 0; RUNTIMES[index]; index++)
            if (process->runtimes >> index & 1)
                bind_set_boolean(L, RUNTIMES[index]->name, true);
        lua_rawseti(L, -2, process->pid);
    }
    return 1;
}

static int open_news(lua_State *L) {
    int news = recorder_news_fd(check_recorder(L), check_part(L, 2));
    int *fd = bind_new_file(L, "the recorder's news");
    *fd = fcntl(news, F_DUPFD_CLOEXEC, 0);
    if (*fd < 0)
        bind_try(L, error_errno("cannot listen to the recorder"));
    return 1;
}

static int field_fd(lua_State *L, int index, const char *key) {
    if (!bind_push_field(L, index, key, LUA_TUSERDATA))
        return luaL_error(L, "the field '%s' is missing", key);
    int fd = bind_check_fd(L, -1);
    lua_pop(L, 1);
    return fd;
}

static struct segment_files check_files(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TTABLE);
    return (struct segment_files){.journal = field_fd(L, index, "journal"),
                                  .names = field_fd(L, index, "names"),
                                  .usage = field_fd(L, index, "usage"),
                                  .processes = field_fd(L, index, "processes"),
                                  .reserve = field_fd(L, index, "reserve")};
}

// From the second and third arguments.
static struct part_request check_part_request(lua_State *L) {
    luaL_checktype(L, 3, LUA_TTABLE);
    return (struct part_request){
        .files = check_files(L, 2),
        .not_before = (uint64_t)bind_field_integer(L, 3, "not_before", 0, INT64_MAX, 0),
        .duration = (uint64_t)bind_field_integer(L, 3, "duration", 0, INT64_MAX, 0),
        .most_bytes = (uint64_t)bind_field_integer(L, 3, "most_bytes", 0, INT64_MAX, 0),
        .has_successor = bind_field_boolean(L, 3, "has_successor", false),
    };
}

static int add_part(lua_State *L) {
    struct part_request request = check_part_request(L);
    unsigned number = recorder_add_part(check_recorder(L), &request);
    luaL_argcheck(L, number, 1, "the last part has not begun");
    lua_pushinteger(L, number);
    return 1;
}

static int cut(lua_State *L) {
    struct segment_files files = check_files(L, 2);
    recorder_cut(check_recorder(L), &files);
    return 0;
}

static int stop(lua_State *L) {
    recorder_stop(check_recorder(L));
    return 0;
}

static const struct binaries *check_binaries(lua_State *L) {
    const struct binaries *binaries = recorder_binaries(check_recorder(L), check_part(L, 2));
    luaL_argcheck(L, binaries, 2, "the part must have ended");
    return binaries;
}

static int binaries(lua_State *L) {
    const struct binaries *listed = check_binaries(L);
    lua_newtable(L);
    for (size_t index = 0; index < listed->files.count; index++) {
        file_push_status(L, &listed->files.items[index].status);
        bind_set_text(L, "path", listed->files.items[index].path);
        bind_set_integer(L, "id", (lua_Integer)index + 1);
        lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
    return 1;
}

static int open_binary(lua_State *L) {
    const struct binaries *listed = check_binaries(L);
    lua_Integer id = bind_check_range(L, 3, 1, (lua_Integer)listed->files.count);
    const struct binary *file = &listed->files.items[id - 1];
    int *fd = bind_new_file(L, file->path);
    *fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (*fd < 0)
        bind_try(L, error_errno("cannot open %s", file->path));
    return 1;
}

static int add_cgroup(lua_State *L) {
    struct recorder *recorder = check_recorder(L);
    bind_try(L, recorder_add_cgroup(recorder, bind_check_fd(L, 2), bind_check_text(L, 3)));
    return 0;
}

static const luaL_Reg methods[] = {{"add_cgroup", add_cgroup},
                                   {"add_part", add_part},
                                   {"binaries", binaries},
                                   {"cut", cut},
                                   {"open_binary", open_binary},
                                   {"open_news", open_news},
                                   {"processes", processes},
                                   {"status", status},
                                   {"stop", stop},
                                   {0}};
static const struct bind_class recorder_class = {"Recorder", sizeof(struct recorder_handle),
                                                 methods, release};

// Pushes an item of the list `key` in the first argument. Past its end, pushes nothing.
static bool push_item(lua_State *L, const char *key, size_t index) {
    bool is_there = bind_push_field(L, 1, key, LUA_TTABLE);
    if (is_there) {
        is_there = lua_rawgeti(L, -1, (lua_Integer)index + 1) != LUA_TNIL;
        lua_remove(L, -2);
    }
    lua_pop(L, !is_there);
    return is_there;
}

static text_list field_texts(lua_State *L, const char *key, text_list *list) {
    for (; push_item(L, key, list->count); lua_pop(L, 1)) {
        luaL_checktype(L, -1, LUA_TSTRING);
        const char *text = bind_check_text(L, -1);
        vector_push(list, text);
    }
    return *list;
}

static struct source_scope field_scope(lua_State *L, struct recorder_handle *handle) {
    for (; push_item(L, "pids", handle->pids.count); lua_pop(L, 1)) {
        uint32_t pid = (uint32_t)bind_check_range(L, -1, 1, PID_LIMIT);
        vector_push(&handle->pids, pid);
    }
    for (; push_item(L, "cgroups", handle->cgroups.count); lua_pop(L, 1)) {
        int fd = bind_check_fd(L, -1);
        vector_push(&handle->cgroups, fd);
    }
    return (struct source_scope){.is_whole_node = bind_field_boolean(L, 1, "whole_node", false),
                                 .cgroups = handle->cgroups.items,
                                 .cgroup_count = handle->cgroups.count,
                                 .pids = &handle->pids};
}

static struct source_settings field_source(lua_State *L) {
    static const char *const copiers[] = {"auto", "bpf", "perf", NULL};
    bind_push_field(L, 1, "copier", LUA_TSTRING);
    enum copier_choice copier = (enum copier_choice)luaL_checkoption(L, -1, "auto", copiers);
    lua_pop(L, 1);
    return (struct source_settings){
        .copier = copier,
        .copies_stacks = bind_field_boolean(L, 1, "copies_stacks", false),
        .omits_kernel_frames = bind_field_boolean(L, 1, "omits_kernel_frames", false),
        .at_probes = bind_field_boolean(L, 1, "at_probes", false),
        .event = bind_field_text(L, 1, "event", "cpu-clock"),
        .frequency = (uint64_t)bind_field_integer(L, 1, "frequency", 1, FREQUENCY_LIMIT, 1),
        .ring_memory = (size_t)bind_field_integer(L, 1, "ring_memory", 0, INT64_MAX, 0),
        .off_cpu = bind_field_boolean(L, 1, "off_cpu", false),
        .also_on_cpu = bind_field_boolean(L, 1, "also_on_cpu", false),
    };
}

static struct walk_rules field_walk_rules(lua_State *L) {
    struct walk_rules rules = {
        .copies_stacks = bind_field_boolean(L, 1, "copies_stacks", false),
        .wants_lines = bind_field_boolean(L, 1, "lines", false),
        .stop_at_jit = bind_field_boolean(L, 1, "stop_at_jit", false),
        .omits_kernel_frames = bind_field_boolean(L, 1, "omits_kernel_frames", false),
    };
    if (bind_push_field(L, 1, "runtimes", LUA_TTABLE))
        for (size_t index = 0; RUNTIMES[index]; index++)
            rules.modes[index] = bind_field_text(L, lua_gettop(L), RUNTIMES[index]->name, NULL);
    lua_pop(L, 1);
    return rules;
}

static int start(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    struct recorder_settings settings = {
        .source = field_source(L),
        .takes_whole_scope = bind_field_boolean(L, 1, "takes_whole_scope", false),
        .follows_children = bind_field_boolean(L, 1, "children", false),
        .target = (uint32_t)bind_field_integer(L, 1, "target", 1, PID_LIMIT, 0),
        .launched = bind_field_boolean(L, 1, "launched", false),
        .walking = field_walk_rules(L),
        .unwinders = (unsigned)bind_field_integer(L, 1, "unwinders", 1, MOST_WALKERS, 0),
        .keeps_binaries = bind_field_boolean(L, 1, "with_binaries", false),
        .is_continuous = bind_field_boolean(L, 1, "is_continuous", false),
        .most_hits = (uint64_t)bind_field_integer(L, 1, "most_hits", 0, INT32_MAX, 0),
        .marks_states = bind_field_boolean(L, 1, "marks_states", false),
        .first_part = check_part_request(L),
    };
    struct recorder_handle *handle = bind_new_handle(L, &recorder_class);
    settings.scope = field_scope(L, handle);
    settings.debug_folders = field_texts(L, "debug_dirs", &handle->debug_folders);
    settings.usage_files = field_texts(L, "usage_files", &handle->usage_files);
    settings.cpu_limits = field_texts(L, "cpu_limits", &handle->cpu_limits);
    struct error *error = recorder_start(&settings, &handle->recorder);
    if (!error)
        return 1;
    bind_close_handle(L, -1, &recorder_class);
    return bind_failure(L, error);
}

// Opens events as `start` would, and closes them again before they have counted anything.
static int probe(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    struct source_settings settings = field_source(L);
    struct source_scope scope = field_scope(L, bind_new_handle(L, &recorder_class));
    scope.is_trial = true;

    struct source source;
    struct error *error = source_open(&source, &settings);
    if (!error)
        error = source_attach(&source, &scope);
    bool per_thread = source.per_thread, samples_kernel = !source.attr.exclude_kernel;
    char problem[256] = "";
    if (source.copier_problem)
        (void)snprintf(problem, sizeof problem, "%s", source.copier_problem->message);
    source_close(&source);
    bind_close_handle(L, -1, &recorder_class);
    if (error)
        return bind_failure(L, error);
    lua_newtable(L);
    bind_set_boolean(L, "per_thread", per_thread);
    bind_set_boolean(L, "samples_kernel", samples_kernel);
    bind_set_text(L, "copier_problem", *problem ? problem : NULL);
    return 1;
}

static int check_probes(lua_State *L) {
    return bind_outcome(L, probes_check());
}

const luaL_Reg bind_recorder_module[] = {
    {"start", start}, {"probe", probe}, {"check_probes", check_probes}, {0}};
