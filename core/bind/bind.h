// What the bindings share.
//
// Lua raises errors with longjmp, which skips scope guards. So a binding checks its arguments
// first, then makes the handle that will own the resource, and only then acquires the resource.
//
// A module `jitprof.native.NAME` is a table `bind_NAME_module`, listed in bind/modules.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <lauxlib.h>
#include <lua.h>

#include "base/buffer.h"
#include "base/error.h"
#include "bind/modules.h"
#include "linux/user.h"

// A kind of handle. Each gets close(), __close and __gc, which all end in `release`, once.
struct bind_class {
    const char *name;
    size_t size;                  // of the state
    const luaL_Reg *methods;      // may be NULL
    void (*release)(void *state); // must accept a state that is still all zeros
};

// Pushes a new handle and returns its zeroed state, which never moves. It has one user value.
void *bind_new_handle(lua_State *L, const struct bind_class *class);

// The state of the handle at `index`. Raises for another type, or "closed" for a closed handle.
void *bind_check_handle(lua_State *L, int index, const struct bind_class *class);

// Closes the handle at `index` now.
void bind_close_handle(lua_State *L, int index, const struct bind_class *class);

// These four free `error`.
void bind_push_error(lua_State *L, struct error *error);
void bind_try(lua_State *L, struct error *error);    // raises it, unless it is NULL
int bind_failure(lua_State *L, struct error *error); // `return bind_failure(…)` gives nil, error
int bind_outcome(lua_State *L, struct error *error); // the same, or true if it is NULL

// A string without NUL bytes, such as a path.
const char *bind_check_text(lua_State *L, int index);
lua_Integer bind_check_range(lua_State *L, int index, lua_Integer least, lua_Integer most);

pid_t bind_check_pid(lua_State *L, int index);

// Pushes what holds the result: the strings of the list at `index`, and NULL after them. They are
// valid while the list is unchanged.
const char **bind_check_texts(lua_State *L, int index, size_t most);

// Fills in the user's groups from the list at `index`.
void bind_check_groups(lua_State *L, int index, struct user *user);

// A signal's number, from a name such as "TERM" or "SIGTERM".
int bind_check_signal(lua_State *L, int index);

// Fields of the table at `index`, read without metamethods. An absent one gives `fallback`, and
// one of the wrong type raises. Text stays valid while the table holds it.
const char *bind_field_text(lua_State *L, int index, const char *key, const char *fallback);
lua_Integer bind_field_integer(lua_State *L, int index, const char *key, lua_Integer least,
                               lua_Integer most, lua_Integer fallback);
bool bind_field_boolean(lua_State *L, int index, const char *key, bool fallback);

// Pushes the field, and returns false if it is nil. Raises unless it has the Lua type `type`.
bool bind_push_field(lua_State *L, int index, const char *key, int type);

// These set a field of the table on top of the stack. NULL text sets nothing.
void bind_set_text(lua_State *L, const char *key, const char *text);
void bind_set_integer(lua_State *L, const char *key, lua_Integer value);
void bind_set_number(lua_State *L, const char *key, double value);
void bind_set_boolean(lua_State *L, const char *key, bool value);

// Pushes a handle that owns an empty buffer.
struct buffer *bind_new_buffer(lua_State *L);

// Replaces that handle, on top of the stack, with its contents as a string.
void bind_finish_buffer(lua_State *L);

// The descriptor of the open File at `index`. It stays the File's: duplicate it to keep it.
int bind_check_fd(lua_State *L, int index);

// Takes the descriptor away from the File at `index`, which is closed afterwards.
int bind_take_fd(lua_State *L, int index);

// Pushes a File, called `name` in errors, and returns where to store its descriptor (now -1).
int *bind_new_file(lua_State *L, const char *name);
