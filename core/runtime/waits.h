// Rules that tell from a blocked thread's stack what it waits for. They go by names alone, so that
// they serve any profile when it is read.
#pragma once

#include <stddef.h>

enum wait_class {
    WAIT_OTHER, // such as a condition, a future or a child process
    WAIT_LOCK,
    WAIT_SLEEP,
    WAIT_SOCKET,
    WAIT_DISK,
    WAIT_IDLE, // for work to do
    WAIT_FOR_CPU,
    WAIT_THROTTLED,
    WAIT_NONE, // the thread runs
    WAIT_CLASS_COUNT,
};

// Where a rule applies. The outermost frame with a rule decides, because a caller knows better than
// its callee why it waits.
enum wait_place {
    // Anywhere below the function, which must therefore never call the application.
    BELOW_FUNCTION,
    // Only when the function directly calls another that has a rule, and that rule is not for a
    // lock or a disk. This suits a loop that both waits for work and does it.
    DIRECTLY_IN_FUNCTION,
    // Anywhere on a thread of this name, unless for a disk or in the application's code.
    ON_THREAD,
};

// In a pattern, * is any text and ? one character. It matches a function's name without its leading
// underscores and its parameters. The first rule that matches counts.
struct wait_rule {
    enum wait_place place;
    enum wait_class class;
    const char *const *patterns;
    const struct wait_rule
        *more; // a list ends with a rule that has no patterns, and may go on here
};

#define WAIT_RULE(where, what, ...)                                                                \
    { .place = (where), .class = (what), .patterns = (const char *const[]){__VA_ARGS__, NULL}, }

// A runtime that knows which lock a thread waits for adds markers that begin so.
#define LOCK_MARK "[lock "
#define HOLDER_MARK "[held by "
#define LOCKS_MODULE "locks"

extern const struct wait_rule JAVA_WAITS[];

// The rule for a function or a thread of this name, from any runtime or the C libraries; or NULL.
const struct wait_rule *wait_rule_of_function(const char *name);
const struct wait_rule *wait_rule_of_thread(const char *name);
