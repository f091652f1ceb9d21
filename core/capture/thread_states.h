// The markers that say why a thread was not running.
#pragma once

#include "base/id_map.h"
#include "perf/record.h"
#include "symbols/symbol.h"

extern const struct symbol STATE_QUEUED, STATE_THROTTLED;
extern const struct symbol STATE_BLOCKED; // where nothing more is known
extern const struct symbol STATE_UNKNOWN; // records were lost

// The markers that have been made so far. All zeros is an empty set.
struct blocked_states {
    struct id_map made;
};

void blocked_states_free(struct blocked_states *states);

// A marker such as "[blocked in read: socket]". It lasts as long as the set.
const struct symbol *blocked_state_of(struct blocked_states *states, struct wait_facts facts);
