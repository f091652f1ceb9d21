// Acting as another user.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define LARGEST_USER_ID (UINT32_MAX - 1) // one more means "leave unchanged"

enum {
    MOST_GROUPS = 1024
};

struct user {
    uid_t uid;
    gid_t gid, groups[MOST_GROUPS];
    size_t group_count;
};

// What to go back to. All zeros is nothing to undo.
struct file_rights {
    bool is_changed;
    int group_count;
    gid_t groups[MOST_GROUPS];
};

// Has this thread open files as `user`. Restore the rights also when this fails.
MUST_CHECK struct error *file_rights_take(const struct user *user, struct file_rights *before);
void file_rights_restore(const struct file_rights *before);
