// The methods of a profile that tell whose code a function is, and charge samples to it.
#pragma once

#include "bind/profile_handle.h"
#include "profile/select.h"

// Calls the function at `index` with a list of the functions that may be the application's, and
// takes over the `is_application` that it leaves in each.
void bind_assign_owners(lua_State *L, struct profile *profile, int index);

// Pushes the rows of profile_blame.
void bind_push_blame(lua_State *L, const struct profile *profile, struct patterns focus);
