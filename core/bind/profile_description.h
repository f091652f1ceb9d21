// Reads what a profile says besides its stacks, for pprof and for receivers.
#pragma once

#include "bind/bind.h"
#include "profile/description.h"

// Pushes what holds the result, which is valid while the table at `index` is unchanged.
struct description bind_check_description(lua_State *L, int index);
