// The table of native modules: MODULE(name) is `require "jitprof.native.name"`.
#pragma once

#include <lauxlib.h>

// clang-format off
#define NATIVE_MODULES(MODULE) \
    MODULE(bolt) \
    MODULE(bpf) \
    MODULE(child) \
    MODULE(console) \
    MODULE(editor) \
    MODULE(elf) \
    MODULE(embedded) \
    MODULE(event) \
    MODULE(feed) \
    MODULE(fs) \
    MODULE(helper) \
    MODULE(json) \
    MODULE(loop) \
    MODULE(metadata) \
    MODULE(preempt) \
    MODULE(process) \
    MODULE(profile) \
    MODULE(recorder) \
    MODULE(stream) \
    MODULE(survey) \
    MODULE(symbols) \
    MODULE(system) \
    MODULE(terminal) \
    MODULE(text) \
    MODULE(watch) \
    MODULE(zip)
// clang-format on

#define DECLARE_MODULE(name) extern const luaL_Reg bind_##name##_module[];
NATIVE_MODULES(DECLARE_MODULE)

// A runtime with a bind.c lists its own modules there, by their whole names. For others this is
// NULL.
#define DECLARE_RUNTIME_MODULES(name) extern const luaL_Reg name##_modules[] __attribute__((weak));
EACH_RUNTIME(DECLARE_RUNTIME_MODULES)
