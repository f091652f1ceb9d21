// A probe that is inherited would keep this very process from starting threads.
#include "support.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/thread.h"
#include "source/event.h"

static void *do_nothing(void *context) {
    return context;
}

static struct perf_event_attr probe_in_this_program(void) {
    Dl_info program;
    assert_true(dladdr((void *)do_nothing, &program));
    SCOPED(buffer_free) struct buffer type = {0};
    assert_ok(io_read_file(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 32, &type));
    return (struct perf_event_attr){.type = (uint32_t)strtoul(buffer_text(&type), NULL, 10),
                                    .uprobe_path = (uintptr_t) "/proc/self/exe",
                                    .probe_offset =
                                        (uintptr_t)do_nothing - (uintptr_t)program.dli_fbase};
}

TEST(a_probe_is_never_inherited) {
    if (geteuid() != 0)
        skip();
    struct perf_event_attr attr = probe_in_this_program();
    attr.inherit = 1;
    assert_int_equal(event_open(&attr, 0, -1, 0), -1);
    assert_int_equal(errno, EOPNOTSUPP);

    attr.inherit = 0;
    SCOPED_FD int probe = event_open(&attr, 0, -1, 0);
    assert_true(probe >= 0);
    pthread_t thread;
    assert_true(thread_start(&thread, do_nothing, NULL));
    pthread_join(thread, NULL);
    assert_int_equal(event_read(probe, READING_COUNT), 0); // the new thread has no such event
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_probe_is_never_inherited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
