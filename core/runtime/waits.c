#include "runtime/waits.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "profile/pattern.h"

#define DECLARE(name) extern const struct wait_rule name##_waits[];
#define LIST(name) name##_waits,

EACH_RUNTIME(DECLARE)

static const struct wait_rule NATIVE_WAITS[] = {
    WAIT_RULE(BELOW_FUNCTION, WAIT_LOCK, "*pthread_mutex_*lock*", "*pthread_rwlock_*lock*",
              "*lll_lock_wait*", "mtx_lock", "mtx_timedlock", "std::sys::*::mutex::*::lock_cont*",
              "std::sys::*::rwlock::*_contended*", "absl::*Mutex::LockSlow*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_OTHER, "*pthread_cond_*wait*", "*pthread_*join*",
              "*pthread_barrier_wait*", "sem_*wait*", "new_sem_wait*",
              "std::condition_variable::wait*"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SLEEP, "*nanosleep*", "sleep", "usleep"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_SOCKET, "recv", "recvfrom", "recvmsg", "recvmmsg", "send",
              "sendto", "sendmsg", "sendmmsg", "connect", "libc_recv*", "libc_send*",
              "libc_connect", "poll", "ppoll", "select", "pselect", "GI___poll", "GI___select",
              "getaddrinfo", "GI_getaddrinfo"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_DISK, "fsync", "fdatasync", "msync", "sync", "syncfs",
              "sync_file_range", "pread*", "pwrite*", "libc_pread*", "libc_pwrite*", "GI_f*sync"),
    WAIT_RULE(BELOW_FUNCTION, WAIT_IDLE, "accept", "accept4", "libc_accept", "epoll_wait",
              "epoll_pwait*", "sigwait*", "sigtimedwait", "sigsuspend", "pause", "libc_pause",
              "background_thread_entry", "gomp_barrier_wait_end"),
    {0},
};

static const struct wait_rule *find_in(const struct wait_rule *rule, bool is_thread,
                                       const char *name) {
    for (; rule; rule = rule->patterns ? rule + 1 : rule->more) {
        if (!rule->patterns || (rule->place == ON_THREAD) != is_thread)
            continue;
        for (const char *const *pattern = rule->patterns; *pattern; pattern++)
            if (pattern_matches(*pattern, name))
                return rule;
    }
    return NULL;
}

static const struct wait_rule *find_rule(bool is_thread, const char *name) {
    static const struct wait_rule *const lists[] = {EACH_RUNTIME(LIST) NATIVE_WAITS};
    const struct wait_rule *rule = NULL;
    for (size_t index = 0; index < COUNT_OF(lists) && !rule; index++)
        rule = find_in(lists[index], is_thread, name);
    return rule;
}

const struct wait_rule *wait_rule_of_function(const char *name) {
    SCOPED(buffer_free) struct buffer bare = {0};
    name += strspn(name, "_");
    buffer_append(&bare, name, pattern_bare_size(name));
    return find_rule(false, buffer_text(&bare));
}

const struct wait_rule *wait_rule_of_thread(const char *name) {
    return find_rule(true, name);
}
