#include "bind/runtime.h"

int main(int argc, char **argv) {
    return runtime_run("return require('jitprof.cli').main(...)", argc, argv);
}
