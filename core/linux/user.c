#include "linux/user.h"

#include <grp.h>
#include <sys/fsuid.h>
#include <unistd.h>

struct error *file_rights_take(const struct user *user, struct file_rights *before) {
    before->group_count = getgroups(MOST_GROUPS, before->groups);
    if (before->group_count < 0 || setgroups(user->group_count, user->groups) < 0)
        return error_errno("cannot take the groups of user %u", user->uid);
    before->is_changed = true;
    setfsgid(user->gid);
    setfsuid(user->uid);
    // The call reports no failure; an invalid id only asks for the present one.
    if ((uid_t)setfsuid((uid_t)-1) != user->uid)
        return error_new("EPERM", "cannot act as user %u", user->uid);
    return NULL;
}

void file_rights_restore(const struct file_rights *before) {
    if (before->is_changed) {
        setfsuid(geteuid());
        setfsgid(getegid());
        setgroups((size_t)before->group_count, before->groups);
    }
}
