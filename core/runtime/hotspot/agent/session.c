#include "runtime/hotspot/agent/session.h"

#include <stdbool.h>

#include "runtime/hotspot/agent/system.h"
#include "runtime/hotspot/agent/writer.h"

enum {
    SESSION_COUNT = 4,
    WATCH_MILLISECONDS = 50,
};

// Each has a JVMTI environment to itself, so that one's replay does not reach the others. That is
// kept for the next capture, because the JVM may still be about to call back with it.
static struct session {
    atomic_bool is_taken, takes_events;
    atomic_int callbacks_running;
    _Atomic(struct jvm_interface *) ti;
    int control; // the stream again, for its lock and its header
    struct writer writer;
} sessions[SESSION_COUNT];

static struct session *enter(const struct jvm_interface *ti) {
    for (struct session *session = sessions; session < sessions + SESSION_COUNT; session++) {
        if (session->ti != ti)
            continue;
        session->callbacks_running++;
        if (session->takes_events && session->writer.state < STREAM_ENDED)
            return session;
        session->callbacks_running--;
    }
    return NULL;
}

static void on_load(struct jvm_interface *ti, void *method, int32_t size, const char *code,
                    int32_t map_length, const void *map, const struct jvm_compile_record *details) {
    (void)map_length, (void)map;
    struct session *session = enter(ti);
    if (session) {
        writer_add_load(&session->writer, method, code, size, details);
        session->callbacks_running--;
    }
}

static void on_unload(struct jvm_interface *ti, void *method, const char *code) {
    struct session *session = enter(ti);
    if (session) {
        writer_add_unload(&session->writer, method, code);
        session->callbacks_running--;
    }
}

static void on_stub(struct jvm_interface *ti, const char *name, const char *code, int32_t size) {
    struct session *session = enter(ti);
    if (session) {
        writer_add_stub(&session->writer, name, code, size);
        session->callbacks_running--;
    }
}

// An exiting JVM waits a while for threads that are in native code, as ours is.
static void on_death(struct jvm_interface *ti, struct jvm_interface *jni) {
    (void)jni;
    struct session *session = enter(ti);
    if (session) {
        writer_stop(&session->writer, STREAM_ENDED);
        session->callbacks_running--;
    }
}

static const struct jvm_callbacks callbacks = {
    JVM_CALLBACK(EVENT_METHOD_LOAD, on_load),
    JVM_CALLBACK(EVENT_METHOD_UNLOAD, on_unload),
    JVM_CALLBACK(EVENT_DYNAMIC_CODE, on_stub),
    JVM_CALLBACK(EVENT_VM_DEATH, on_death),
};

// Unloads come first, so that no load is seen whose unload is missed.
static int32_t set_events(struct jvm_interface *ti, bool enabled) {
    int32_t failed = jvm_set_event(ti, EVENT_VM_DEATH, enabled);
    failed |= jvm_set_event(ti, EVENT_METHOD_UNLOAD, enabled);
    failed |= jvm_set_event(ti, EVENT_METHOD_LOAD, enabled);
    return failed | jvm_set_event(ti, EVENT_DYNAMIC_CODE, enabled);
}

// The header's bytes are there already, so this works on a full disk.
static void report(int control, uint64_t state) {
    system_write_at(control, &state, sizeof state, offsetof(struct stream_header, state));
}

static void end_session(struct session *session) {
    session->takes_events = false;
    while (session->callbacks_running)
        system_sleep(1);
    int control = session->control;
    enum stream_state outcome = session->writer.state;
    system_close(session->writer.fd);
    system_unmap((void *)session->writer.named, sizeof *session->writer.named);
    session->is_taken = false;
    report(control, outcome);
    system_close(control);
}

static bool is_wanted(const struct session *session) {
    return session->writer.state < STREAM_ENDED &&
           system_try_shared_lock(session->control) == -EWOULDBLOCK;
}

static void run_session(struct jvm_interface *ti, struct jvm_interface *jni, void *argument) {
    (void)jni;
    struct session *session = argument;
    system_name_thread("jitprof agent");
    session->takes_events = true;
    if (is_wanted(session) &&
        (jvm_set_method_capability(ti, true) || jvm_set_callbacks(ti, &callbacks) ||
         set_events(ti, true) || jvm_replay(ti, EVENT_DYNAMIC_CODE) ||
         jvm_replay(ti, EVENT_METHOD_LOAD)))
        writer_stop(&session->writer, STREAM_JVM_REFUSED);

    enum stream_state replaying = STREAM_REPLAYING;
    if (atomic_compare_exchange_strong(&session->writer.state, &replaying, STREAM_FOLLOWING))
        report(session->control, STREAM_FOLLOWING);
    while (is_wanted(session))
        system_sleep(WATCH_MILLISECONDS);

    writer_stop(&session->writer, STREAM_ENDED);
    set_events(ti, false);
    jvm_set_method_capability(ti, false);
    end_session(session);
}

static struct session *take_session(void) {
    for (struct session *session = sessions; session < sessions + SESSION_COUNT; session++)
        if (!atomic_exchange(&session->is_taken, true))
            return session;
    return NULL;
}

int32_t session_start(struct jvm_interface *vm, struct jvm_interface *jni, const char *path) {
    struct stream_header header = {0, 0, 0};
    int control = system_open(path, O_RDWR);
    if (control < 0)
        return -control;
    if (system_read(control, &header, sizeof header) != sizeof header ||
        header.magic != STREAM_MAGIC || header.state != STREAM_UNSEEN) {
        system_close(control);
        return EPROTO;
    }
    struct session *session = take_session();
    if (!session) {
        report(control, STREAM_BUSY);
        system_close(control);
        return 0;
    }

    if (!session->ti)
        session->ti = jvm_environment(vm, JVM_TI_VERSION);
    session->control = control;
    struct writer *writer = &session->writer;
    writer->ti = session->ti;
    writer->fd = system_open(path, O_WRONLY | O_APPEND);
    writer->named = system_map(sizeof *writer->named);
    writer->size = sizeof header;
    writer->state = STREAM_REPLAYING;
    report(control, STREAM_REPLAYING);
    if (writer->fd < 0 || !writer->named || !writer->ti ||
        jvm_start_thread(writer->ti, jni, "jitprof agent", run_session, session)) {
        writer_stop(writer, writer->fd < 0 ? STREAM_WRITE_FAILED : STREAM_JVM_REFUSED);
        end_session(session);
    }
    return 0;
}
