// Leaves out of a journal what none of its samples needs. On a large node, most of a minute's
// journal is mappings and threads that were never hit. It also puts each process's samples side by
// side, since a zip finds their common callers only within 32 KiB.
#pragma once

#include "base/error.h"

// Writes the journal `from` to the empty file `to`. Its samples are named just as before.
MUST_CHECK struct error *journal_thin(int to, int from);
