// What the runtime's own threads and files work on.
#pragma once

#include "runtime/runtime.h"

extern const struct activity_rule DOTNET_ACTIVITIES[];
extern const struct unnamed_work DOTNET_WORK;
