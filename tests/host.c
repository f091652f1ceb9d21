// host FILE [ARGUMENT…] runs a Lua file on jitprof's runtime. Beside the built-in modules,
// `require` finds those under the working directory, such as "tests.support.check".
#include <sanitizer/lsan_interface.h>

#include "bind/runtime.h"

// ncurses loses a few bytes each time that libedit sets up a terminal, which a prompt does once.
const char *__lsan_default_suppressions(void) { // NOLINT: the sanitizer chose the name
    return "leak:_nc_trim_sgr0";
}

const char *__lsan_default_options(void) { // NOLINT: likewise
    return "print_suppressions=0";
}

static const char source[] =
    "local arguments = ...\n"
    "package.path = './?.lua'\n"
    "table.insert(package.searchers, function(name)\n"
    "  local path, tried = package.searchpath(name, package.path)\n"
    "  return path and assert(loadfile((path:gsub('^%./', '')))) or tried, path\n"
    "end)\n"
    "local file = assert(arguments[1], 'usage: host FILE [ARGUMENT...]')\n"
    "return assert(loadfile(file))(table.unpack(arguments, 2))\n";

int main(int argc, char **argv) {
    return runtime_run(source, argc, argv);
}
