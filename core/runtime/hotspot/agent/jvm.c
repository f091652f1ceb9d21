#include "runtime/hotspot/agent/jvm.h"

#include <stddef.h>

// The function in a slot, given its result and its parameters after the interface itself.
#define FUNCTION(interface, slot, result, ...)                                                     \
    ((result(*)(struct jvm_interface *, __VA_ARGS__))(interface)->functions[slot])

struct jvm_interface *jvm_environment(struct jvm_interface *vm, int32_t version) {
    void *environment = NULL;
    int32_t failed = FUNCTION(vm, VM_GET_ENV, int32_t, void **, int32_t)(vm, &environment, version);
    return failed ? NULL : environment;
}

static void *new_thread_object(struct jvm_interface *jni, const char *name) {
    void *class = FUNCTION(jni, JNI_FIND_CLASS, void *, const char *)(jni, "java/lang/Thread");
    if (!class)
        return NULL;
    void *constructor = FUNCTION(jni, JNI_GET_METHOD_ID, void *, void *, const char *,
                                 const char *)(jni, class, "<init>", "(Ljava/lang/String;)V");
    if (!constructor)
        return NULL;
    void *text = FUNCTION(jni, JNI_NEW_STRING, void *, const char *)(jni, name);
    if (!text)
        return NULL;
    return FUNCTION(jni, JNI_NEW_OBJECT, void *, void *, void *, void **)(jni, class, constructor,
                                                                          &text);
}

// Only the JVM can make a thread that may call it: the agent has no C library to do so.
int32_t jvm_start_thread(struct jvm_interface *ti, struct jvm_interface *jni, const char *name,
                         jvm_thread_body *body, void *argument) {
    int32_t failed = -1;
    if (!FUNCTION(jni, JNI_PUSH_LOCAL_FRAME, int32_t, int32_t)(jni, 8)) {
        void *thread = new_thread_object(jni, name);
        if (thread)
            failed = FUNCTION(ti, TI_RUN_AGENT_THREAD, int32_t, void *, jvm_thread_body *, void *,
                              int32_t)(ti, thread, body, argument, JVM_NORMAL_PRIORITY);
        FUNCTION(jni, JNI_POP_LOCAL_FRAME, void *, void *)(jni, NULL);
    }
    // An OutOfMemoryError of ours must not reach the thread that we borrowed.
    ((void (*)(struct jvm_interface *))jni->functions[JNI_EXCEPTION_CLEAR])(jni);
    return failed;
}

int32_t jvm_set_callbacks(struct jvm_interface *ti, const struct jvm_callbacks *callbacks) {
    return FUNCTION(ti, TI_SET_CALLBACKS, int32_t, const void *, int32_t)(ti, callbacks,
                                                                          sizeof *callbacks);
}

int32_t jvm_set_event(struct jvm_interface *ti, enum jvm_event event, int32_t enabled) {
    return FUNCTION(ti, TI_SET_EVENT_MODE, int32_t, int32_t, enum jvm_event, void *,
                    ...)(ti, enabled, event, NULL);
}

int32_t jvm_set_method_capability(struct jvm_interface *ti, int32_t wanted) {
    static const struct jvm_capabilities capabilities = {{JVM_METHOD_EVENTS_CAPABILITY}};
    enum jvm_slot slot = wanted ? TI_ADD_CAPABILITIES : TI_RELINQUISH_CAPABILITIES;
    return FUNCTION(ti, slot, int32_t, const void *)(ti, &capabilities);
}

int32_t jvm_replay(struct jvm_interface *ti, enum jvm_event event) {
    return FUNCTION(ti, TI_GENERATE_EVENTS, int32_t, enum jvm_event)(ti, event);
}

// The reference to the class ends with the event in which this is called.
int32_t jvm_describe_method(struct jvm_interface *ti, void *method, char *texts[3]) {
    void *class = NULL;
    texts[0] = texts[1] = texts[2] = NULL;
    return FUNCTION(ti, TI_GET_METHOD_CLASS, int32_t, void *, void **)(ti, method, &class) ||
           FUNCTION(ti, TI_GET_CLASS_SIGNATURE, int32_t, void *, char **,
                    char **)(ti, class, &texts[0], NULL) ||
           FUNCTION(ti, TI_GET_METHOD_NAME, int32_t, void *, char **, char **,
                    char **)(ti, method, &texts[1], &texts[2], NULL);
}

void *jvm_allocate(struct jvm_interface *ti, int64_t size) {
    void *bytes = NULL;
    return FUNCTION(ti, TI_ALLOCATE, int32_t, int64_t, void **)(ti, size, &bytes) ? NULL : bytes;
}

void jvm_free(struct jvm_interface *ti, void *bytes) {
    if (bytes)
        FUNCTION(ti, TI_DEALLOCATE, int32_t, void *)(ti, bytes);
}
