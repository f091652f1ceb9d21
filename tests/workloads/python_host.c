// A program of its own that embeds Python: python_host LIBRARY SCRIPT ARGUMENT...
#include <dlfcn.h>
#include <stdio.h>

typedef int entry(int count, char **arguments);

static __attribute__((noinline)) int serve_scripts(entry *run, int count, char **arguments) {
    return run(count, arguments);
}

int main(int count, char **arguments) {
    void *library = count > 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library) {
        (void)fputs("cannot load Python\n", stderr);
        return 1;
    }
    arguments[1] = "/usr/bin/python3"; // from which it finds its standard library
    return serve_scripts((entry *)dlsym(library, "Py_BytesMain"), count - 1, arguments + 1);
}
