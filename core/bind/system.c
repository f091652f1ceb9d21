#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "bind/bind.h"

static int system_clock(lua_State *L) {
    static const char *const names[] = {"monotonic", "realtime", "boot", NULL};
    static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME};
    lua_pushinteger(L, (lua_Integer)clock_read(clocks[luaL_checkoption(L, 1, NULL, names)]));
    return 1;
}

static int system_facts(lua_State *L) {
    lua_newtable(L);
    bind_set_integer(L, "pid", getpid());
    bind_set_integer(L, "uid", geteuid());
    bind_set_integer(L, "gid", getegid());
    bind_set_integer(L, "clock_ticks", sysconf(_SC_CLK_TCK));
    bind_set_integer(L, "page_size", sysconf(_SC_PAGESIZE));
    return 1;
}

// Apart from the facts, since it reads a file.
static int system_cpu_count(lua_State *L) {
    lua_pushinteger(L, sysconf(_SC_NPROCESSORS_ONLN));
    return 1;
}

static int system_uname(lua_State *L) {
    struct utsname names = {0};
    uname(&names);
    lua_newtable(L);
    bind_set_text(L, "system", names.sysname);
    bind_set_text(L, "hostname", names.nodename);
    bind_set_text(L, "release", names.release);
    bind_set_text(L, "version", names.version);
    bind_set_text(L, "machine", names.machine);
    return 1;
}

static int system_environment(lua_State *L) {
    lua_newtable(L);
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals && equals != *entry) {
            lua_pushlstring(L, *entry, (size_t)(equals - *entry));
            lua_pushstring(L, equals + 1);
            lua_rawset(L, -3);
        }
    }
    return 1;
}

static int system_terminal_size(lua_State *L) {
    struct winsize size;
    if (ioctl((int)bind_check_range(L, 1, 0, STDERR_FILENO), TIOCGWINSZ, &size) < 0)
        return 0;
    lua_pushinteger(L, size.ws_col);
    lua_pushinteger(L, size.ws_row);
    return 2;
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static int system_usage(lua_State *L) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    lua_newtable(L);
    bind_set_number(L, "user", seconds_of(usage.ru_utime));
    bind_set_number(L, "system", seconds_of(usage.ru_stime));
    bind_set_integer(L, "peak_memory", (lua_Integer)usage.ru_maxrss * 1024);
    return 1;
}

static void restore_file_rights(void *state) {
    file_rights_restore(state);
}

static const struct bind_class file_rights_class = {
    .name = "FileRights",
    .size = sizeof(struct file_rights),
    .release = restore_file_rights,
};

static int system_use_files_as(lua_State *L) {
    struct user user = {0};
    user.uid = (uid_t)bind_check_range(L, 1, 0, LARGEST_USER_ID);
    user.gid = (gid_t)bind_check_range(L, 2, 0, LARGEST_USER_ID);
    bind_check_groups(L, 3, &user);
    struct error *error = file_rights_take(&user, bind_new_handle(L, &file_rights_class));
    if (error)
        bind_close_handle(L, -1, &file_rights_class);
    bind_try(L, error);
    return 1;
}

const luaL_Reg bind_system_module[] = {
    {"clock", system_clock},
    {"cpu_count", system_cpu_count},
    {"environment", system_environment},
    {"facts", system_facts},
    {"terminal_size", system_terminal_size},
    {"uname", system_uname},
    {"usage", system_usage},
    {"use_files_as", system_use_files_as},
    {0},
};
