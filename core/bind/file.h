// File, the handle of any descriptor. bind.h has what other bindings need of it.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <lua.h>
#include <nettle/sha2.h>

struct file {
    int fd;
    char *name;   // for error messages
    pid_t feeder; // a child that writes to it and ends when it is closed, or 0
};

struct file *file_check(lua_State *L, int index);
void file_push_status(lua_State *L, const struct stat *status);

// Pushes the digest in hexadecimal.
void file_push_digest(lua_State *L, struct sha256_ctx *hash);
