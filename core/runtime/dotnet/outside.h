// The mode "outside", which names code from the process's memory and asks the runtime for nothing.
// These are the functions of `struct runtime`.
#pragma once

#include "runtime/runtime.h"

struct error *dotnet_attach(void *loaded, const struct runtime_process *process, void **attached);
void dotnet_detach(void *untyped);
void dotnet_begin_batch(void *untyped);
void dotnet_begin_segment(void *untyped);
bool dotnet_plan_snapshot(void *untyped, struct plan_builder *builder);
bool dotnet_end_walk(void *untyped, struct walk *walk);
void dotnet_name_code(void *untyped, uint64_t address, const struct code_region *region,
                      uint64_t time, struct symbol_sink sink);
