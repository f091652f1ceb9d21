// The entry points of jitprof's JVMTI agent.
//
// Through attach it is given the path of a stream (see stream.h). Loaded without one, as by
// -agentpath, it keeps a thread asleep on a pipe, to which jitprof writes such paths through
// /proc/PID/fd. That needs no attach and no file, and the kernel decides who may.
#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/hotspot/agent/session.h"
#include "runtime/hotspot/agent/stream.h"
#include "runtime/hotspot/agent/system.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int32_t Agent_OnLoad(struct jvm_interface *vm, const char *options, void *reserved);
EXPORTED int32_t Agent_OnAttach(struct jvm_interface *vm, const char *options, void *reserved);

static struct {
    atomic_bool exists;
    struct jvm_interface *vm;
    int reading_end;
    atomic_int writing_end;
} listener = {.writing_end = -1};

// The thread's name tells jitprof which descriptor the pipe is: "jitprof-fd7".
static void announce(int fd) {
    char name[24] = "jitprof-fd";
    size_t end = sizeof "jitprof-fd";
    for (int rest = fd / 10; rest; rest /= 10)
        end++;
    for (; end >= sizeof "jitprof-fd"; fd /= 10)
        name[--end] = (char)('0' + fd % 10);
    system_name_thread(name);
}

static void serve_requests(struct jvm_interface *ti, struct jvm_interface *jni, void *argument) {
    (void)ti, (void)argument;
    announce(listener.reading_end);
    char path[STREAM_PATH_SIZE];
    for (long size; (size = system_read(listener.reading_end, path, sizeof path)) > 0;) {
        path[size - 1] = '\0';
        session_start(listener.vm, jni, path);
    }
    system_close(listener.reading_end);
}

// Ends the thread, for which an exiting JVM would wait a while.
static void on_death(struct jvm_interface *ti, struct jvm_interface *jni) {
    (void)ti, (void)jni;
    system_close(atomic_exchange(&listener.writing_end, -1));
}

static void on_start(struct jvm_interface *ti, struct jvm_interface *jni, void *thread) {
    (void)thread;
    int ends[2] = {-1, -1};
    if (system_pipe(ends))
        return;
    listener.reading_end = ends[0];
    listener.writing_end = ends[1];
    if (jvm_start_thread(ti, jni, "jitprof listener", serve_requests, NULL)) {
        system_close(ends[0]);
        on_death(ti, jni);
    }
}

static struct jvm_interface *prepare_listener(struct jvm_interface *vm) {
    static const struct jvm_callbacks callbacks = {
        JVM_CALLBACK(EVENT_VM_INIT, on_start),
        JVM_CALLBACK(EVENT_VM_DEATH, on_death),
    };
    if (atomic_exchange(&listener.exists, true))
        return NULL;
    listener.vm = vm;
    struct jvm_interface *ti = jvm_environment(vm, JVM_TI_VERSION);
    if (!ti || jvm_set_callbacks(ti, &callbacks) || jvm_set_event(ti, EVENT_VM_DEATH, true))
        return NULL;
    return ti;
}

// Never fails, since that would keep the application from starting.
int32_t Agent_OnLoad(struct jvm_interface *vm, const char *options, void *reserved) {
    (void)options, (void)reserved;
    struct jvm_interface *ti = prepare_listener(vm);
    if (ti)
        jvm_set_event(ti, EVENT_VM_INIT, true);
    return 0;
}

int32_t Agent_OnAttach(struct jvm_interface *vm, const char *options, void *reserved) {
    (void)reserved;
    struct jvm_interface *jni = jvm_environment(vm, JVM_JNI_VERSION);
    if (!jni)
        return ENOSYS;
    if (options && *options)
        return session_start(vm, jni, options);
    struct jvm_interface *ti = prepare_listener(vm);
    if (ti)
        on_start(ti, jni, NULL);
    return 0;
}
