#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "linux/root.h"

static char folder[] = "/tmp/jitprof-test-XXXXXX";
static int root;

static const char *const links[][2] = {
    {"absolute", "/a/file"}, {"up", "../../.."},        {"loop", "loop"},
    {"a/back", "../a/b"},    {"a/b/top", "/"},          {"outside", "/proc/version"},
    {"dangling", "absent"},  {"a/slashed", "b/top/a/"},
};

static int make_tree(void **state) {
    (void)state;
    root = open(mkdtemp(folder), O_PATH);
    int failed = mkdirat(root, "a", 0700) | mkdirat(root, "a/b", 0700) |
                 mknodat(root, "a/file", S_IFREG | 0600, 0) | mkfifoat(root, "fifo", 0600);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        failed |= symlinkat(links[i][1], root, links[i][0]);
    return failed;
}

static int remove_tree(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(links); i++)
        unlinkat(root, links[i][0], 0);
    unlinkat(root, "a/file", 0);
    unlinkat(root, "fifo", 0);
    unlinkat(root, "a/b", AT_REMOVEDIR);
    unlinkat(root, "a", AT_REMOVEDIR);
    close(root);
    return rmdir(folder);
}

// The inode, or minus errno. Closes the descriptor.
static int64_t outcome(int fd) {
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    close(fd);
    return (int64_t)status.st_ino;
}

TEST(only_regular_files_inside_the_root_are_opened) {
    int fd;
    assert_ok(root_open_file(root, "/up/absolute", &fd));
    assert_int_equal(outcome(fd), outcome(openat(root, "a/file", O_PATH)));
    assert_fails(root_open_file(root, "outside", &fd), "ENOENT", "outside");
    assert_fails(root_open_file(root, "fifo", &fd), "not-regular", "fifo");
    assert_fails(root_open_file(root, "loop", &fd), "ELOOP", "loop");
    assert_fails(file_open_regular("/dev/null", &fd), "not-regular", "/dev/null");
    assert_int_equal(fd, -1);
}

TEST(the_walk_agrees_with_the_kernel) {
    static const char *const names[] = {"a",    "a",   "b",        "file",     "..",
                                        ".",    "",    "absolute", "up",       "loop",
                                        "back", "top", "outside",  "dangling", "slashed"};
    uint64_t seed = 1;
    unsigned found = 0;
    for (int round = 0; round < 20000; round++) {
        SCOPED(buffer_free) struct buffer path = {0};
        for (uint64_t left = 1 + random_below(&seed, 5); left; left--)
            buffer_printf(&path, "%s%s", names[random_below(&seed, COUNT_OF(names))],
                          left > 1 ? "/" : "");
        bool follow = round % 2;
        int64_t expected = outcome(root_resolve(root, buffer_text(&path), follow));
        if (outcome(root_walk(root, path.bytes, follow)) != expected)
            fail_msg("they differ on '%s', follow = %d", path.bytes, follow);
        found += expected > 0;
    }
    assert_true(found > 2000);
}

static bool opens_inside_only(void) {
    int fd;
    return !root_open_file(root, "absolute", &fd) && root_resolve(root, "outside", true) < 0;
}

TEST(a_kernel_without_openat2_gets_the_walk) {
    assert_true(holds_without_system_call(SYS_openat2, ENOSYS, opens_inside_only));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_regular_files_inside_the_root_are_opened),
        cmocka_unit_test(the_walk_agrees_with_the_kernel),
        cmocka_unit_test(a_kernel_without_openat2_gets_the_walk),
    };
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
