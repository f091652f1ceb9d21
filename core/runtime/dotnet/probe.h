// Checks before a capture whether a process can be read from outside.
#pragma once

#include "runtime/dotnet/layout.h"

MUST_CHECK struct error *clr_probe(pid_t pid, struct clr_layout *layout);
